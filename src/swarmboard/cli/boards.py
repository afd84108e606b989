"""Commands for a board as a whole."""

import sys
from pathlib import Path
from typing import Any

import click

from swarmboard.cli.opening import list_boards
from swarmboard.cli.options import (
    at_option,
    board_command,
    json_option,
    reason_option,
    under_leases,
    url_option,
)
from swarmboard.cli.terminal import progress, remark, report, show_all, show_value
from swarmboard.client.sync.board import Board
from swarmboard.model.printing import printable

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError("This cannot be undone. Pass --yes to go ahead.")
    click.confirm(printable(question), abort=True, err=True)


@click.command()
@url_option
@json_option
def boards(url: str | None) -> None:
    """List the boards in the database."""
    show_all(list_boards(url), "name revision floor time", empty="No boards.")


@board_command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
def export(board: Board, file: str) -> None:
    """Write the whole board, with its history, as JSON Lines."""
    if file == "-" and sys.stdout.isatty():
        raise click.UsageError("Name a FILE, or redirect the output.")
    with progress("Exporting") as advance:
        revision = board.export(sys.stdout.buffer if file == "-" else file, progress=advance)
    if file != "-":
        report({"file": file, "revision": revision}, f"Exported revision {revision} to {file}")


@board_command("import", creates=True)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
def import_(board: Board, file: str) -> None:
    """Fill a new board from an export, all or nothing."""
    size = None if file == "-" else Path(file).stat().st_size
    with progress("Importing", size or None) as advance:
        revision = board.import_(sys.stdin.buffer if file == "-" else file, progress=advance)
    report({"board": board.name, "revision": revision}, f"{board.name} is at revision {revision}")


@board_command()
@click.argument("name")
@at_option
def fork(board: Board, name: str, at: int | None) -> None:
    """Make a new board with this one's entries and streams."""
    with progress("Forking"), board.fork(name, at=at) as forked:
        revision = forked.revision()
    report({"board": name, "revision": revision}, f"{name} is at revision {revision}")


@board_command()
@click.argument("before", metavar="REVISION", type=int)
def compact(board: Board, before: int) -> None:
    """Drop the history and finished tasks from before a revision."""
    with progress("Compacting"):
        done = board.compact(before)
    dropped = f"Dropped {done.events:,} events and {done.tasks:,} tasks"
    report(done, f"{dropped}; history starts at revision {done.floor}")


@board_command()
@click.option("--age", type=float, metavar="SECONDS", help="Keep history this long.")
@click.option("--revisions", type=int, help="Keep this many revisions.")
@click.option("--off", is_flag=True, help="Keep everything.")
def retention(board: Board, off: bool, **limits: Any) -> None:
    """Show or set how much history the board keeps by itself."""
    limited = any(limit is not None for limit in limits.values())
    if off and limited:
        raise click.UsageError("--off goes without --age and --revisions.")
    if off or limited:
        board.set_retention(**limits)
    if (kept := board.retention()) is None:
        remark("The board keeps everything.")
    show_value(kept)


@board_command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--deleted",
    is_flag=True,
    help="Delete nothing: erase what entries held before a delete or an expiry.",
)
@click.option(
    "--after",
    type=int,
    metavar="POSITION",
    help="Delete nothing: erase the items that were truncated from a stream beyond this.",
)
@reason_option
@yes_option
@under_leases
def purge(board: Board, paths: tuple[str, ...], yes: bool, **options: Any) -> None:
    """Delete all under a path, and erase its past values from history."""
    named = ", ".join(map(repr, paths))
    if options["deleted"] or options["after"] is not None:
        _confirm(f"Erase what was removed from {named} from history?", yes=yes)
    else:
        _confirm(f"Erase {named} and all their history?", yes=yes)
    with progress("Purging"):
        board.purge(paths, **options)
    report({"paths": paths}, f"Purged {named}")


@board_command()
@yes_option
def drop(board: Board, yes: bool) -> None:
    """Delete the board for good."""
    _confirm(f"Delete board {board.name!r} with all its history?", yes=yes)
    with progress("Dropping"):
        board.drop()
    report({"board": board.name}, f"{board.name} is dropped")
