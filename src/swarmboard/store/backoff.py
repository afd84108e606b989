"""The pauses between attempts to reach a database or a server."""

import random
import time

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5
_jitter = random.SystemRandom()


def back_off(last_pause: float, left: float) -> float:
    """Sleep up to twice the last pause (0 at first), within the time left. Gives this pause."""
    pause = min(2 * last_pause or _FIRST_PAUSE, _LONGEST_PAUSE)
    time.sleep(min(left, pause * _jitter.uniform(0.5, 1)))
    return pause
