"""What every request passes first: its host, its origin and its token."""

import ipaddress
import re
import time
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, urlencode

from starlette.requests import ClientDisconnect, cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swarmboard.model.checks import shown
from swarmboard.model.errors import Denied, Error
from swarmboard.server import entries
from swarmboard.server.access import Unauthenticated
from swarmboard.server.auth import COOKIE_SECONDS, Authority, Visitor
from swarmboard.server.messages import error_reply, parameters_of
from swarmboard.server.metrics import Metrics

Headers = dict[bytes, bytes]

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::([0-9]{1,5}))?")
_READING = ("GET", "HEAD")
_ALWAYS = [(b"x-content-type-options", b"nosniff")]
_NO_TOKEN = (
    "A token is needed. Send `Authorization: Bearer TOKEN`, or in a browser open the link that "
    "the server printed."
)


class Gate:
    def __init__(
        self, app: ASGIApp, authority: Authority, metrics: Metrics, hosts: Iterable[str]
    ) -> None:
        self._app, self._authority, self._metrics = app, authority, metrics
        self._hosts = frozenset(("localhost", *(host.lower() for host in hosts)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        started, status = time.perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *_ALWAYS]
                self._metrics.count(scope, status, time.perf_counter() - started)
            await send(message)

        try:
            await (await self._admit(scope))(scope, receive, sending)
        except Error as error:
            if status:
                raise
            await error_reply(error)(scope, receive, sending)
        except ClientDisconnect:
            pass
        except Exception:
            self._metrics.count(scope, 500, time.perf_counter() - started)
            raise

    async def _admit(self, scope: Scope) -> ASGIApp:
        """What is to answer the request."""
        headers: Headers = dict(scope["headers"])
        scope["swarmboard.headers"], scope["swarmboard.authority"] = headers, self._authority
        offered = _take_token(scope) if b"token" in scope["query_string"] else None
        host = headers.get(b"host", b"").lower()
        if not _is_known(host, self._hosts):
            raise Denied(
                f"This server does not answer to the host {shown(host.decode('latin-1'))}. "
                "Name it with --allow-host."
            )
        origin = headers.get(b"origin")
        if origin is not None and origin.lower() not in (b"http://" + host, b"https://" + host):
            raise Denied("This server does not answer the pages of other origins.")
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if offered is not None and path == "/" and scope["method"] == "GET":
            return self._signed_in(scope, host, await self._authority.by_token(offered))
        if (authorization := headers.get(b"authorization")) is not None:
            scheme, _, secret = authorization.decode("latin-1").partition(" ")
            if scheme.lower() != "bearer":
                raise Unauthenticated(_NO_TOKEN)
            scope["swarmboard.visitor"] = await self._authority.by_token(secret.strip())
        elif path != "/healthz":
            scope["swarmboard.visitor"] = await self._by_cookie(scope, headers, host)
        if path.startswith(entries.PREFIX):
            # The busiest route skips the router, which would add a tenth to its time.
            scope["swarmboard.key"] = path.removeprefix(entries.PREFIX)
            return entries.serve_entry
        return self._app

    async def _by_cookie(self, scope: Scope, headers: Headers, host: bytes) -> Visitor:
        cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
        if (cookie := cookies.get(_cookie_name(host))) is None:
            raise Unauthenticated(_NO_TOKEN)
        # SameSite does not tell the ports of one host apart, and the browser's headers do.
        site = headers.get(b"sec-fetch-site")
        if scope["method"] not in _READING:
            is_own = site == b"same-origin" or (site is None and b"origin" in headers)
        else:
            is_visit = headers.get(b"sec-fetch-dest") == b"document"
            is_own = site in (None, b"same-origin", b"none") or is_visit
        if not is_own:
            raise Denied("The cookie counts only on this server's own pages. Send a token.")
        return await self._authority.by_cookie(cookie)

    def _signed_in(self, scope: Scope, host: bytes, visitor: Visitor) -> Response:
        query = scope["query_string"].decode()
        # Relative, so that it holds behind a proxy that adds a prefix.
        reply = RedirectResponse(f"./?{query}" if query else "./", 303)
        reply.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
        reply.set_cookie(
            _cookie_name(host),
            self._authority.cookie_for(visitor),
            max_age=COOKIE_SECONDS,
            path=quote(scope.get("root_path", "")) + "/",
            secure=scope["scheme"] == "https",
            httponly=True,
            samesite="strict",
        )
        return reply


def _take_token(scope: Scope) -> str | None:
    """Remove `?token=` from the request, before anything can log it."""
    try:
        parameters = parameters_of(scope)
    finally:
        scope["query_string"] = b""
    scope["query_string"] = urlencode([pair for pair in parameters if pair[0] != "token"]).encode()
    return dict(parameters).get("token")


@lru_cache(maxsize=256)
def _is_known(host: bytes, names: frozenset[str]) -> bool:
    """An address is always safe: DNS rebinding needs a name."""
    match = _HOST.fullmatch(host.decode("latin-1"))
    if match is None:
        return False
    try:
        ipaddress.ip_address(match[1] or match[2])
    except ValueError:
        return match[2] in names
    return True


def _cookie_name(host: bytes) -> str:
    """Browsers share cookies between ports, so each server on a host names its own."""
    match = _HOST.fullmatch(host.decode("latin-1"))
    return f"swarmboard_{match[3]}" if match and match[3] else "swarmboard"
