"""How long a call may still wait."""

import time

from swarmboard.model.checks import Duration, check_optional_seconds


class Deadline:
    def __init__(self, timeout: Duration | None, what: str = "timeout") -> None:
        seconds = check_optional_seconds(timeout, what)
        self._end = None if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.left == 0

    def at_most(self, seconds: float) -> float:
        left = self.left
        return seconds if left is None else min(seconds, left)
