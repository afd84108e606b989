"""Notices when a database or its write-ahead log is deleted or replaced.

SQLite does not. It would go on with a file that nobody else can see, and lose what it wrote, or
apply one database's log to another. Only `stat` touches those files here, as closing a descriptor
would drop SQLite's locks.
"""

import os
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path

from swarmboard.model.errors import Unavailable
from swarmboard.store.sqlite.errors import if_the_system_allows

_FINE_TICK, _COARSE_TICK = 20 * 10**6, 2 * 10**9  # nanoseconds
# An open folder's stamp misses the move of one above it, which leaves the files whole.
_TRUSTED_SECONDS = 0.01
#: A folder's inode and the time of its last change.
Stamp = tuple[int, int]


class _OpenFolder:
    """Quicker to `stat` than a path. It is closed when the last thread is done with it."""

    def __init__(self, descriptor: int, stamp: Stamp) -> None:
        self.descriptor, self.stamp = descriptor, stamp
        self.trusted_until = 0.0
        weakref.finalize(self, os.close, descriptor).atexit = False


class Identity:
    def __init__(self, path: str) -> None:
        self._path, self._log_path = path, f"{path}-wal"
        # It names the inodes of the last database and log that were used together.
        self._note = Path(f"{path}-lock")
        self._database = _inode(path)
        self._log: int | None = None
        self._folder = str(Path(path).parent)
        self._open: _OpenFolder | None = None
        self._log_seen_at: Stamp | None = None

    def check_pair(self) -> None:
        """Before SQLite opens the database: refuse a log that was left by an earlier one."""
        # In this order, as another process clears the note before it makes a new log.
        log, noted = _inode(self._log_path), []
        with suppress(FileNotFoundError):
            noted = self._note.read_bytes().split()
        if len(noted) != 2 or noted[0] == b"%d" % (self._database or 0):
            return
        if noted[1] == b"%d" % (log or 0):
            raise Unavailable(
                f"{self._path!r} was replaced, but its -wal file is the old database's and would "
                "corrupt it. Stop every process that has it open, and delete the -wal and -shm "
                "files. If the -wal file did come with this database, delete the -lock file.",
                permanent=True,
            )
        self._write_note("")  # a new log may get the old one's inode

    def note_log(self) -> None:
        """For when a connection has the log open, which keeps it in place."""
        if self._log is None:
            self._log = _inode(self._log_path)
            self._write_note(f"{self._database} {self._log}")

    def let_go(self) -> None:
        """For when no connection is open. The last process to close removes the log."""
        self._log = self._open = None

    def check(self) -> Stamp | None:
        """Gives the folder's stamp, unless the folder may change again and keep the same."""
        known = self._open
        if (
            known is not None
            and time.monotonic() < known.trusted_until
            and os.fstat(known.descriptor).st_ctime_ns == known.stamp[1]
        ):
            return known.stamp
        try:
            folder = os.stat(self._folder)  # noqa: PTH116
        except FileNotFoundError:
            raise _gone(self._path) from None
        # A second change within one tick of the file system's clock would leave the same stamp.
        tick = _FINE_TICK if folder.st_ctime_ns % 10**9 else _COARSE_TICK
        is_settled = time.time_ns() - folder.st_ctime_ns > tick
        if _inode(self._path) != self._database:
            raise _gone(self._path)
        if not is_settled:
            return None
        stamp = folder.st_ino, folder.st_ctime_ns
        if sys.platform == "linux":
            with if_the_system_allows():  # it only saves time
                if known is None or known.stamp != stamp:
                    known = self._open = _OpenFolder(os.open(self._folder, os.O_PATH), stamp)
                known.trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return stamp

    def check_with_log(self) -> None:
        """A `stat` of the log makes its next flush slower, so it waits for the folder to change."""
        stamp = self.check()
        if stamp is None or stamp != self._log_seen_at:
            if self._log is not None and _inode(self._log_path) != self._log:
                raise _gone(self._log_path)
            self._log_seen_at = stamp

    def _write_note(self, text: str) -> None:
        with if_the_system_allows():  # a full disk, or another user's file
            if not self._note.exists() or self._note.read_bytes() != text.encode():
                self._note.write_text(text)


def remove_leftovers(path: str) -> None:
    """A deleted database's log, which processes may still have open, must not serve a new one."""
    for suffix in ("wal", "shm"):
        Path(f"{path}-{suffix}").unlink(missing_ok=True)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116 (reads come here)
    except FileNotFoundError:
        return None


def _gone(path: str) -> Unavailable:
    return Unavailable(
        f"{path!r} was deleted or replaced while it was open. Nothing was written. "
        "Close the board in every process, then connect again.",
        permanent=True,
    )
