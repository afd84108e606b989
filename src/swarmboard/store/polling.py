"""Hints from asking again and again, for where a database cannot send any."""

import time
from collections.abc import Callable

# Poll 200 times over the time that the board has been quiet, within the limits given.
_POLLS_PER_QUIET_SPELL = 200
# On a board that changes all the time, polls would only take time from the work.
_BUSY_SECONDS = 0.002


class Poller:
    def __init__(self, probe: Callable[[], object], *, fastest: float, slowest: float) -> None:
        self._probe = probe
        self._fastest, self._slowest = fastest, slowest
        self._seen: object = None
        self._quiet_since = time.monotonic()
        self._interrupted = False

    def wait(self, topics: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._interrupted and (now := time.monotonic()) < deadline:
            quiet = now - self._quiet_since
            pause = max(self._fastest, quiet / _POLLS_PER_QUIET_SPELL, (_BUSY_SECONDS - quiet) / 2)
            time.sleep(min(pause, self._slowest, deadline - now))
            if (found := self._probe()) != self._seen:
                self._seen, self._quiet_since = found, time.monotonic()
                break
        self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        pass
