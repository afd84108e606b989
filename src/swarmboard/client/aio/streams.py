"""A board's streams."""

from collections.abc import Iterable
from typing import Any

from swarmboard.client.handle import Handle
from swarmboard.engine.queries.streams import Read, Streams
from swarmboard.model.checks import check_integer
from swarmboard.model.results import Item, Stream
from swarmboard.model.values import encode_all
from swarmboard.rules.streams import EditStream, StreamEdit


class AsyncStreamMethods(Handle):
    async def append(
        self,
        stream: str,
        items: Iterable[Any],
        *,
        length: int | None = None,
        reason: str | None = None,
    ) -> int:
        """Append items together, and return the new length. With `length`, only at that length."""
        edit = StreamEdit(stream, encode_all(items, "item"), length)
        return await self._backend.async_call(EditStream(self._by, edit, reason))

    async def truncate(
        self, stream: str, to: int, *, length: int, reason: str | None = None
    ) -> None:
        """Keep only the first `to` items of a stream that is `length` long."""
        edit = StreamEdit(stream, length=length, to=check_integer(to, "length to keep"))
        await self._backend.async_call(EditStream(self._by, edit, reason))

    async def read(
        self,
        stream: str,
        *,
        after: int = 0,
        last: int | None = None,
        limit: int | None = None,
        positions: Iterable[int] | None = None,
        at: int | None = None,
    ) -> list[Item]:
        """Items beyond `after`: only those at `positions`, the `last` few, at most `limit`."""
        query = Read(stream, after, last, limit, positions, at)  # type: ignore[arg-type]
        return (await self._backend.async_call(query)).items

    async def length(self, stream: str) -> int:
        """How many items a stream has."""
        return (await self._backend.async_call(Read(stream, limit=0))).length

    async def streams(
        self, path: str = "", *, after: str | None = None, limit: int | None = None
    ) -> list[Stream]:
        """The streams under a path, in order of name."""
        return await self._backend.async_call(Streams(path, after, limit))
