"""Wakes those who wait for a change. One thread per board follows the database for all of them."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from swarmboard.engine.bell import Bell
from swarmboard.engine.lazy import asyncio
from swarmboard.engine.writer import wake_future
from swarmboard.model.batch import Head, Topic
from swarmboard.model.checks import check_optional_seconds
from swarmboard.model.errors import Error
from swarmboard.rules.command import Operation
from swarmboard.store.base import Hints
from swarmboard.store.reentry import Mark, reentered

# The head is read this often even without a hint, as hints can be lost.
_SLOW_POLL = 1.0
_LINGER = 3.0
_TOPICS = [int(topic) for topic in Topic]

logger = logging.getLogger("swarmboard")


class Changed(Operation[int]):
    """Wait until a topic's mark is not `seen`, or for `timeout`, and give the mark.

    Without `seen`, give it at once. Take a mark, look at the board, then wait with that mark, and
    no change is missed. A wake-up is only a hint to look again.
    """

    topic: Topic
    seen: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        self.timeout = check_optional_seconds(self.timeout, "timeout")


class Pulse:
    def __init__(
        self,
        hints: Callable[[], Hints],
        read_head: Callable[[], Head],
        settle: Callable[[], None],
        mark: Mark,
    ) -> None:
        self._open_hints, self._read_head, self._settle = hints, read_head, settle
        self._lock, self._thread_mark = threading.Lock(), mark
        # Random, so that a mark from an earlier process is not mistaken for a current one.
        self._marks = dict.fromkeys(_TOPICS, int.from_bytes(os.urandom(6)))
        self._counters = dict.fromkeys(_TOPICS, -1)
        self._waiters: dict[int, set[Callable[[], None]]] = {topic: set() for topic in _TOPICS}
        self._last_wanted = dict.fromkeys(_TOPICS, -math.inf)
        self._followed = 0
        self._hints: Hints | None = None
        self._thread: threading.Thread | None = None
        self._closed = False

    def wait(self, request: Changed) -> int:
        if self._thread_mark.is_held():
            raise reentered()
        woken = Bell()
        try:
            if self._enlist(request, woken.ring):
                woken.wait(request.timeout)
        finally:
            self._waiters[request.topic].discard(woken.ring)
        return self._marks[request.topic]

    async def async_wait(self, request: Changed) -> int:
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()
        wake = partial(wake_future, woken)
        timer = None if request.timeout is None else loop.call_later(request.timeout, wake)
        try:
            if self._enlist(request, wake):
                await woken
        finally:
            self._waiters[request.topic].discard(wake)
            if timer is not None:
                timer.cancel()
        return self._marks[request.topic]

    def publish(self, head: Head, *, exact: bool = False) -> None:
        """Heads can arrive out of order. Only an `exact` one moves the counters back."""
        if self._thread is None:
            return  # nobody waits, and a thread that starts reads the head for itself
        with self._thread_mark.held, self._lock:
            for topic, counter in zip(
                _TOPICS, (head.changes, head.work, head.releases), strict=True
            ):
                known = self._counters[topic]
                if counter > known or (exact and counter != known):
                    self._wake(topic)
                    # Last, so that the next head makes up for one that Ctrl-C cut short.
                    self._counters[topic] = counter

    def close(self) -> None:
        self._closed = True
        # Not through `publish`, which does nothing once the thread has seen this and ended.
        with self._lock:
            for topic in _TOPICS:
                self._wake(topic)
        if (hints := self._hints) is not None:
            hints.interrupt()

    def _wake(self, topic: int) -> None:
        self._marks[topic] += 1
        if self._waiters[topic]:
            for wake in self._waiters[topic].copy():
                wake()
            self._waiters[topic] = set()

    def _wake_all(self) -> None:
        self.publish(Head(0, 0, 0, 0, 0, -2, -2, -2), exact=True)
        self._counters = dict.fromkeys(_TOPICS, -1)

    def _enlist(self, request: Changed, wake: Callable[[], None]) -> bool:
        topic = request.topic
        with self._thread_mark.held, self._lock:
            if self._marks[topic] != request.seen or request.timeout == 0 or self._closed:
                return False
            self._waiters[topic].add(wake)
            self._last_wanted[topic] = time.monotonic()
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(
                    target=self._run, name="swarmboard-pulse", daemon=True
                )
                self._thread.start()
            elif not self._followed & topic and self._hints is not None:
                self._hints.interrupt()
        return True

    def _wanted_topics(self) -> int:
        """Those with a waiter lately. With none, the thread is done."""
        with self._lock:
            now = time.monotonic()
            for topic in _TOPICS:
                if self._waiters[topic]:
                    self._last_wanted[topic] = now
            wanted = sum(topic for topic in _TOPICS if now - self._last_wanted[topic] < _LINGER)
            self._followed = 0 if self._closed else wanted
            if not self._followed:
                self._thread = self._hints = None
            return self._followed

    def _run(self) -> None:
        hints = head = None
        try:
            while topics := self._wanted_topics():
                try:
                    hints = self._hints = hints or self._open_hints()
                    head = head or self._look()
                    until_alarm = max(0.001, (head.alarm - head.now) / 1e6)
                    # WORK also tells when the alarm has moved.
                    head = hints.wait(topics | Topic.WORK, min(_SLOW_POLL, until_alarm))
                    if head is not None:
                        self.publish(head)
                        head = head if head.alarm > head.now else None
                except (Error, OSError) as error:
                    # The waiters look for themselves, and meet the error if it lasts.
                    logger.debug("The board cannot be followed: %s", error)
                    head = None
                    time.sleep(0.2)
                    self._wake_all()
        finally:
            if hints is not None:
                hints.close()

    def _look(self) -> Head:
        head = self._read_head()
        self.publish(head, exact=True)
        if head.alarm <= head.now:
            self._settle()
            head = self._read_head()
        return head
