"""A board's history."""

from collections.abc import Iterable

from swarmboard.client.handle import Handle
from swarmboard.engine.history.purge import Purge


class AsyncHistoryMethods(Handle):
    async def purge(
        self, path: str | Iterable[str], *, after: int | None = None, reason: str | None = None
    ) -> None:
        """Delete the entries and streams under one or more paths, and erase their past values.

        With `after`, delete nothing: erase a stream's items beyond it that were truncated away.
        """
        await self._backend.async_call(Purge(self._by, path, after, reason))  # type: ignore[arg-type]
