"""MCP at `/mcp`. Each call runs under the token of its own request, and nothing outlasts it."""

from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.remote.operations import Permission
from swarmboard.model import limits
from swarmboard.model.errors import Unavailable
from swarmboard.rules.command import Caller
from swarmboard.server.access import Access
from swarmboard.server.auth import access_of
from swarmboard.server.mcp.protocol import Context, client_name, server_behind
from swarmboard.server.mcp.tool import Tool
from swarmboard.server.messages import parameters_of
from swarmboard.server.waits import Waiter, counted


def mount(app: Starlette) -> AbstractAsyncContextManager[None]:
    """Add the route. The server's gate has checked Host, Origin and the token before it."""
    manager = StreamableHTTPSessionManager(
        server_behind(_RequestsToken()),
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=2 * limits.VALUE_BYTES,
    )
    app.router.routes.append(Route("/mcp", _Endpoint(manager), methods=["POST"]))
    return manager.run()


class _Endpoint:
    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        self._manager = manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        scope["swarmboard.operation"] = "mcp"
        scope["swarmboard.mcp"] = (request, await access_of(request))
        await self._manager.handle_request(scope, receive, send)


class _RequestsToken:
    def permissions(self, context: Context) -> Collection[Permission]:
        return _origin_of(context)[1].permissions

    @asynccontextmanager
    async def board(
        self, context: Context, tool: Tool, *, waits: bool
    ) -> AsyncIterator[AsyncBoard]:
        request, access = _origin_of(context)
        access.require(tool.permission, f"`{tool.name}`")
        named = dict(parameters_of(request.scope)).get("agent", client_name(context))
        board = access.board(named)
        if not waits:
            yield board
            return
        with counted(request):
            yield AsyncBoard(_Waiter(request, access), Caller(board.agent))

    def lifespan(self, server: Server[Any]) -> AbstractAsyncContextManager[None]:
        return nullcontext()


class _Waiter(Waiter):
    async def async_call(self, operation: Any) -> Any:
        try:
            return await super().async_call(operation)
        except ClientDisconnect:
            # The MCP library would log it as a fault.
            raise Unavailable("The client has gone.") from None


def _origin_of(context: Context) -> tuple[Request, Access]:
    assert context.request is not None
    origin: tuple[Request, Access] = context.request.scope["swarmboard.mcp"]
    return origin
