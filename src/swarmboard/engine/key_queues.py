"""Within a process, updates of one key queue up instead of conflicting with each other."""

import threading
import weakref
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from swarmboard.engine.lazy import asyncio
from swarmboard.store.forks import ForkAware

#: A queue is a hint. If it does not move for this long, those who wait go ahead.
STUCK_SECONDS = 5.0


class _Queue:
    def __init__(self) -> None:
        self.threads = threading.Lock()
        self.tasks = asyncio.Lock()
        self.served = 0


class KeyQueues(ForkAware):
    def __init__(self) -> None:
        super().__init__()
        self.after_fork_in_child()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._queues: weakref.WeakValueDictionary[Hashable, _Queue] = weakref.WeakValueDictionary()

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        queue, served, held = self._queue(key), -1, False
        try:
            while not held and served != queue.served:
                served = queue.served
                held = queue.threads.acquire(timeout=STUCK_SECONDS)
            if not held:
                self._queues.pop(key, None)  # Ctrl-C may have left it locked for good
            yield
        finally:
            if held:
                queue.served += 1
                queue.threads.release()

    @asynccontextmanager
    async def async_turn(self, key: str) -> AsyncIterator[None]:
        queue, served, held = self._queue((key, asyncio.get_running_loop())), -1, False
        try:
            while not held and served != queue.served:
                served = queue.served
                with suppress(TimeoutError):
                    async with asyncio.timeout(STUCK_SECONDS if queue.tasks.locked() else None):
                        held = await queue.tasks.acquire()
            yield
        finally:
            if held:
                queue.served += 1
                queue.tasks.release()

    def _queue(self, name: Hashable) -> _Queue:
        with self._lock:
            queue = self._queues.get(name)
            if queue is None:
                queue = self._queues[name] = _Queue()
            return queue
