"""Commands for streams."""

from typing import Any

import click

from swarmboard.cli.inputs import JSON, json_lines
from swarmboard.cli.options import (
    at_option,
    board_command,
    limit_option,
    reason_option,
    under_leases,
)
from swarmboard.cli.terminal import report, show_all
from swarmboard.client.sync.board import Board


@board_command(creates=True)
@click.argument("stream")
@click.argument("items", type=JSON, nargs=-1)
@click.option("--lines", metavar="FILE", help="Also each line of a JSON Lines file, or of -.")
@click.option("--length", type=int, help="Only if the stream is this long now.")
@reason_option
@under_leases
def append(
    board: Board, stream: str, items: list[list[Any]], lines: str | None, **options: Any
) -> None:
    """Append items to a stream, in one commit."""
    if not items and lines is None:
        raise click.UsageError("Give at least one item, or --lines.")
    values = [item for (item,) in items] + (json_lines(lines) if lines else [])
    length = board.append(stream, values, **options)
    report({"stream": stream, "length": length}, f"{stream} has length {length}")


@board_command()
@click.argument("stream")
@click.option("--after", type=int, default=0, metavar="POSITION", help="Start beyond this item.")
@click.option("--last", type=int, help="Only the last so many.")
@limit_option
@at_option
def read(board: Board, stream: str, **options: Any) -> None:
    """List the items of a stream."""
    show_all(board.read(stream, **options), "position agent value:json", empty="No items.")
