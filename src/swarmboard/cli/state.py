"""Commands for entries."""

from typing import Any

import click

from swarmboard.cli.inputs import JSON
from swarmboard.cli.options import (
    at_option,
    board_command,
    limit_option,
    reason_option,
    under_leases,
)
from swarmboard.cli.terminal import cell, remark, report, show_all, show_value, wants_json
from swarmboard.client.sync.board import Board
from swarmboard.model.errors import NotFound
from swarmboard.model.results import Entry

version_option = click.option(
    "--version", type=int, required=True, help="The version that you read, or 0 for a new entry."
)


def _written(entry: Entry) -> None:
    report(entry, f"{entry.key} is at version {entry.version}")


@board_command()
@click.argument("key")
@at_option
def get(board: Board, key: str, at: int | None) -> None:
    """Print an entry's value, or with --json the whole entry."""
    entry = board.get(key, at=at)
    if entry is None:
        advice = "To create it, put it with --version 0."
        if board.length(key):
            advice = "There is a stream of that name: use `read`."
        raise NotFound(f"There is no entry {key!r}. {advice}")
    remark(f"version {entry.version}, by {entry.agent} at {cell(entry.time)}")
    show_value(entry if wants_json() else entry.value)


@board_command(creates=True)
@click.argument("key")
@click.argument("value", type=JSON)
@version_option
@click.option("--ttl", type=float, metavar="SECONDS", help="Delete it after this long.")
@reason_option
@under_leases
def put(board: Board, key: str, value: list[Any], **options: Any) -> None:
    """Write an entry, if it is still at the version that you read.

    \b
    swarmboard put plan '{"steps": []}' --version 0
    swarmboard put plan @plan.json --version 1
    """
    _written(board.put(key, value[0], **options))


@board_command(creates=True)
@click.argument("key")
@click.argument("patch", type=JSON)
@version_option
@reason_option
@under_leases
def merge(board: Board, key: str, patch: list[Any], **options: Any) -> None:
    """Change an entry by a JSON Merge Patch (RFC 7396)."""
    _written(board.merge(key, patch[0], **options))


@board_command()
@click.argument("key")
@click.argument("operations", type=JSON)
@version_option
@reason_option
@under_leases
def patch(board: Board, key: str, operations: list[Any], **options: Any) -> None:
    """Change an entry by a JSON Patch (RFC 6902)."""
    _written(board.patch(key, operations[0], **options))


@board_command()
@click.argument("key")
@version_option
@reason_option
@under_leases
def delete(board: Board, key: str, **options: Any) -> None:
    """Delete an entry, if it is still at the version that you read."""
    board.delete(key, **options)
    report({"key": key}, f"{key} is deleted")


@board_command()
@click.argument("path", default="")
@at_option
@click.option("--after", metavar="KEY", help="Start beyond this key.")
@limit_option
@click.option("--reverse", is_flag=True, help="From the last key to the first.")
def scan(board: Board, path: str, **options: Any) -> None:
    """List the entries under a path."""
    show_all(board.scan(path, **options), "key version agent value:json", empty="No entries.")


@board_command()
@click.argument("path", required=False)
@click.argument("schema", type=JSON, required=False)
def schema(board: Board, path: str | None, schema: list[Any] | None) -> None:
    """Show the schemas, or set a path's JSON Schema. Null removes it."""
    if path is None:
        show_value(board.schemas())
    elif schema is None:
        show_value(board.schemas().get(path.removesuffix("/")))
    else:
        board.set_schema(path, schema[0])
        report(
            {"path": path}, f"The schema of {path!r} is {'removed' if schema == [None] else 'set'}"
        )
