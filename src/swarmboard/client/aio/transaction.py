"""Transactions: reads from one snapshot, and one commit."""

from collections.abc import Callable, Generator, Iterable
from types import TracebackType
from typing import Any, Self, TypeVar

from swarmboard.client.buffered import Buffered
from swarmboard.client.tracing import traced
from swarmboard.client.work import unsent_items
from swarmboard.engine.queries.state import GetMany, Page, Revision, Scan
from swarmboard.engine.queries.streams import Items, Read, wanted_positions
from swarmboard.model.errors import Compacted, Unavailable
from swarmboard.model.results import Document, Entries, Entry, Item
from swarmboard.rules.command import Operation
from swarmboard.rules.tickets import Turn
from swarmboard.rules.transactions import Commit, too_old

Found = TypeVar("Found", Page, Items)


class AsyncTransaction(Buffered):
    """Serializable: the commit raises `Conflict` if anything read or written has changed.

    It holds no connection or lock, so it may stay open across a model call.
    """

    _opened = False
    #: Set by `transact`, which tries again and so can give way to others.
    _turn: Turn | None = None

    async def __aenter__(self) -> Self:
        if not self._opened:
            self._snapshot = await self._backend.async_call(Revision(self._snapshot))
            self._opened = True
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None:
            await self.rollback()
        elif self._ended is None:
            await self.commit()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    @property
    def revision(self) -> int | None:
        """The revision that reads see. None while an async transaction has yet to be entered."""
        return self._snapshot

    async def get(self, key: str) -> Entry | None:
        """An entry. The commit depends on it, or on its absence."""
        return (await self._entries([key], depend=True))[0]

    async def peek(self, key: str) -> Entry | None:
        """An entry that the commit does not depend on."""
        return (await self._entries([key], depend=False))[0]

    async def get_many(self, keys: Iterable[str]) -> list[Entry | None]:
        return await self._entries(keys, depend=True)

    async def scan(
        self,
        path: str = "",
        *,
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Entries:
        """The entries under a path. The commit depends on the whole path."""
        work = self._open_work()
        path = Scan(path, None, after, limit).path
        edited = [
            key
            for key in work.edited_under(path)
            if after is None or (key < after if reverse else key > after)
        ]
        # Each buffered delete may hide one stored entry.
        enough = None if limit is None else limit + len(edited)
        page = await self._read(path, lambda at: Scan(path, at, after, enough, reverse))
        work.note_path(path)
        if not edited:
            return Entries(page.entries, page.revision)
        found: dict[str, Entry | None] = {entry.key: entry for entry in page.entries}
        found.update(zip(edited, await self._entries(edited, depend=False), strict=True))
        entries = [entry for key in sorted(found, reverse=reverse) if (entry := found[key])]
        return Entries(entries[:limit], page.revision)

    async def document(self, path: str = "") -> Document:
        """The values under a path, by key."""
        entries = await self.scan(path)
        return Document(entries, entries.revision)

    async def read(
        self,
        stream: str,
        *,
        after: int = 0,
        last: int | None = None,
        limit: int | None = None,
        positions: Iterable[int] | None = None,
    ) -> list[Item]:
        """Items of a stream. The commit depends on the whole stream."""
        work = self._open_work()
        asked = Read(stream, after, last, limit, positions)  # type: ignore[arg-type]
        if asked.stream not in work.stream_edits:
            return (await self._items(stream, after, last, limit, asked.positions)).items
        kept, added = work.stream_after_edits(stream, (await self._items(stream, limit=0)).length)
        wanted = wanted_positions(kept + len(added), after, last, limit, asked.positions)
        stored = await self._items(stream, positions=[at for at in wanted if at <= kept])
        return stored.items + unsent_items(added, kept + 1, wanted, self._by.agent)

    async def length(self, stream: str) -> int:
        """A stream's length. The commit depends on the whole stream."""
        stored = await self._items(stream, limit=0)
        kept, added = self._open_work().stream_after_edits(stream, stored.length)
        return kept + len(added)

    async def commit(self) -> int:
        """Commit, and return the revision."""
        self._check_all_awaited()
        work = self._open_work()
        if self._snapshot is not None or work.unversioned or work.streams:
            await self.__aenter__()
        changes = work.changes(self._snapshot or 0)
        commit = Commit(traced(self._by), changes, self.reason, self._turn)
        self._ended = "refused"
        try:
            revision = await self._backend.async_call(commit)
        except Unavailable:
            self._ended = None  # nothing was written, so it can be sent again
            raise
        self._ended = "committed"
        return revision

    async def rollback(self) -> None:
        """Drop the buffered writes, and end."""
        self._ended = self._ended or "rolled back"

    async def _entries(self, keys: Iterable[str], *, depend: bool) -> list[Entry | None]:
        work = self._open_work()
        wanted = GetMany(keys).keys  # type: ignore[arg-type]
        page = await self._read(wanted[0] if wanted else "", lambda at: GetMany(wanted, at))
        stored = {entry.key: entry for entry in page.entries}
        if depend:
            work.note_keys((key, stored[key].version if key in stored else 0) for key in wanted)
        return [work.seen(key, stored.get(key), self._by.agent) for key in wanted]

    async def _items(
        self,
        stream: str,
        after: int = 0,
        last: int | None = None,
        limit: int | None = None,
        positions: list[int] | None = None,
    ) -> Items:
        work = self._open_work()
        items = await self._read(stream, lambda at: Read(stream, after, last, limit, positions, at))
        work.note_stream(stream)
        return items

    async def _read(self, path: str, query: Callable[[int | None], Operation[Found]]) -> Found:
        """Read at the snapshot. If that moves meanwhile, by this read or another, read again."""
        may_move = True
        while True:
            at = self._snapshot
            try:
                found = await self._backend.async_call(query(at))
            except Compacted:
                if await self._move_on():
                    continue
                raise too_old(path, at or 0) from None
            if self._snapshot is None:
                self._snapshot = found.revision
            if found.outdated and may_move:
                may_move = False
                await self._move_on()
            if self._snapshot == found.revision:
                return found

    async def _move_on(self) -> bool:
        """Move the snapshot forward if that is allowed. Only a step's does."""
        return False
