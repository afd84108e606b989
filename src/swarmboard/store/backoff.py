"""The pauses between attempts to reach a database or a server."""

import random
import time

_jitter = random.SystemRandom()


def back_off(last_pause: float, left: float, first: float = 0.005, longest: float = 0.5) -> float:
    """Sleep up to twice the last pause (0 at first), within the time left. Gives this pause."""
    pause = min(2 * last_pause or first, longest)
    time.sleep(min(left, pause * _jitter.uniform(0.5, 1)))
    return pause
