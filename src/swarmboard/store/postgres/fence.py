"""Keeps a process from reporting a revision that a crash could still erase.

A commit is visible before it is on disk (see `routines`). So a read that finds a revision which is
not known to be durable waits for a flush, and that covers synchronous standbys too.
"""

import psycopg

from swarmboard.model.batch import Head
from swarmboard.model.errors import Rewound
from swarmboard.store.postgres.connection import Connection

# A revision that was lost and then used again has a later time.
_STANDS = """
SELECT revision >= $2 AND NOT EXISTS (
    SELECT FROM swarmboard.log WHERE board = $1 AND revision = $2 AND time > $3
) {also} FROM swarmboard.boards WHERE id = $1
"""
_CHECK = _STANDS.format(also="")
_CHECK_AND_FLUSH = _STANDS.format(also=", swarmboard.flush() IS NULL")


class Fence:
    def __init__(self) -> None:
        #: For each board, the newest revision known to be durable, and the board's time then.
        self._durable: dict[int, tuple[int, int]] = {}
        #: Replaced with each new connection, which may reach a server that has crashed since.
        self.era = object()

    def durable(self, board: int) -> int:
        return self._durable.get(board, (0, 0))[0]

    def note_durable(self, board: int, head: Head) -> None:
        # Threads may race here and leave a lower number, which costs a flush and no more.
        if head.revision > self.durable(board):
            self._durable[board] = head.revision, head.time

    def admit(self, connection: Connection) -> None:
        """Refuse a new connection to a server that has lost what this process saw."""
        self.era = object()
        for board, (revision, time) in self._durable.copy().items():
            if connection.query(_CHECK, _bound(board, revision, time)) == [(False,)]:
                raise _rewound(revision)

    def secure(
        self, connection: Connection, board: int, head: Head, durable: int, era: object
    ) -> None:
        """Wait until a head is durable. `durable` and `era` are from before it was read."""
        # Another thread's flush since then counts only if no crash can lie in between.
        is_flushed = durable <= head.revision <= self.durable(board)
        if is_flushed and era is self.era and not connection.is_pooled:
            return
        # A standby that lags fails here, so it is not mistaken for a server that lost commits.
        stands = connection.query(_CHECK_AND_FLUSH, _bound(board, head.revision, head.time))
        if stands != [(True, False)]:
            raise psycopg.OperationalError("the server behind the pooler restarted during a read")
        if head.revision < durable:
            # Behind a pooler, a standby may have answered the read and a primary the flush.
            self.admit(connection)
            raise psycopg.OperationalError("a standby answered, which lags behind")
        self.note_durable(board, head)


def _bound(*numbers: int) -> list[bytes]:
    return [b"%d" % number for number in numbers]


def _rewound(revision: int) -> Rewound:
    return Rewound(
        f"The board has lost revision {revision}, which this client saw, as in a failover to an "
        "asynchronous replica or a restore. Check the board, then connect again."
    )
