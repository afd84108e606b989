"""Commands for the tokens with which agents reach a server."""

from typing import Any

import click
from msgspec.structs import asdict

from swarmboard.cli.options import board_command
from swarmboard.cli.terminal import (
    as_json,
    cell,
    remark,
    report,
    show_table,
    show_value,
    wants_json,
)
from swarmboard.client.sync.board import Board
from swarmboard.client.tokens import create_token, list_tokens, revoke_token


@board_command(creates=True)
@click.argument("name", metavar="AGENT")
@click.option("--read-only", is_flag=True, help="It can write nothing.")
@click.option("--path", "paths", multiple=True, help="A path that it covers. '' is every key.")
@click.option("--kind", "kinds", multiple=True, help="A kind of task that it covers.")
@click.option("--all-kinds", is_flag=True, help="With --path: it covers every task.")
def create(
    board: Board, name: str, paths: tuple[str, ...], kinds: tuple[str, ...], **options: Any
) -> None:
    """Make a token for one agent on this board, and print it.

    With any --path or --kind, it covers only what is named. Both may be repeated.
    """
    secret, made = create_token(board, name, paths=paths or None, kinds=kinds or None, **options)
    report({"token": secret, **asdict(made)}, secret)
    remark(f"Its id is {made.id}. It is stored hashed, and cannot be shown again.")


@board_command("list")
def list_(board: Board) -> None:
    """List this board's tokens, without their secrets."""
    tokens = list_tokens(board)
    if wants_json():
        show_value(tokens)
    elif not tokens:
        remark("No tokens.")
    else:
        rows = (
            [
                *map(cell, (each.id, each.agent, "read" if each.read_only else "write")),
                *("all" if names is None else as_json(names) for names in (each.paths, each.kinds)),
                cell(each.created),
            ]
            for each in tokens
        )
        show_table(["id", "agent", "may", "paths", "kinds", "created"], rows)


@board_command()
@click.argument("token_id", metavar="ID")
def revoke(board: Board, token_id: str) -> None:
    """End a token, on every server, by the id that `list` shows."""
    revoke_token(board, token_id)
    report({"id": token_id}, f"Token {token_id} is revoked")


@click.group(commands=[create, list_, revoke])
def token() -> None:
    """Make, list and revoke agents' tokens for a server."""
