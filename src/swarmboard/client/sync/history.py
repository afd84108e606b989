# Generated from ../aio/history.py by `python -m devtools.generate_sync`. Do not edit.
"""A board's history, and the board as a whole."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from swarmboard.client.handle import Handle
from swarmboard.client.transfer import File, Progress, Transfer
from swarmboard.client.twins import off_loop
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
    from swarmboard.client.sync.board import Board


class HistoryMethods(Handle):
    def why(self, key: str, *, at: int | None = None, limit: int = 200) -> Cause:
        """Who wrote a key, in which task and from which reads, as far as `limit` commits go."""
        return self._backend.call(Why(key, at, limit))

    def fork(self, name: str, *, at: int | None = None) -> "Board":
        """A new board in this database with the entries and streams of a revision. Close it."""
        from swarmboard.client.sync.board import Board

        self._backend.call(Fork(self._by, name, at))
        backend = off_loop(self._backend.open_sibling, name, create=False)
        return Board(backend, Caller(self.agent), owns_backend=True)

    def compact(self, before: int) -> Compaction:
        """Drop the history and the finished tasks from before a revision."""
        return self._backend.call(Compact(self._by, before))

    def set_retention(self, age: Duration | None = None, *, revisions: int | None = None) -> None:
        """Have the board compact what is older than `age`, or not in the last `revisions`.

        With neither, it keeps everything, as a new board does.
        """
        self._backend.call(SetRetention(self._by, age, revisions))  # type: ignore[arg-type]

    def retention(self) -> Retention | None:
        """What `set_retention` set, if anything."""
        return self._backend.call(GetRetention())

    def purge(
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
        self._backend.call(Purge(self._by, path, after, reason, deleted))  # type: ignore[arg-type]

    def boards(self) -> list[BoardInfo]:
        """The boards in this database, by name."""
        return self._backend.call(Boards())

    def drop(self) -> None:
        """Delete this board for good. Later calls on it, in any process, raise `NotFound`."""
        self._backend.call(Drop(self._by))

    def export(self, file: File, *, progress: Progress | None = None) -> int:
        """Write the whole board to a path or a binary file as JSON Lines. Returns its revision."""
        with Transfer(self._backend, file, progress) as transfer:
            return off_loop(transfer.export)

    def import_(self, file: File, *, progress: Progress | None = None) -> int:
        """Fill this new board from an export, all or nothing. Returns its revision."""
        with Transfer(self._backend, file, progress) as transfer:
            return off_loop(transfer.import_, self._by)
