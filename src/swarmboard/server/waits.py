"""Requests that wait: for a task, a lock or a change. Their number and length are bounded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from starlette.requests import ClientDisconnect, Request

from swarmboard.client.aio.waiting import async_acquire, async_looks
from swarmboard.client.deadline import Deadline
from swarmboard.client.remote import requests
from swarmboard.engine.backend import Backend
from swarmboard.engine.pulse import Changed
from swarmboard.engine.queries.tasks import Dependencies, GetTask
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.batch import Topic
from swarmboard.model.errors import Unavailable
from swarmboard.model.results import Task
from swarmboard.rules.claims import Claim, ClaimById
from swarmboard.rules.command import Caller, Command, Operation, step_token
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.rules.locks import Acquire
from swarmboard.rules.receipts import Idempotency
from swarmboard.server.access import Access
from swarmboard.server.hosting import stopping
from swarmboard.server.metrics import Metrics

R = TypeVar("R")

MOST_WAITING = 2000
# A wait notices within this time that its token was revoked or that the server is stopping.
_GLANCE = 1.0


@contextmanager
def counted(request: Request) -> Iterator[None]:
    metrics: Metrics = request.app.state.metrics
    if metrics.waiting >= MOST_WAITING:
        raise Unavailable(f"This server has {MOST_WAITING:,} watches and waits open already.")
    metrics.waiting += 1
    try:
        yield
    finally:
        metrics.waiting -= 1


class Waiter(Backend):
    """One request's use of a board. It stops waiting when its caller has gone."""

    def __init__(self, request: Request, access: Access, once: Idempotency | None = None) -> None:
        self.board_name, self.keeper = access.board_name, access.keeper
        self._request, self.access, self._once = request, access, once

    def call(self, operation: Operation[R]) -> R:
        return self.access.call(operation)

    async def async_call(self, operation: Operation[R]) -> R:
        if isinstance(operation, Changed) and operation.seen is not None:
            return await self._changed(operation)  # type: ignore[return-value]
        if isinstance(operation, Claim | ClaimById | Acquire):
            return await self.access.write(operation, self._once)  # type: ignore[arg-type]
        return await self.access.async_call(operation)

    async def async_call_many(self, commands: Sequence[Command[Any]]) -> list[Any]:
        return await self.access.async_call_many(commands)

    def open_sibling(self, board_name: str, *, create: bool) -> Backend:
        return self.access.open_sibling(board_name, create=create)

    def close(self) -> None:
        """The connections are the server's."""

    async def _changed(self, changed: Changed) -> int:
        deadline = Deadline(changed.timeout)
        while True:
            glance = Changed(changed.topic, changed.seen, deadline.at_most(_GLANCE))
            mark = await self.access.async_call(glance)
            if self.access.boards.closing:
                raise stopping()
            if await self._request.is_disconnected():
                raise ClientDisconnect
            if mark != changed.seen or deadline.passed:
                return mark


async def claim(waiter: Waiter, asked: requests.ClaimOne) -> requests.Won | None:
    by = Caller(asked.by.agent)
    command: Claim | ClaimById
    if asked.id is None:
        command = Claim(by, None if asked.kind is None else [asked.kind], 1, asked.lease)
    else:
        command = ClaimById(by, asked.id, asked.kind, asked.lease)
    async for _ in async_looks(waiter, Topic.WORK, Deadline(asked.wait)):
        for won in await waiter.async_call(command):
            task = won.task
            needed = await waiter.async_call(Dependencies(task.id)) if won.has_dependencies else []
            return requests.Won(step_token(task.id, won.claim), task, won.claim, needed)
    return None


async def lock(waiter: Waiter, asked: requests.LockPaths) -> requests.Granted:
    for_step = asked.by.claim is not None
    command = Acquire(asked.by, asked.paths, asked.lease, for_step, reason=asked.reason)
    return requests.Granted(await async_acquire(waiter, command, Deadline(asked.wait)))


async def wait_for(waiter: Waiter, asked: requests.WaitFor) -> Task:
    task = None
    async for _ in async_looks(waiter, Topic.CHANGE, Deadline(asked.wait)):
        task = await waiter.async_call(GetTask(asked.id))
        if task is None or task.status.finished:
            break
    if task is None:
        raise no_such_task(asked.id)
    return task


class _ReadCounters(Query[requests.Counters]):
    """From the database, so that they mean the same on every server."""

    quick: ClassVar[bool] = True

    def run(self, reader: Reader) -> requests.Counters:
        reader.timely_rows()
        return requests.Counters(reader.head.changes, reader.head.work, reader.head.releases)


async def follow(waiter: Waiter, asked: requests.Follow) -> requests.Counters:
    seen = (asked.changes, asked.work, asked.releases)
    topics = [topic for topic, counter in zip(Topic, seen, strict=True) if counter is not None]
    # Whatever moves the other two counters moves the first.
    topic = topics[0] if len(topics) == 1 else Topic.CHANGE
    engine = waiter.access.hosted.engine
    async for _ in async_looks(waiter, topic, Deadline(asked.wait if topics else 0)):
        found = await engine.async_call(_ReadCounters())
        now = (found.changes, found.work, found.releases)
        if any(old not in (None, new) for old, new in zip(seen, now, strict=True)):
            break
    return found
