# Generated from ../aio/log.py by `python -m devtools.generate_sync`. Do not edit.
"""A board's log."""

import logging
from collections import deque
from typing import Self

from swarmboard.client.buffered import TaskId
from swarmboard.client.deadline import Deadline
from swarmboard.client.handle import Handle
from swarmboard.client.sync.waiting import looks
from swarmboard.client.twins import sleep
from swarmboard.engine.backend import Backend
from swarmboard.engine.queries.log import Log
from swarmboard.engine.queries.state import Revision
from swarmboard.model.batch import Topic
from swarmboard.model.checks import Duration, check_optional_seconds
from swarmboard.model.errors import Unavailable
from swarmboard.model.results import Event

_PAGE_EVENTS = 256

logger = logging.getLogger("swarmboard")


class Watch:
    """Every event under a path, once and in order. It holds one page, however far behind it is."""

    def __init__(
        self, backend: Backend, path: str, after: int | str, timeout: float | None
    ) -> None:
        self._backend, self._timeout = backend, timeout
        self._next_page = Log(after, path, limit=_PAGE_EVENTS)
        self._events: deque[Event] = deque()
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        deadline = Deadline(self._timeout)
        while not (self._events or self._closed):
            try:
                self._fetch(deadline)
                self._closed = not self._events
            except Unavailable as error:
                if error.permanent or deadline.passed:
                    raise
                logger.warning("A watch is waiting for the database: %s", error)
                sleep(0.2)
        if not self._events:
            raise StopIteration
        return self._events.popleft()

    def close(self) -> None:
        self._closed = True
        self._events.clear()

    def _fetch(self, deadline: Deadline) -> None:
        for _ in looks(self._backend, Topic.CHANGE, deadline):
            page = self._backend.call(self._next_page)
            self._events.extend(page.events)
            self._next_page.after = page.cursor
            if page.events or self._closed:
                return


class LogMethods(Handle):
    def log(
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
        return (self._backend.call(query)).events

    def watch(
        self, path: str = "", *, after: int | str | None = None, timeout: Duration | None = None
    ) -> Watch:
        """Follow the events under a path from now, or from `after`, until `timeout` of quiet."""
        seconds = check_optional_seconds(timeout, "timeout")
        # "Now" is the moment of this call, so even async code reads the revision here.
        start = self._backend.call(Revision()) if after is None else after
        return Watch(self._backend, path, start, seconds)
