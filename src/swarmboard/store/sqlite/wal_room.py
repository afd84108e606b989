"""Grows the write-ahead log ahead of the commits that will fill it.

A flush that makes a file longer must also commit the file system's journal, which more than
doubles its time. SQLite grows the log a commit at a time until the first checkpoint, and starts
anew when the last process has closed it. It ignores zeros beyond the log's end.
"""

import os
from contextlib import suppress

#: The log starts over after this many pages.
CHECKPOINT_PAGES = 2000
PAGE_BYTES = 2048

_FULL = CHECKPOINT_PAGES * (PAGE_BYTES + 24)  # each page has a header
_PER_COMMIT = 10 * PAGE_BYTES
_FIRST_GROWTH = 4  # a program that commits once or twice would gain nothing
_ZEROS = bytes(2**16)


class WalRoom:
    def __init__(self, database: str) -> None:
        self._path = f"{database}-wal"
        self.restart()

    def restart(self) -> None:
        """For when the log has been emptied."""
        self._commits, self._next_growth = 0, _FIRST_GROWTH

    def make(self) -> None:
        """Call inside a write transaction. The room doubles as the commits do."""
        self._commits += 1
        if self._commits != self._next_growth:
            return
        wanted = min(2 * self._commits * _PER_COMMIT, _FULL)
        if wanted < _FULL:
            self._next_growth *= 2
        # SQLite takes no lock on this file, so closing it drops none. A full disk is its to report.
        with suppress(OSError), open(self._path, "ab", 0, opener=_existing) as log:
            log.writelines(_ZEROS for _ in range(log.tell(), wanted, len(_ZEROS)))


def _existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)
