"""Running the application under uvicorn."""

import gc
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette

from swarmboard.model.checks import check_integer
from swarmboard.model.errors import Invalid, Unavailable
from swarmboard.server import DEFAULT_PORT
from swarmboard.server.app import create_app
from swarmboard.server.protocol import Protocol

_CONNECTIONS = 10_000
_GRACE_SECONDS = 10
_ALLOCATIONS_PER_COLLECTION = 20_000

logger = logging.getLogger("swarmboard")


class Server(uvicorn.Server):
    """Ends watches and waits when it stops, and lets the writes under way finish."""

    def __init__(
        self, app: Starlette, certificate: str | None = None, key: str | None = None
    ) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on",
            http=Protocol,
            ws="none",
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=True,
            timeout_keep_alive=75,
            limit_concurrency=_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self._boards = app.state.boards

    def take_over(self, listener: socket.socket) -> None:
        """Serve as the one job of this process."""
        # Waiting requests outlive the collector's usual rounds, which took a tenth of a put's time.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        self.run([listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._boards.closing = True
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    address = (host, check_integer(port, "port", 0, 65_535))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(
            f"The server cannot listen on {host}, port {port}: {error.strerror or error}.",
            permanent=True,
        ) from None
    # Connections inherit this. Without it, a reply's body would wait for its head's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    url: str | os.PathLike[str] | None = None,
    *,
    board: str = "default",
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
    hosts: Iterable[str] = (),
    certificate: str | None = None,
    key: str | None = None,
    ready: Callable[[str, str], None] | None = None,
) -> None:
    """Serve a database's boards until SIGINT or SIGTERM. Port 0 picks a free one.

    Once it listens, it calls `ready(address, token)`, or else prints how to reach it.
    """
    if key is not None and certificate is None:
        raise Invalid("A key needs its certificate.")
    with listen(host, port) as listener:
        app = create_app(url, board=board, token=token, hosts=[host, *hosts])
        server = Server(app, certificate, key)
        try:
            server.config.load()
        except OSError as error:
            raise Invalid(f"The certificate or its key cannot be used: {error}.") from None
        # A database that cannot be opened is the caller's error, not a line in a log.
        app.state.boards.open(board, create=True)
        shown = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        name = f"[{shown}]" if ":" in shown else shown
        address = f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}"
        if certificate is None and not ip_address(listener.getsockname()[0]).is_loopback:
            logger.warning("Other machines can reach this server, and plain HTTP shows its tokens.")
        if ready is not None:
            ready(address, app.state.token)
        else:
            is_new = token is None and not os.environ.get("SWARMBOARD_TOKEN")
            _announce(address, app.state.token, is_new=is_new)
        server.take_over(listener)


def sign_in_link(address: str, token: str) -> str:
    return f"{address}/?token={quote(token, safe='')}"


def _announce(address: str, token: str, *, is_new: bool) -> None:
    """A token that was given is shown only on a terminal, as other output may go to a log."""
    lines = [f"Serving on {address}"]
    if is_new:
        lines.append(f"Token:     {token}")
    if is_new or sys.stdout.isatty():
        lines.append(f"Dashboard: {sign_in_link(address, token)}")
    else:
        lines.append(f"Dashboard: {address}/?token=$SWARMBOARD_TOKEN")
    print(*lines, sep="\n", flush=True)
