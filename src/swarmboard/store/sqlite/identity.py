"""Notices when a database or its write-ahead log is deleted or replaced.

SQLite does not. It would go on with a file that nobody else can see, and lose what it wrote, or
apply one database's log to another. Only `stat` touches those files here, as closing a descriptor
would drop SQLite's locks.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from swarmboard.model.errors import Unavailable

_FINE_TICK, _COARSE_TICK = 20 * 10**6, 2 * 10**9  # nanoseconds
# The folder's own stamp misses the move of a folder above it, which leaves the files whole.
_TRUSTED = 10 * 10**6


class Identity:
    #: Open if it can be, as its `stat` then takes half the time.
    _folder: int | Path = Path()

    def __init__(self, path: str) -> None:
        self._path, self._log_path = path, f"{path}-wal"
        # It names the inodes of the last database and log that were used together.
        self._note = Path(f"{path}-lock")
        self._database = _inode(path)
        self._log: int | None = None
        self._folder = Path(path).parent
        if sys.platform == "linux":
            self._folder = os.open(self._folder, os.O_PATH)
        #: The folder's stamps when the database and the log were last found in place, and when.
        self._stamp = self._log_stamp = self._checked_at = 0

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

    def forget_log(self) -> None:
        """For when no connection is open. The last process to close removes the log."""
        self._log = None

    def check(self) -> int:
        """Gives the folder's stamp, or 0 if it may change again and keep the same."""
        stamp, now = os.stat(self._folder).st_ctime_ns, time.time_ns()  # noqa: PTH116
        if stamp == self._stamp and 0 <= now - self._checked_at < _TRUSTED:
            return stamp
        if _inode(self._path) != self._database:
            raise _gone(self._path)
        # A second change within one tick of the file system's clock would leave the same stamp.
        if now - stamp <= (_FINE_TICK if stamp % 10**9 else _COARSE_TICK):
            return 0
        self._stamp, self._checked_at = stamp, now
        return stamp

    def check_with_log(self) -> None:
        """A `stat` of the log makes its next flush slower, so it waits for the folder to change."""
        stamp = self.check()
        if not stamp or stamp != self._log_stamp:
            if self._log is not None and _inode(self._log_path) != self._log:
                raise _gone(self._log_path)
            self._log_stamp = stamp

    def close(self) -> None:
        if isinstance(folder := self._folder, int):
            self._folder = Path(self._path).parent
            os.close(folder)

    __del__ = close

    def _write_note(self, text: str) -> None:
        with suppress(OSError):  # a full disk, or another user's file
            if not self._note.exists() or self._note.read_bytes() != text.encode():
                self._note.write_text(text)


def remove_leftovers(path: str) -> None:
    """A deleted database's log, which processes may still have open, must not serve a new one."""
    for suffix in ("wal", "shm"):
        Path(f"{path}-{suffix}").unlink(missing_ok=True)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116 (most reads come here)
    except FileNotFoundError:
        return None


def _gone(path: str) -> Unavailable:
    return Unavailable(
        f"{path!r} was deleted or replaced while it was open. Nothing was written. "
        "Close the board in every process, then connect again.",
        permanent=True,
    )
