"""The application: its routes, and what it holds open."""

import asyncio
import importlib.util
import os
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarmboard.client.connecting import names_a_server
from swarmboard.client.remote.operations import Permission
from swarmboard.client.tokens import new_secret
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.queries.tasks import CountTasks
from swarmboard.model.checks import Duration, check_name, check_seconds
from swarmboard.model.errors import Error, Invalid, NotFound
from swarmboard.server import calls, dashboard, metrics, openapi
from swarmboard.server.auth import Authority, access_of
from swarmboard.server.gate import Gate
from swarmboard.server.hosting import Boards
from swarmboard.server.idempotency import Procedures
from swarmboard.server.messages import error_reply, json_reply, server_fault
from swarmboard.server.transfers import Transfers
from swarmboard.server.watch import Watch
from swarmboard.store.urls import resolve_url

_HEALTH_SECONDS = 3


def create_app(
    url: str | os.PathLike[str] | None = None,
    *,
    board: str = "default",
    token: str | None = None,
    hosts: Iterable[str] = (),
    timeout: Duration = 10,
    mcp: bool = True,
) -> Starlette:
    """An ASGI application that serves the boards of a database. `board` is the default one.

    `token` may do anything. It defaults to `$SWARMBOARD_TOKEN`, then to a random one, and is kept
    in `app.state.token`. `hosts` are the names besides localhost that the server answers to.
    """
    location = resolve_url(url, create=True)
    if names_a_server(location):
        raise Invalid("A server needs the URL of a database, not that of another server.")
    secret = _checked(
        (os.environ.get("SWARMBOARD_TOKEN") or new_secret()) if token is None else token
    )
    seconds = check_seconds(timeout, "timeout", positive=True)
    boards = Boards(location, check_name(board, "board name"), seconds)
    counts = metrics.Metrics()
    lifetimes: list[AbstractAsyncContextManager[Any]] = []

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, boards.close)
            await boards.async_open(boards.default, create=True)
            for lifetime in lifetimes:
                await stack.enter_async_context(lifetime)
            yield

    app = Starlette(
        routes=_routes(),
        middleware=[Middleware(Gate, Authority(boards, secret), counts, list(hosts))],
        exception_handlers={HTTPException: _no_route, Exception: _fault},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.token, app.state.boards = secret, boards
    app.state.metrics, app.state.procedures = counts, Procedures()
    dashboard.mount(app)
    if mcp and importlib.util.find_spec("mcp"):
        from swarmboard.server.mcp import mount  # slow to import, and an extra of its own

        lifetimes.append(mount(app))
    return app


def _checked(secret: str) -> str:
    secret = secret.strip()
    if not re.fullmatch("[!-~]+", secret):
        raise Invalid("The server's token must be ASCII, without spaces, and not empty.")
    return secret


def _routes() -> list[Route]:
    """All but /v1/entries, to which the gate leads directly."""
    transfers = Transfers()
    return [
        Route("/v1/batch", calls.batch, methods=["POST"]),
        Route("/v1/watch", Watch(), methods=["GET"]),
        Route("/v1/export", transfers.export, methods=["GET", "POST"]),
        Route("/v1/import", transfers.import_, methods=["POST"]),
        Route("/v1/{name}", calls.call, methods=["GET", "POST"]),
        Route("/healthz", _health),
        Route("/metrics", _metrics),
        Route("/openapi.json", _openapi),
    ]


async def _health(request: Request) -> Response:
    """Needs no token, so it tells only whether the database answers."""
    request.scope["swarmboard.operation"] = "healthz"
    boards: Boards = request.app.state.boards
    try:
        async with asyncio.timeout(_HEALTH_SECONDS):
            await boards.find_token("")
    except (Error, TimeoutError):
        return json_reply({"status": "unavailable"}, 503)
    return json_reply({"status": "ok"})


async def _metrics(request: Request) -> Response:
    request.scope["swarmboard.operation"] = "metrics"
    access = await access_of(request)
    access.require(Permission.SURVEY, "/metrics")
    revision, tasks = await access.async_call(Revision()), await access.async_call(CountTasks())
    text = request.app.state.metrics.text(access.board_name, revision, tasks)
    return Response(text, media_type=metrics.MEDIA_TYPE)


async def _openapi(request: Request) -> Response:
    return json_reply(openapi.document())


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = NotFound if error.status_code == 404 else Invalid
    reply = error_reply(kind(f"{error.detail}. /openapi.json lists the routes."), error.status_code)
    reply.headers.update(error.headers or {})
    return reply


async def _fault(request: Request, error: Exception) -> Response:
    return error_reply(server_fault(), 500)
