"""A few connections, opened when first needed.

A caller holds one through `with slot.lock`, which Ctrl-C cannot leave locked, at a cost that is
small beside a 5 µs read.
"""

import itertools
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from swarmboard.store.base import closed


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class Slot(Generic[C]):
    def __init__(self, connect: Callable[[], C]) -> None:
        self.lock = threading.Lock()
        self.connection: C | None = None
        self._connect: Callable[[], C] | None = connect

    def open(self) -> C:
        """The connection, for whoever holds the lock."""
        if self.connection is None:
            if self._connect is None:
                raise closed()
            self.connection = self._connect()
        return self.connection

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.close()

    def close(self) -> None:
        with self.lock:
            self._connect = None
            self.disconnect()


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self.slots = [Slot(connect) for _ in range(size)]
        self._in_turn = itertools.cycle(self.slots)

    def pick(self) -> Slot[C]:
        """The first free slot, or else one to wait for."""
        for slot in self.slots:
            if not slot.lock.locked():
                return slot
        return next(self._in_turn)
