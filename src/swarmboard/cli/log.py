"""Commands that read the log."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from swarmboard.cli.options import at_option, board_command
from swarmboard.cli.terminal import (
    as_json,
    cell,
    show_table,
    show_value,
    wants_json,
    write_line,
)
from swarmboard.client.sync.board import Board
from swarmboard.model.printing import printable_lines
from swarmboard.model.results import Event

_PAGE_EVENTS = 500
_HEADINGS = ("revision", "time", "agent", "type", "subject", "value", "reason")

after_option = click.option(
    "--after", metavar="REVISION", help="Start beyond this revision or cursor."
)


def _row(event: Event) -> list[str]:
    subject = event.task if event.key is None else event.key
    value = "" if event.value is None and event.type != "put" else as_json(event.value)
    told = (event.revision, event.time, event.agent, event.type, subject)
    return [*map(cell, told), value, cell(event.reason)]


def _paged(board: Board, after: str | None, limit: int | None, **filters: Any) -> Iterator[Event]:
    size = _PAGE_EVENTS if limit is None else min(limit, _PAGE_EVENTS)
    while page := board.log(after=after, limit=size, **filters):
        yield from page
        if len(page) < size:
            return
        after = page[-1].cursor


@board_command()
@click.argument("path", required=False)
@after_option
@click.option("--by", metavar="AGENT", help="Only this agent's events.")
@click.option("--task", metavar="ID", help="Only this task's events.")
@click.option("--type", metavar="TYPE", help="Only events of a type, such as put or task.failed.")
@click.option("--limit", "-n", type=click.IntRange(0), help="At most this many.")
@click.option("--reverse", is_flag=True, help="Newest first.")
def log(board: Board, by: str | None, limit: int | None, **options: Any) -> None:
    """List events, or those under a path. With --json, one object a line."""
    events = islice(_paged(board, agent=by, limit=limit, **options), limit)
    if wants_json():
        for event in events:
            write_line(as_json(event))
    else:
        show_table(_HEADINGS, map(_row, events))


@board_command()
@click.argument("path", default="")
@after_option
@click.option("--timeout", type=float, metavar="SECONDS", help="End after this long of quiet.")
@click.option("--limit", "-n", type=click.IntRange(0), help="End after this many.")
def watch(board: Board, path: str, limit: int | None, **options: Any) -> None:
    """Print events as they happen. With --json, one object a line."""
    for event in islice(board.watch(path, **options), limit):
        write_line(as_json(event) if wants_json() else "\t".join(_row(event)))


@board_command()
@click.argument("key")
@at_option
@click.option("--limit", "-n", default=200, show_default=True, help="At most this many commits.")
def why(board: Board, key: str, **options: Any) -> None:
    """Show who and what led to an entry's value."""
    cause = board.why(key, **options)
    if wants_json():
        show_value(cause)
    else:
        write_line(printable_lines(str(cause)))
