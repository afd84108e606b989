"""Within a process, updates of one key queue up instead of conflicting with each other."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from swarmboard.engine.lazy import asyncio
from swarmboard.store.forks import ForkAware

#: A queue is a hint. If it does not move for this long, those who wait go ahead.
STUCK_SECONDS = 5.0
_IDLE_QUEUES = 256


class _Queue:
    def __init__(self, lock: Any) -> None:
        #: A thread's lock, or an event loop's.
        self.lock = lock
        self.served = 0
        #: The thread that holds it, which must not wait for itself in a nested call.
        self.thread = 0
        #: An event loop's lock looks free between two holders, so its waiters are counted.
        self.waiters = 0


class _Turn(Struct):
    """One caller's wait in a queue."""

    _queues: dict[Hashable, _Queue]
    _name: Hashable
    _queue: _Queue
    _is_held: bool = False

    def __enter__(self) -> None:
        queue, served, thread = self._queue, -1, threading.get_ident()
        self._is_held = queue.lock.acquire(False)
        while not self._is_held and served != queue.served and queue.thread != thread:
            served = queue.served
            self._is_held = queue.lock.acquire(timeout=STUCK_SECONDS)
        if self._is_held:
            queue.thread = thread
        else:
            self._queues.pop(self._name, None)  # Ctrl-C may have left it locked for good

    async def __aenter__(self) -> None:
        queue, served = self._queue, -1
        if not (queue.waiters or queue.lock.locked()):
            self._is_held = await queue.lock.acquire()
        queue.waiters += 1
        try:
            while not self._is_held and served != queue.served:
                served = queue.served
                with suppress(TimeoutError):
                    async with asyncio.timeout(STUCK_SECONDS):
                        self._is_held = await queue.lock.acquire()
        finally:
            queue.waiters -= 1

    def __exit__(self, *exception: object) -> None:
        if self._is_held:
            self._queue.served += 1
            self._queue.thread = 0
            self._queue.lock.release()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


class KeyQueues(ForkAware):
    def __init__(self) -> None:
        super().__init__()
        self.after_fork_in_child()

    def after_fork_in_child(self) -> None:
        self._queues: dict[Hashable, _Queue] = {}
        self._room = _IDLE_QUEUES

    def turn(self, key: str) -> _Turn:
        queue = self._queues.get(key) or self._add(key, threading.Lock())
        return _Turn(self._queues, key, queue)

    def async_turn(self, key: str) -> _Turn:
        name = (key, asyncio.get_running_loop())
        return _Turn(self._queues, name, self._queues.get(name) or self._add(name, asyncio.Lock()))

    def _add(self, name: Hashable, lock: Any) -> _Queue:
        """Dropping a queue that is about to be used does no harm, so this takes no lock."""
        if len(self._queues) >= self._room:
            for old, queue in self._queues.copy().items():
                if not (queue.waiters or queue.lock.locked()):
                    self._queues.pop(old, None)
            self._room = _IDLE_QUEUES + 2 * len(self._queues)
        return self._queues.setdefault(name, _Queue(lock))
