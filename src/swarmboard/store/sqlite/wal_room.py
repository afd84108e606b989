"""Grows the write-ahead log ahead of the commits that will fill it.

A flush that makes a file longer must also commit the file system's journal, which more than
doubles its time. SQLite grows the log a commit at a time until the first checkpoint, and starts
anew when the last process has closed it. It ignores zeros beyond the log's end.
"""

import os

import apsw

from swarmboard.store.sqlite.errors import if_the_system_allows

PAGE_BYTES = 2048
#: The log starts over after this many pages. Room costs time once and checkpoints again and again,
#: so a connection that has written much allows more.
CHECKPOINT_PAGES, _MOST_PAGES = 1000, 4000

_FRAME_BYTES = PAGE_BYTES + 24  # each page has a header
_PAGES_PER_ROW = 4
_FIRST_GROWTH = 8  # a program that commits once or twice would gain nothing
_ZEROS = bytes(2**16)


class WalRoom:
    def __init__(self, database: str) -> None:
        self._path = f"{database}-wal"
        self.restart()

    def restart(self) -> None:
        """For when the log has been emptied."""
        self._rows, self._next_growth = 0, _FIRST_GROWTH

    def make(self, connection: apsw.Connection, rows: int) -> None:
        """Call inside a transaction that wrote so many rows. The room doubles as those do."""
        self._rows += rows
        if self._rows < self._next_growth:
            return
        self._next_growth = 2 * self._rows
        limit = min(max(CHECKPOINT_PAGES, self._rows // 4), _MOST_PAGES)
        connection.wal_autocheckpoint(limit)
        wanted = min(self._next_growth * _PAGES_PER_ROW, limit) * _FRAME_BYTES
        # SQLite takes no lock on this file, so closing it drops none. A full disk is its to report.
        with if_the_system_allows(), open(self._path, "ab", 0, opener=_existing) as log:
            log.writelines(_ZEROS for _ in range(log.tell(), wanted, len(_ZEROS)))


def _existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)
