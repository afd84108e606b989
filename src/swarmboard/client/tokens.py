"""Making, listing and revoking the tokens with which agents reach a server."""

import secrets
import time
from collections.abc import Iterable

from swarmboard.client.handle import Handle
from swarmboard.engine.queries.tokens import Tokens
from swarmboard.rules.tokens import AddToken, RevokeToken, Token, digest_of

#: A server looks a token up again after this many seconds.
TRUSTED_SECONDS = 0.25


def new_secret() -> str:
    return f"sb_{secrets.token_urlsafe(32)}"


def create_token(
    board: Handle,
    agent: str,
    *,
    read_only: bool = False,
    paths: Iterable[str] | None = None,
    kinds: Iterable[str] | None = None,
    all_kinds: bool = False,
) -> tuple[str, Token]:
    """Make a token for one agent on this board. Returns its secret, which is stored only hashed.

    Once `paths` or `kinds` is given, the token covers only what is named.
    """
    secret = new_secret()
    add = AddToken(board._by, digest_of(secret), agent, read_only, paths, kinds, all_kinds)  # type: ignore[arg-type]
    return secret, board._backend.call(add)


def list_tokens(board: Handle) -> list[Token]:
    """The board's tokens, oldest first."""
    return board._backend.call(Tokens())


def revoke_token(board: Handle, token_id: str) -> None:
    """End a token. Once this returns, every server refuses it."""
    board._backend.call(RevokeToken(board._by, token_id))
    time.sleep(TRUSTED_SECONDS)
