"""HTTP to one server, over connections that are kept alive."""

import http.client
import os
import re
import selectors
import socket
import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, quote, unquote, urlsplit

import msgspec

from swarmboard.model.errors import Error, Invalid, Unavailable
from swarmboard.model.values import decode
from swarmboard.store.base import closed
from swarmboard.store.forks import ForkAware

Connection = http.client.HTTPConnection

_IDLE_CONNECTIONS = 32
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Unanswered(Unavailable):
    """A request may have reached the server, and no answer came."""

    #: The connection stayed open, so the server may still be at work.
    timed_out = False


class Transport(ForkAware):
    def __init__(self, url: str, token: str | None, connect_timeout: float) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            self._host.encode("idna")
        except ValueError:
            self._host = ""
        if not re.fullmatch(r"[^\x00-\x20\x7f]+", self._host):
            # The URL is not repeated, as it may hold a token.
            raise Invalid("The server's URL must be like http://host:port.")
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        #: For messages. It holds no token.
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._prefix}"
        if token is None:
            in_url = parse_qs(parts.query).get("token", [unquote(parts.password or "")])[0]
            token = in_url or os.environ.get("SWARMBOARD_TOKEN", "")
        if not isinstance(token, str) or not re.fullmatch("[!-~]*", token := token.strip()):
            raise Invalid("A token is ASCII text without spaces.")
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._connect_timeout = connect_timeout
        self._idle: list[Connection] = []
        self._closed = False
        super().__init__()

    def post(
        self,
        path: str,
        body: bytes | Iterable[bytes],
        timeout: float,
        headers: Mapping[str, str] = {},
    ) -> bytes:
        """The body of the reply. Raises the server's error, `Unanswered` or `Unavailable`."""
        with self.connection() as connection:
            return self.finish(self.start(connection, path, body, timeout, headers))

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self._reusable() or self._connect()
        is_clean = False
        try:
            yield connection
            is_clean = True
        except Error as error:
            is_clean = not isinstance(error, Unavailable)
            raise
        finally:
            has_room = len(self._idle) < _IDLE_CONNECTIONS and not self._closed
            if is_clean and has_room and connection.sock is not None:
                self._idle.append(connection)
            else:
                connection.close()

    def start(
        self,
        connection: Connection,
        path: str,
        body: bytes | Iterable[bytes],
        timeout: float,
        headers: Mapping[str, str] = {},
    ) -> http.client.HTTPResponse:
        """Send a request, and read the head of its reply."""
        with self.answering(timeout):
            connection.sock.settimeout(timeout)
            # A server that refuses a long body may stop reading it, and its reply says why.
            with suppress(BrokenPipeError, ConnectionResetError):
                address = f"{self._prefix}/v1/{path}"
                connection.request("POST", address, body, {**self._headers, **headers})
            return connection.getresponse()

    def finish(self, reply: http.client.HTTPResponse) -> bytes:
        with self.answering():
            body = reply.read()
        is_json = reply.getheader("Content-Type") == "application/json"
        if reply.status == 200 and is_json:
            return body
        with suppress(msgspec.DecodeError):
            match decode(body):
                case {"code": str(), "message": str()} as error if reply.status != 500:
                    raise Error.from_dict(error)
        said = f"{self.address} answered with status {reply.status}"
        if reply.status >= 500 or reply.status in (408, 429):
            raise Unanswered(f"{said}.", permanent=reply.status == 500)
        raise Unavailable(f"{said}, and not as a Swarmboard server does.", permanent=True)

    @contextmanager
    def answering(self, timeout: float = 0) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            is_early = time.monotonic() < started + 0.9 * timeout
            if is_early and isinstance(error, TimeoutError) and error.errno is None:
                raise  # an alarm's handler has raised it, and not the socket
            message = f"{self.address} did not answer ({_cause(error)})."
            raise Unanswered(message, timed_out=isinstance(error, TimeoutError)) from None

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    def after_fork_in_child(self) -> None:
        self._drop_idle()

    def _drop_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _reusable(self) -> Connection | None:
        """An idle connection with something to read has been closed by the other side."""
        with suppress(IndexError):
            while connection := self._idle.pop():
                with _Selector() as selector:
                    selector.register(connection.sock, selectors.EVENT_READ)
                    if not selector.select(0):
                        return connection
                connection.close()
        return None

    def _connect(self) -> Connection:
        if self._closed:
            raise closed()
        host, port, timeout = self._host, self._port, self._connect_timeout
        if self._tls is None:
            connection = Connection(host, port or 80, timeout)
        else:
            connection = http.client.HTTPSConnection(
                host, port or 443, timeout=timeout, context=self._tls
            )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise Unavailable(
                f"{self.address} cannot be reached ({_cause(error)}). Nothing was written.",
                permanent=isinstance(error, ssl.SSLCertVerificationError),
            ) from None
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error) or type(error).__name__
    return type(error).__name__
