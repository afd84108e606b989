"""Reading requests and writing replies, within bounds."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Scope

from swarmboard.client.remote.encoding import to_json
from swarmboard.client.remote.requests import BODY_BYTES
from swarmboard.model.errors import Error, Invalid, Unavailable, will_pass
from swarmboard.server.access import Unauthenticated

#: All the bodies that are being received at one time.
_ALL_BODIES = 4 * BODY_BYTES
QUIET_SECONDS = 30
_SMALL_BODY = 64 * 1024
_JSON = (b"content-type", b"application/json")
STATUSES = {
    "invalid": 400,
    "denied": 403,
    "not_found": 404,
    "conflict": 409,
    "lease_lost": 409,
    "over_budget": 409,
    "compacted": 410,
    "locked": 423,
    "unavailable": 503,
    "rewound": 503,
    "missing_extra": 503,
    "outcome_unknown": 504,
}

_receiving = 0


class Refusal(Invalid):
    """A request that HTTP has a status of its own for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self._status = status


class JsonReply(Response):
    """Its headers are given as they are sent. Starlette's own set-up costs more than a read."""

    background = None

    def __init__(self, body: Any, status: int = 200, *headers: tuple[bytes, bytes]) -> None:
        self.status_code, self.body = status, to_json(body) + b"\n"
        self.raw_headers = [(b"content-length", b"%d" % len(self.body)), _JSON, *headers]


def server_fault() -> Error:
    return Error("The server failed on this request. Its log has the cause.")


def json_reply(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    raw = [(name.lower().encode(), text.encode()) for name, text in (headers or {}).items()]
    return JsonReply(body, status, *raw)


def error_reply(error: Error, status: int | None = None) -> Response:
    if isinstance(error, Unauthenticated):
        return json_reply(error.to_dict(), 401, {"WWW-Authenticate": "Bearer"})
    status = status or getattr(error, "_status", None) or STATUSES.get(error.code, 500)
    is_passing = will_pass(error)
    return json_reply(error.to_dict(), status, {"Retry-After": "1"} if is_passing else None)


def parameters_of(scope: Scope) -> list[tuple[str, str]]:
    try:
        query = scope["query_string"].decode()
        return parse_qsl(query, keep_blank_values=True, errors="strict")
    except ValueError:
        raise Invalid("The query string is not valid UTF-8.") from None


async def chunks_of(request: Request) -> AsyncIterator[bytes]:
    more = True
    while more:
        chunk, more = await _next_chunk(request)
        yield chunk


async def body_of(request: Request) -> bytes:
    global _receiving
    length = request.scope["swarmboard.headers"].get(b"content-length", b"")
    if length.isdigit() and (len(length) > 18 or int(length) > BODY_BYTES):
        raise _too_large()
    # A small body that stalls holds no more than an idle connection does, and needs no timer.
    is_small = length.isdigit() and int(length) <= _SMALL_BODY
    first, more = _chunk_in(await request.receive()) if is_small else await _next_chunk(request)
    if len(first) > BODY_BYTES:
        raise _too_large()
    if not more:
        return first
    chunks, size = [first], 0
    try:
        async for chunk in chunks_of(request):
            chunks.append(chunk)
            size += len(chunk)
            _receiving += len(chunk)
            if len(first) + size > BODY_BYTES:
                raise _too_large()
            if _receiving > _ALL_BODIES:
                raise Unavailable("The server is busy with other large requests. Try again.")
    finally:
        _receiving -= size
    return b"".join(chunks)


async def _next_chunk(request: Request) -> tuple[bytes, bool]:
    try:
        async with asyncio.timeout(QUIET_SECONDS):
            return _chunk_in(await request.receive())
    except TimeoutError:
        raise Refusal(408, f"The request's body stalled for {QUIET_SECONDS} s.") from None


def _chunk_in(message: Message) -> tuple[bytes, bool]:
    if message["type"] != "http.request":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


def _too_large() -> Refusal:
    return Refusal(413, f"A request holds at most {BODY_BYTES >> 20} MiB. Split it up.")
