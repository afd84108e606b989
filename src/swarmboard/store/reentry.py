"""A signal's handler, a finalizer or a log's handler runs on top of the call that it interrupts.

If it uses the same board, it must not wait for a lock which that call holds. So a thread takes such
locks as `with mark.held, lock`, and whatever may wait asks first whether the mark is held already.
"""

import threading
from collections.abc import Callable


class Mark(threading.local):
    """Each thread has its own."""

    def __init__(self) -> None:
        # A lock, as Ctrl-C cannot come between its `with` and its count.
        self.held = threading.RLock()
        self.is_held: Callable[[], bool] = self.held._is_owned  # type: ignore[attr-defined]


def reentered() -> RuntimeError:
    """Not an `Error`, which the interrupted call could take for its own and try again."""
    return RuntimeError(
        "This call has interrupted another to the same board on its own thread, and cannot wait "
        "for it. In a signal handler or a finalizer, set a flag or start a thread for the call."
    )
