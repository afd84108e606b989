"""The routes under `/ui/`. They serve the page alone, and are no part of the HTTP API."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from swarmboard.engine.clock import Now
from swarmboard.engine.queries.log import Log
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.queries.tasks import CountTasks, Tasks
from swarmboard.engine.reader import Query, Reader
from swarmboard.server.access import Access
from swarmboard.server.auth import access_of
from swarmboard.server.calls import own_parameters
from swarmboard.server.dashboard import activity, family, keys, previews, tally, waits
from swarmboard.server.decoding import from_query
from swarmboard.server.messages import json_reply


class _Nothing(Struct, forbid_unknown_fields=True):
    pass


class _Floor(Query[int]):
    def run(self, reader: Reader) -> int:
        reader.rows()
        return reader.head.floor


async def _session(access: Access, _: _Nothing) -> dict[str, Any]:
    return {
        "board": access.board_name,
        "grant": access.grant,
        "permissions": sorted(access.permissions),
        "floor": 0 if access.grant.is_limited else await access.async_call(_Floor()),
        "revision": await access.async_call(Revision()),
        "now": await access.async_call(Now()),
    }


async def _events(access: Access, query: Log) -> dict[str, Any]:
    page = await access.async_call(query)
    events = [previews.of_event(event) for event in page.events]
    return {"events": events, "cursor": page.cursor, "more": page.more}


async def _tasks(access: Access, query: Tasks) -> list[dict[str, Any]]:
    return [previews.of_task(task) for task in await access.async_call(query)]


#: For each name, what its query string holds and what answers it.
_READS: dict[str, tuple[type[Struct], Callable[[Access, Any], Awaitable[Any]]]] = {
    "session": (_Nothing, _session),
    "activity": (activity.Recent, Access.async_call),
    "waits": (waits.Waits, Access.async_call),
    "events": (Log, _events),
    "tasks": (Tasks, _tasks),
    "family": (family.Family, family.around),
    "branches": (keys.Branches, keys.branches),
    "versions": (keys.Versions, keys.versions),
}


async def answer(request: Request) -> Response:
    request.scope["swarmboard.operation"] = "dashboard"
    name = request.path_params["name"]
    access = await access_of(request)
    if name == "counts":
        # A limited token runs only the queries that the server knows how to filter.
        tallied = tally.Counts(request.app.state.tallies)
        found = await access.async_call(CountTasks() if access.grant.is_limited else tallied)
    elif name in _READS:
        shape, read = _READS[name]
        found = await read(access, from_query(own_parameters(request.scope), shape))
    else:
        raise HTTPException(404)
    return json_reply(found, headers={"Cache-Control": "no-store"})
