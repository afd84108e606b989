"""A signal's handler or a finalizer runs on top of the call that it interrupts.

If it uses a board, it must not wait for a lock which that call holds. So a thread takes such locks
as `with this_thread.mark, lock`, and whatever may wait asks first whether it is marked already.
"""

import threading
from collections.abc import Callable


class _ThisThread(threading.local):
    def __init__(self) -> None:
        # A lock, as Ctrl-C cannot come between its `with` and its count.
        self.mark = threading.RLock()
        self.is_marked: Callable[[], bool] = self.mark._is_owned  # type: ignore[attr-defined]


this_thread = _ThisThread()


def reentered() -> RuntimeError:
    """Not an `Error`, which the interrupted call could take for its own and try again."""
    return RuntimeError(
        "This call would wait for ever for another call to a board, which it has interrupted on "
        "the same thread. In a signal handler, set a flag or start a thread that makes the call."
    )
