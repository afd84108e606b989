"""Opening a board."""

import os
import socket
from typing import TYPE_CHECKING

from swarmboard.client.sync.board import Board
from swarmboard.client.twins import opening
from swarmboard.engine.backend import Backend
from swarmboard.engine.engine import Engine
from swarmboard.engine.lazy import asyncio
from swarmboard.model.checks import Duration, check_name, check_seconds
from swarmboard.rules.command import Caller
from swarmboard.store.urls import resolve_url, scheme_of

if TYPE_CHECKING:
    from swarmboard.client.aio.board import AsyncBoard

Url = str | os.PathLike[str] | None


def connect(
    url: Url = None,
    *,
    board: str = "default",
    agent: str | None = None,
    create: bool = True,
    timeout: Duration = 30,
    token: str | None = None,
) -> Board:
    """Open a board, and create it and its tables unless `create` is false.

    `url` is a path, `sqlite:///path`, `:memory:`, `postgresql://…` or `http(s)://…`. It defaults to
    `$SWARMBOARD_URL`, then to `.swarmboard/board.db` in the main git checkout or the current
    folder. A call keeps trying for `timeout` while the database is away.

    `token` is for a server. It defaults to the URL's `?token=`, then to `$SWARMBOARD_TOKEN`. If it
    is an agent's token, that agent replaces `agent`.
    """
    return Board(*_open(url, board, agent, create, timeout, token), owns_backend=True)


@opening
async def connect_async(
    url: Url = None,
    *,
    board: str = "default",
    agent: str | None = None,
    create: bool = True,
    timeout: Duration = 30,
    token: str | None = None,
) -> "AsyncBoard":
    """`connect` for async code. Await it, or use it in `async with`."""
    from swarmboard.client.aio.board import AsyncBoard  # blocking programs never need it

    backend, caller = await asyncio.to_thread(_open, url, board, agent, create, timeout, token)
    return AsyncBoard(backend, caller, owns_backend=True)


def names_a_server(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


def _caller(agent: str | None) -> Caller:
    default = f"{socket.gethostname()}:{os.getpid()}"
    return Caller(check_name(default if agent is None else agent, "agent"))


def _open(
    url: Url, board: str, agent: str | None, create: bool, timeout: Duration, token: str | None
) -> tuple[Backend, Caller]:
    caller, name = _caller(agent), check_name(board, "board name")
    seconds = check_seconds(timeout, "timeout", positive=True)
    location = resolve_url(url, create=create)
    if not names_a_server(location):
        return Engine(location, name, create=create, timeout=seconds), caller
    from swarmboard.client.remote.backend import Remote  # most programs never need it

    remote = Remote(location, name, token=token, create=create, timeout=seconds)
    return remote, Caller(remote.agent or caller.agent)
