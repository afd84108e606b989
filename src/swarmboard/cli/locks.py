"""Commands for locks."""

from typing import Any

import click

from swarmboard.cli.options import MOMENT, board_command, lease_option, reason_option
from swarmboard.cli.terminal import report, show_all
from swarmboard.client.sync.board import Board


@board_command(creates=True)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@lease_option
@click.option("--wait", default=0.0, metavar="SECONDS", help="Wait this long for the lock.")
@reason_option
def lock(board: Board, paths: tuple[str, ...], **options: Any) -> None:
    """Lock paths, and print the token to write under with --lock."""
    token = board.lock(paths, **options).detach()
    report({"token": token, "paths": paths}, str(token))


@board_command()
@click.argument("token", type=int, required=False)
@click.option("--break", "path", metavar="PATH", help="Take this path's lock from its holder.")
@reason_option
def unlock(board: Board, token: int | None, path: str | None, reason: str | None) -> None:
    """Release your lock by its token, or break another's."""
    if token is not None and path is None:
        board.resume_lock(token, lease=MOMENT).release()
        report({"token": token}, f"Lock {token} is released")
    elif path is not None and token is None:
        board.break_lock(path, reason=reason)
        report({"path": path}, f"The lock on {path!r} is broken")
    else:
        raise click.UsageError("Give either a TOKEN or --break PATH.")


@board_command()
def locks(board: Board) -> None:
    """List the locks that are held."""
    show_all(board.locks(), "path agent token expires task", empty="No locks.")
