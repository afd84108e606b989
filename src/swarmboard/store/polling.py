"""Hints from asking again and again, for where a database cannot send any."""

import time
from collections.abc import Callable

from swarmboard.model.batch import Head

# Poll 200 times over the time that the board has been quiet, within the limits given.
_POLLS_PER_QUIET_SPELL = 200
# On a board that changes all the time, polls would only take time from the work.
_BUSY_SECONDS = 0.002


class Poller:
    def __init__(self, probe: Callable[[], Head | None], *, fastest: float, slowest: float) -> None:
        """`probe` gives the board's head, or None if that has surely not changed."""
        self._probe = probe
        self._fastest, self._slowest = fastest, slowest
        self._changes: int | None = None
        self._quiet_since = time.monotonic()
        self._interrupted = False

    def wait(self, topics: int, timeout: float) -> Head | None:
        deadline = time.monotonic() + timeout
        while not self._interrupted and (now := time.monotonic()) < deadline:
            quiet = now - self._quiet_since
            pause = max(self._fastest, quiet / _POLLS_PER_QUIET_SPELL, (_BUSY_SECONDS - quiet) / 2)
            time.sleep(min(pause, self._slowest, deadline - now))
            # Lease renewals and other boards change the database too, and end no quiet spell.
            if (head := self._probe()) is not None and head.changes != self._changes:
                is_news = self._changes is not None and head.changes > self._changes
                self._changes, self._quiet_since = head.changes, time.monotonic()
                return head if is_news else None
        self._interrupted = False
        return None

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        pass
