"""A long read, on a connection of its own."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import apsw

from swarmboard.model.errors import Unavailable
from swarmboard.store.sqlite.dialect import translate


class Snapshot:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def rows(self, board: int, queries: Sequence[str]) -> Iterator[tuple[int, tuple[Any, ...]]]:
        try:
            with self._lock:
                self._connection.execute("BEGIN")
            for number, sql in enumerate(queries):
                with self._lock:
                    cursor = self._connection.execute(translate(sql), (board,))
                while True:
                    with self._lock:
                        row = next(cursor, None)
                    if row is None:
                        break
                    yield number, row
        except (apsw.ConnectionClosedError, apsw.CursorClosedError):
            raise Unavailable("The process forked during a long read. Start it again.") from None
        finally:
            self.close()

    def close(self) -> None:
        with self._lock:
            self._connection.close(True)
