"""A board's time, under a test's control."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Self

from swarmboard.client.handle import Handle
from swarmboard.engine.clock import Now, SetClock, Waits
from swarmboard.engine.queries.tasks import NextKind
from swarmboard.engine.writer import call_on_loop
from swarmboard.model.checks import Duration, check_seconds
from swarmboard.model.errors import Invalid, NotFound
from swarmboard.model.results import as_datetime

_MICROSECONDS = 1_000_000
# A handler that blocks its event loop cannot be timed out until it yields.
_LONGEST_WAIT_FOR_A_LOOP = 5.0


class Clock:
    """Stops a board's time until `close`. Delays, backoffs, ttls, leases and timeouts follow it.

    It takes a `Board` or an `AsyncBoard`, and its methods are not awaited.
    """

    def __init__(self, board: Handle) -> None:
        self._backend = backend = board._backend
        self._timers: set[_Timer] = set()
        self._replaced = backend.call_later, backend.skip_wait
        self._time = backend.call(SetClock())
        backend.call_later, backend.skip_wait = self._call_later, self._skip_wait

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def now(self) -> datetime:
        return as_datetime(self._backend.call(Now()))

    def advance(self, seconds: Duration, *, renew: bool = True) -> None:
        """Let time pass. On return, what has run out is committed and late handlers are cut off.

        The steps and locks that this connection holds keep their leases, as a live holder's do.
        Without `renew` they do not, as if their process had frozen.
        """
        jump = round(check_seconds(seconds, "time to advance") * _MICROSECONDS)
        self._move(self._backend.call(Now()), jump, renew=renew)

    def close(self) -> None:
        """Let the board's time run again, from when the real time catches up with it."""
        self._backend.call_later, self._backend.skip_wait = self._replaced
        with suppress(Invalid, NotFound):  # the board was closed or dropped first
            self._backend.call(SetClock(frozen=False))

    def _move(self, now: int, jump: int, *, renew: bool) -> None:
        keeper = self._backend.keeper
        if renew:
            keeper.renew_all(jump / _MICROSECONDS)
        self._time = self._backend.call(SetClock(now + jump))
        if not renew:
            keeper.renew_all()  # tells the holders of what they have lost
        for timer in sorted(self._timers.copy(), key=lambda timer: timer.due):
            if timer.due <= self._time:
                timer.ring()

    def _call_later(self, seconds: float, callback: Callable[[], None]) -> "_Timer":
        return _Timer(self._timers, self._time + round(seconds * _MICROSECONDS), callback)

    def _skip_wait(self, kinds: list[str]) -> None:
        """Jump to the next retry or abandoned lease of these kinds, if nothing else can happen."""
        backend = self._backend
        waits = backend.call(Waits(kinds))
        held = {lease.name for lease in backend.keeper._alive()}
        if waits and held.isdisjoint(waits) and backend.call(NextKind(kinds)) is None:
            now = backend.call(Now())
            self._move(now, max(0, min(waits.values()) - now), renew=True)


class _Timer:
    def __init__(self, pending: set["_Timer"], due: int, callback: Callable[[], None]) -> None:
        self.due = due
        self._pending, self._callback = pending, callback
        self._loop = asyncio.get_running_loop()
        self._over = threading.Event()
        pending.add(self)

    def cancel(self) -> None:
        self._pending.discard(self)
        self._over.set()

    def ring(self) -> None:
        """Run the callback on its loop, and wait for that."""
        if asyncio._get_running_loop() is self._loop:
            self._run()
        elif self._loop.is_closed():
            self.cancel()
        else:
            call_on_loop(self._loop, self._run)
            self._over.wait(_LONGEST_WAIT_FOR_A_LOOP)

    def _run(self) -> None:
        if not self._over.is_set():
            self._callback()
            self.cancel()
