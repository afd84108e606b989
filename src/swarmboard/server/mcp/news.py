"""Tools that tell how things stand, and what has changed."""

from typing import Any

from msgspec.structs import replace

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.aio.waiting import async_looks
from swarmboard.client.deadline import Deadline
from swarmboard.engine.queries.log import Log
from swarmboard.model.batch import Topic
from swarmboard.model.paths import check_path, overlap
from swarmboard.model.results import Event, Status, Task
from swarmboard.server.mcp.leases import claim_token, shown_lock
from swarmboard.server.mcp.replies import LIMIT, PAGE_BYTES, first_few, members, page, shown_event
from swarmboard.server.mcp.state import shown_stream
from swarmboard.server.mcp.tool import Argument, Reply, tool, waiting

_SECTION_BYTES = PAGE_BYTES // 4
_FEW = 10


@tool("task_counts", path=Argument("Only the locks and streams that touch this path.", str, ""))
async def status(board: AsyncBoard, given: Any) -> Reply:
    """Start here. Shows your name, the claims and locks in your name with their tokens, what others
    have locked, the number of tasks of each kind, the first streams, and a `cursor` for `wait`."""
    path = check_path(given.path)
    # Read first, so that a wait from here misses nothing that the rest does not show.
    cursor = str(await board.revision())
    running = await board.tasks(status=Status.RUNNING, agent=board.agent, limit=_FEW)
    claims = [await _shown_claim(board, task) for task in running]
    locks = [lock for lock in await board.locks() if overlap(lock.path, path)]
    locks.sort(key=lambda lock: lock.agent != board.agent)
    counts = sorted(await board.task_counts(), key=lambda count: count.status.finished)
    streams = await board.streams(path, limit=_FEW)
    return {
        "you": board.agent,
        "board": board.name,
        "cursor": cursor,
        **first_few("your_claims", claims, dict, _SECTION_BYTES),
        **first_few("locks", locks, lambda lock: shown_lock(lock, board.agent), _SECTION_BYTES),
        **first_few("tasks", counts, lambda c: members(c, "kind status count"), _SECTION_BYTES),
        **first_few("streams", streams, shown_stream, _SECTION_BYTES),
    }


@tool(
    "log",
    after=Argument(
        "The `cursor` from `status` or your last `wait`, so that nothing is missed. Without it, "
        'from now. "0" gives the history.',
        str | None,
        None,
    ),
    path="Only entries, streams and locks under this path. Without it, task events too.",
    task="Only the events of this task.",
    type="Only such as `put`, `append`, `task.posted`, `task.completed` or `lock.released`.",
    wait=waiting("for the first event", 30),
    limit=LIMIT,
)
async def wait(board: AsyncBoard, given: Any) -> Reply:
    """Get the changes since a cursor, with who made them and why, and wait if there are none yet.
    Use it instead of polling. Pass the returned `cursor` as the next `after`. No events means that
    the time ran out; with `more` true, call again at once."""
    after = await board.revision() if given.after is None else given.after
    query = Log(after, given.path, task=given.task, type=given.type)

    async def fetch(last: Event | None, count: int) -> list[Event]:
        found = await board._backend.async_call(replace(query, limit=count))
        query.after = found.cursor
        return found.events

    async for _ in async_looks(board._backend, Topic.CHANGE, Deadline(given.wait, "wait")):
        events, last = await page(fetch, shown_event, given.limit)
        if events:
            break
    return {"events": events, "cursor": last.cursor if last else query.after, "more": bool(last)}


async def _shown_claim(board: AsyncBoard, task: Task) -> Reply:
    return members(task, "id kind") | {"token": await claim_token(board, task), "expires": task.due}
