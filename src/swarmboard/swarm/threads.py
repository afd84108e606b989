"""Threads for sync handlers. They are daemons, so one that hangs cannot keep the process alive."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from swarmboard.engine.writer import call_on_loop

#: Runs on a thread, and returns what to run on the loop afterwards.
Errand = Callable[[], Callable[[], None]]


class HandlerThreads:
    """Grows to as many threads as there are errands at once. Only the loop's thread calls it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._errands: SimpleQueue[Errand | None] = SimpleQueue()
        self._reports: deque[Callable[[], None]] = deque()
        self._signalled = False
        self._threads = self._busy = 0

    def submit(self, errand: Errand) -> None:
        self._busy += 1
        self._errands.put(errand)
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, name="swarmboard-handler", daemon=True).start()

    def close(self) -> None:
        for _ in range(self._threads):
            self._errands.put(None)

    def _serve(self) -> None:
        while (errand := self._errands.get()) is not None:
            self._reports.append(errand())
            del errand
            # Errands that end together wake the loop once.
            if not self._signalled:
                self._signalled = True
                call_on_loop(self._loop, self._collect)

    def _collect(self) -> None:
        self._signalled = False
        while self._reports:
            self._busy -= 1
            self._reports.popleft()()
