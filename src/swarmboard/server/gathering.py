"""Reads of single entries that wait at one moment share a round trip to the database."""

import asyncio

from swarmboard.engine.engine import Engine
from swarmboard.engine.queries.state import GetMany
from swarmboard.model.results import Entry

_MOST_KEYS = 256
# So few that a local store reads them on the event loop.
_MOST_LOCAL_KEYS = 16


class Gatherer:
    """For one event loop. A read joins only a query that has yet to start, so it is never stale."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: list[tuple[str, asyncio.Future[Entry | None]]] = []
        self._reading: asyncio.Task[None] | None = None

    def get(self, key: str) -> "asyncio.Future[Entry | None]":
        """Callers who ask for the same key share the entry, so they must not change it."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Entry | None] = loop.create_future()
        self._waiting.append((key, future))
        if self._reading is None or self._reading.done():
            self._reading = loop.create_task(self._read())
        return future

    async def _read(self) -> None:
        most = _MOST_LOCAL_KEYS if self._engine.store.is_local else _MOST_KEYS
        while self._waiting:
            batch, self._waiting = self._waiting[:most], self._waiting[most:]
            try:
                page = await self._engine.async_call(GetMany([key for key, _ in batch]))
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
                continue
            found = {entry.key: entry for entry in page.entries}
            for key, future in batch:
                if not future.done():
                    future.set_result(found.get(key))
