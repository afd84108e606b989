"""MCP for one client, in a process that it starts."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp.server import Server
from mcp.server.stdio import stdio_server

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.connecting import Url, connect_async
from swarmboard.client.remote.operations import Permission
from swarmboard.model.checks import check_name
from swarmboard.server.mcp.protocol import Context, client_name, server_behind
from swarmboard.server.mcp.tool import Tool


def local_server(
    url: Url = None, *, board: str = "default", agent: str | None = None
) -> Server[Any]:
    """An MCP server for the board at `url`. `agent` defaults to CLIENT@WORKTREE."""
    return server_behind(_OwnConnection(url, check_name(board, "board name"), agent))


def serve_stdio(url: Url, *, board: str, agent: str | None) -> None:
    server = local_server(url, board=board, agent=agent)

    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve())


def worktree_name(start: Path) -> str:
    """`shop` in a main checkout and `shop/fix` in its worktree. Outside git, the folder's name."""
    for folder in (start, *start.parents):
        git = folder / ".git"
        if git.is_file():
            own = (folder / git.read_text().removeprefix("gitdir:").strip()).resolve()
            if own.parent.name == "worktrees":
                # Git's name for a worktree is unique even where those of the folders are not.
                shared = own.parent.parent
                return f"{(shared.parent if shared.name == '.git' else shared).name}/{own.name}"
        if git.exists():
            return folder.name
    return start.name


class _OwnConnection:
    """Opened at the first call, as clients start their servers in every folder that they open."""

    def __init__(self, url: Url, board: str, agent: str | None) -> None:
        self._url, self._name = url, board
        self._agent = None if agent is None else check_name(agent, "agent")
        self._board: AsyncBoard | None = None
        self._opening = asyncio.Lock()

    def permissions(self, context: Context) -> Collection[Permission]:
        return frozenset(Permission)

    @asynccontextmanager
    async def board(
        self, context: Context, tool: Tool, *, waits: bool
    ) -> AsyncIterator[AsyncBoard]:
        async with self._opening:
            if self._board is None:
                # A read makes no database at an address that may be mistyped.
                is_default = self._url is None and not os.environ.get("SWARMBOARD_URL")
                self._board = await connect_async(
                    self._url,
                    board=self._name,
                    agent=self._agent or f"{client_name(context)}@{worktree_name(Path.cwd())}",
                    create=is_default or tool.permission is not Permission.READ,
                    timeout=10,
                )
        yield self._board

    @asynccontextmanager
    async def lifespan(self, server: Server[Any]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            board, self._board = self._board, None
            if board is not None:
                await board.close()
