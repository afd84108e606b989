"""A board's history, and the board as a whole."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from swarmboard.client.handle import Handle
from swarmboard.client.transfer import File, Progress, Transfer
from swarmboard.client.twins import async_off_loop, opening
from swarmboard.engine.history.boards import Boards, Drop
from swarmboard.engine.history.compaction import Compact
from swarmboard.engine.history.fork import Fork
from swarmboard.engine.history.purge import Purge
from swarmboard.engine.history.retention import GetRetention, SetRetention
from swarmboard.engine.history.why import Why
from swarmboard.model.causes import Cause
from swarmboard.model.checks import Duration
from swarmboard.model.history import BoardInfo, Compaction, Retention
from swarmboard.rules.command import Caller

if TYPE_CHECKING:
    from swarmboard.client.aio.board import AsyncBoard


class AsyncHistoryMethods(Handle):
    async def why(self, key: str, *, at: int | None = None, limit: int = 200) -> Cause:
        """Who wrote a key, in which task and from which reads, as far as `limit` commits go."""
        return await self._backend.async_call(Why(key, at, limit))

    @opening
    async def fork(self, name: str, *, at: int | None = None) -> "AsyncBoard":
        """A new board in this database with the entries and streams of a revision. Close it."""
        from swarmboard.client.aio.board import AsyncBoard

        await self._backend.async_call(Fork(self._by, name, at))
        backend = await async_off_loop(self._backend.open_sibling, name, create=False)
        return AsyncBoard(backend, Caller(self.agent), owns_backend=True)

    async def compact(self, before: int) -> Compaction:
        """Drop the history and the finished tasks from before a revision."""
        return await self._backend.async_call(Compact(self._by, before))

    async def set_retention(
        self, age: Duration | None = None, *, revisions: int | None = None
    ) -> None:
        """Have the board compact what is older than `age`, or not in the last `revisions`.

        With neither, it keeps everything, as a new board does.
        """
        await self._backend.async_call(SetRetention(self._by, age, revisions))  # type: ignore[arg-type]

    async def retention(self) -> Retention | None:
        """What `set_retention` set, if anything."""
        return await self._backend.async_call(GetRetention())

    async def purge(
        self,
        path: str | Iterable[str],
        *,
        after: int | None = None,
        deleted: bool = False,
        reason: str | None = None,
    ) -> None:
        """Delete the entries and streams under one or more paths, and erase their past values.

        With `after`, delete nothing: erase a stream's items beyond it that were truncated away.
        With `deleted`, delete nothing: erase what entries held before a delete or an expiry.
        """
        await self._backend.async_call(Purge(self._by, path, after, reason, deleted))  # type: ignore[arg-type]

    async def boards(self) -> list[BoardInfo]:
        """The boards in this database, by name."""
        return await self._backend.async_call(Boards())

    async def drop(self) -> None:
        """Delete this board for good. Later calls on it, in any process, raise `NotFound`."""
        await self._backend.async_call(Drop(self._by))

    async def export(self, file: File, *, progress: Progress | None = None) -> int:
        """Write the whole board to a path or a binary file as JSON Lines. Returns its revision."""
        with Transfer(self._backend, file, progress) as transfer:
            return await async_off_loop(transfer.export)

    async def import_(self, file: File, *, progress: Progress | None = None) -> int:
        """Fill this new board from an export, all or nothing. Returns its revision."""
        with Transfer(self._backend, file, progress) as transfer:
            return await async_off_loop(transfer.import_, self._by)
