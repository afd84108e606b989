"""Wakes a thread."""

from contextlib import suppress
from queue import Empty, SimpleQueue


class Bell:
    """For one listener. Ctrl-C can leave a `threading.Event` locked for ever, and not this."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    def wait(self, timeout: float | None = None) -> None:
        """Return once the bell has rung since the last wait, or after the timeout."""
        with suppress(Empty):
            self._rings.get(timeout=timeout)
