"""Notices when a database or its write-ahead log is deleted or replaced.

SQLite does not. It would go on with a file that nobody else can see, and lose what it wrote, or
apply one database's log to another. Only `stat` touches those files here, as closing a descriptor
would drop SQLite's locks.
"""

import os
from contextlib import suppress
from pathlib import Path

from swarmboard.model.errors import Unavailable


class Identity:
    def __init__(self, path: str) -> None:
        self._path, self._log_path = path, f"{path}-wal"
        # It names the inodes of the last database and log that were used together.
        self._note = Path(f"{path}-lock")
        self._database = _inode(path)
        self._log: int | None = None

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

    def check(self) -> None:
        if _inode(self._path) != self._database:
            raise _gone(self._path)

    def check_log(self) -> None:
        if self._log is not None and _inode(self._log_path) != self._log:
            raise _gone(self._log_path)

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
        return os.stat(path).st_ino  # noqa: PTH116 (this is on the path of every read)
    except FileNotFoundError:
        return None


def _gone(path: str) -> Unavailable:
    return Unavailable(
        f"{path!r} was deleted or replaced while it was open. Nothing was written. "
        "Close the board in every process, then connect again.",
        permanent=True,
    )
