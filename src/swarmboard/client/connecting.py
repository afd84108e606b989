"""Opening a board."""

import asyncio
import os
import socket

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.sync.board import Board
from swarmboard.client.twins import opening
from swarmboard.engine.backend import Backend
from swarmboard.engine.engine import Engine
from swarmboard.model.checks import Duration, check_name, check_seconds
from swarmboard.rules.command import Caller
from swarmboard.store.urls import resolve_url

Url = str | os.PathLike[str] | None


def connect(
    url: Url = None,
    *,
    board: str = "default",
    agent: str | None = None,
    create: bool = True,
    timeout: Duration = 30,
) -> Board:
    """Open a board, and create it and its tables unless `create` is false.

    `url` is a path, `sqlite:///path`, `:memory:`, `postgresql://…` or `http(s)://…`. It defaults to
    `$SWARMBOARD_URL`, then to `.swarmboard/board.db` in the main git checkout or the current
    folder. A call keeps trying for `timeout` while the database is away.
    """
    caller = _caller(agent)
    return Board(_open(url, board, create, timeout), caller, owns_backend=True)


@opening
async def connect_async(
    url: Url = None,
    *,
    board: str = "default",
    agent: str | None = None,
    create: bool = True,
    timeout: Duration = 30,
) -> AsyncBoard:
    """`connect` for async code. Await it, or use it in `async with`."""
    caller = _caller(agent)
    backend = await asyncio.to_thread(_open, url, board, create, timeout)
    return AsyncBoard(backend, caller, owns_backend=True)


def _caller(agent: str | None) -> Caller:
    default = f"{socket.gethostname()}:{os.getpid()}"
    return Caller(check_name(default if agent is None else agent, "agent"))


def _open(url: Url, board: str, create: bool, timeout: Duration) -> Backend:
    name = check_name(board, "board name")
    seconds = check_seconds(timeout, "timeout", positive=True)
    return Engine(resolve_url(url, create=create), name, create=create, timeout=seconds)
