"""A board's log."""

import logging
from collections import deque
from collections.abc import Generator
from typing import Any, Self

from swarmboard.client.aio.waiting import async_looks
from swarmboard.client.buffered import TaskId
from swarmboard.client.deadline import Deadline
from swarmboard.client.handle import Handle
from swarmboard.client.twins import async_sleep
from swarmboard.engine.backend import Backend
from swarmboard.engine.queries.log import Log
from swarmboard.engine.queries.state import Revision
from swarmboard.model.batch import Topic
from swarmboard.model.checks import Duration, check_optional_seconds
from swarmboard.model.errors import Unavailable
from swarmboard.model.results import Event

_PAGE_EVENTS = 256

logger = logging.getLogger("swarmboard")


class AsyncWatch:
    """Every event under a path, once and in order. It holds one page, however far behind it is."""

    def __init__(
        self, backend: Backend, path: str, after: int | str, timeout: float | None
    ) -> None:
        self._backend, self._timeout = backend, timeout
        self._next_page = Log(after, path, limit=_PAGE_EVENTS)
        self._events: deque[Event] = deque()
        self._closed = False

    def __aiter__(self) -> Self:
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        yield from ()
        return self

    async def __anext__(self) -> Event:
        deadline = Deadline(self._timeout)
        while not (self._events or self._closed):
            try:
                await self._fetch(deadline)
                self._closed = not self._events
            except Unavailable as error:
                if error.permanent or deadline.passed:
                    raise
                logger.warning("A watch is waiting for the database: %s", error)
                await async_sleep(0.2)
        if not self._events:
            raise StopAsyncIteration
        return self._events.popleft()

    async def aclose(self) -> None:
        self._closed = True
        self._events.clear()

    async def _fetch(self, deadline: Deadline) -> None:
        async for _ in async_looks(self._backend, Topic.CHANGE, deadline):
            page = await self._backend.async_call(self._next_page)
            self._events.extend(page.events)
            self._next_page.after = page.cursor
            if page.events or self._closed:
                return


class AsyncLogMethods(Handle):
    async def log(
        self,
        *,
        after: int | str | None = None,
        path: str | None = None,
        agent: str | None = None,
        task: TaskId | None = None,
        type: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> list[Event]:
        """Events beyond a revision or cursor, oldest first or with `reverse` newest first."""
        query = Log(after, path, agent, task, type, limit, reverse)  # type: ignore[arg-type]
        return (await self._backend.async_call(query)).events

    def watch(
        self, path: str = "", *, after: int | str | None = None, timeout: Duration | None = None
    ) -> AsyncWatch:
        """Follow the events under a path from now, or from `after`, until `timeout` of quiet."""
        seconds = check_optional_seconds(timeout, "timeout")
        # "Now" is the moment of this call, so even async code reads the revision here.
        start = self._backend.call(Revision()) if after is None else after
        return AsyncWatch(self._backend, path, start, seconds)
