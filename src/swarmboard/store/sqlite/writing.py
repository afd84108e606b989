"""Write transactions: one at a time in this process, and in turn with other processes.

Nothing here is a context manager, as Ctrl-C can skip an `__exit__` that is written in Python.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import apsw

from swarmboard.model.errors import OutcomeUnknown
from swarmboard.store.backoff import back_off
from swarmboard.store.base import Busy
from swarmboard.store.pool import Slot
from swarmboard.store.reentry import Mark
from swarmboard.store.sqlite.errors import explained
from swarmboard.store.sqlite.file_lock import FileLock
from swarmboard.store.sqlite.identity import Identity
from swarmboard.store.sqlite.wal_room import WalRoom

T = TypeVar("T")

MEMORY = ":memory:"
# A writer that has had the file to itself skips the queue for this long. SQLite's lock suffices.
_UNQUEUED_SECONDS = 0.003


class Writing:
    def __init__(self, slot: Slot[apsw.Connection], path: str, timeout: float, mark: Mark) -> None:
        self.lock, self._mark = threading.RLock(), mark
        #: Both are set once the file is known to be a board's.
        self.identity: Identity | None = None
        self.wal_room: WalRoom | None = None
        #: For what a `write` leaves to its next call. It is emptied if any other comes in between.
        self.known: dict[Any, Any] = {}
        self._last_write: object = None
        #: The thread that wrote last, or is about to.
        self.last_thread = 0
        self._slot, self._path, self._timeout = slot, path, timeout
        self._file_lock: FileLock | None = None
        self._holds_file_lock = False
        #: Until when the holder of the file lock may wait for SQLite's, if at all.
        self._deadline: float | None = None
        #: A connection's version of the file after the last commit, and if the next found the same.
        self._left_at: tuple[apsw.Connection, int] | None = None
        self._is_alone = False
        self._unqueued_until = 0.0

    def commit(
        self, write: Callable[..., T], arguments: tuple[Any, ...] = (), timeout: float | None = None
    ) -> T:
        """Run `write(cursor, *arguments)` as one durable transaction."""
        with self.lock:
            self.last_thread = threading.get_ident()
            if time.monotonic() < self._unqueued_until and not self._holds_file_lock:
                try:
                    return self._transact(write, arguments)
                except Busy:
                    self._unqueued_until = 0
            result: T = self.exclusively(self._transact, write, arguments, timeout=timeout)
            if self._is_alone:
                self._unqueued_until = time.monotonic() + _UNQUEUED_SECONDS
            return result

    def commit_at_once(self, write: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        """Like `commit`, but where that would wait for anyone, raise `Busy`."""
        try:
            if not self.lock.acquire(False):
                raise Busy
            return self.commit(write, arguments, 0)
        finally:
            try:  # noqa: SIM105 (Ctrl-C can strike in `suppress`)
                self.lock.release()
            except RuntimeError:
                pass  # another thread holds it

    def exclusively(
        self, work: Callable[..., T], *arguments: Any, timeout: float | None = None
    ) -> T:
        """Run `work` at the head of the queue of writers."""
        with self._mark.held, self.lock:
            if self._holds_file_lock:
                return work(*arguments)
            try:
                try:
                    self._lock_file(self._timeout if timeout is None else timeout)
                    self._holds_file_lock = True
                    return work(*arguments)
                finally:
                    self._holds_file_lock = False
                    self._unlock_file()
            except BaseException:
                self._unlock_file()  # Ctrl-C may have struck in the first try
                raise

    def let_go(self) -> None:
        """Close what is open beside the connections, once those are closed."""
        self._close_file_lock()
        if self.identity is not None:
            self.identity.let_go()

    def _transact(self, write: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        slot = self._slot
        with slot.lock:
            committing = False
            try:
                if self.identity is not None:
                    self.identity.check_with_log()
                connection = slot.connection or slot.open()
                cursor = connection.cursor()
                try:
                    connection.set_busy_timeout(0)
                    self._begin(cursor)
                    self._is_alone = self._left_at == (connection, connection.data_version())
                    self._left_at = None
                    if not self._is_alone or write is not self._last_write:
                        self.known.clear()
                        self._last_write = write
                    changes = connection.total_changes()
                    result = write(cursor, *arguments)
                    if self.wal_room is not None:
                        self.wal_room.make(connection, connection.total_changes() - changes)
                    committing = True
                    cursor.execute("COMMIT")
                    self._left_at = connection, connection.data_version()
                except BaseException:
                    try:
                        cursor.close(True)
                    finally:
                        if connection.in_transaction:
                            connection.execute("ROLLBACK")
                    raise
                return result
            except apsw.ConstraintError:
                raise
            except (apsw.Error, OSError) as error:
                if committing and isinstance(error, OSError):
                    raise  # a signal handler's, which may have come after the commit
                if committing and isinstance(error, apsw.IOError):
                    raise OutcomeUnknown(
                        f"{self._path!r} failed in a commit, which may or may not have landed: "
                        f"{error}."
                    ) from None
                raise explained(error, self._path, self._timeout) from None

    def _begin(self, cursor: apsw.Cursor) -> None:
        """Ctrl-C cannot interrupt SQLite's busy handler, so this does the waiting."""
        pause = 0.0
        while True:
            try:
                cursor.execute("BEGIN IMMEDIATE")
                return
            except apsw.BusyError:
                if not self._holds_file_lock or self._deadline is None:
                    raise Busy from None
                if (left := self._deadline - time.monotonic()) <= 0:
                    raise
            pause = back_off(pause, left, first=0.0002, longest=0.01)

    def _lock_file(self, timeout: float) -> None:
        if self._path == MEMORY:
            return
        self._deadline = time.monotonic() + timeout if timeout else None
        try:
            self._file_lock = self._file_lock or FileLock(self._path)
            if self._file_lock.acquire(timeout):
                return
            if timeout:
                raise apsw.BusyError
        except BaseException as error:
            self._close_file_lock()
            if isinstance(error, OSError | apsw.BusyError):
                raise explained(error, self._path, timeout) from None
            raise
        raise Busy

    def _unlock_file(self) -> None:
        if self._file_lock is not None:
            self._file_lock.release()

    def _close_file_lock(self) -> None:
        lock, self._file_lock = self._file_lock, None
        if lock is not None:
            lock.close()
