"""The log as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from swarmboard.client.deadline import Deadline
from swarmboard.client.remote.encoding import to_json
from swarmboard.engine.pulse import Changed
from swarmboard.engine.queries.log import Events, Log
from swarmboard.engine.queries.state import Revision
from swarmboard.model.batch import Topic
from swarmboard.model.checks import check_optional_seconds
from swarmboard.model.errors import Error, Unavailable
from swarmboard.server import waits
from swarmboard.server.auth import access_of
from swarmboard.server.calls import own_parameters
from swarmboard.server.decoding import from_query

_PAGE_EVENTS = 256
# Proxies close a connection that stays silent.
_HEARTBEAT_SECONDS = 15.0
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class WatchOptions(Struct, forbid_unknown_fields=True):
    path: str = ""
    #: A revision or a cursor. `Last-Event-ID` goes before it. Without either, from now.
    after: str | None = None
    #: End after this many seconds without an event.
    timeout: float | None = None


class Watch:
    """An ASGI application, as its place among the open waits lasts until the stream ends."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["swarmboard.operation"] = "watch"
        request = Request(scope, receive)
        options = from_query(own_parameters(scope), WatchOptions)
        timeout = check_optional_seconds(options.timeout, "timeout")
        with waits.counted(request):
            waiter = waits.Waiter(request, await access_of(request))
            after: int | str | None = request.headers.get("last-event-id") or options.after
            if after is None:
                after = await waiter.async_call(Revision())
            # The first page is read before the reply starts, so that a refusal has its status.
            query = Log(after, options.path, limit=_PAGE_EVENTS)
            mark = await waiter.async_call(Changed(Topic.CHANGE))
            events = _stream(waiter, query, await waiter.async_call(query), mark, timeout)
            reply = StreamingResponse(events, 200, _HEADERS, "text/event-stream")
            with suppress(OSError):
                await reply.stream_response(send)


async def _stream(
    waiter: waits.Waiter, query: Log, page: Events, mark: int, timeout: float | None
) -> AsyncIterator[bytes]:
    # An id without data is no event, but it tells a client that reconnects where to go on.
    yield f"retry: 500\nid: {query.after}\n\n".encode()
    quiet, heartbeat = Deadline(timeout), Deadline(_HEARTBEAT_SECONDS)
    try:
        while True:
            query.after = page.cursor
            if page.events:
                yield b"".join(
                    b"id: %b\ndata: %b\n\n" % (event.cursor.encode(), to_json(event))
                    for event in page.events
                )
                quiet, heartbeat = Deadline(timeout), Deadline(_HEARTBEAT_SECONDS)
            elif quiet.passed:
                return
            elif heartbeat.passed:
                yield f"id: {page.cursor}\n\n".encode()
                heartbeat = Deadline(_HEARTBEAT_SECONDS)
            pause = 0 if page.more else quiet.at_most(heartbeat.at_most(_HEARTBEAT_SECONDS))
            mark = await waiter.async_call(Changed(Topic.CHANGE, mark, pause))
            page = await waiter.async_call(query)
    except ClientDisconnect:
        return
    except Error as error:
        # After an outage the client reconnects, and misses nothing.
        if not isinstance(error, Unavailable):
            yield b"event: error\ndata: %b\n\n" % to_json(error.to_dict())
