"""Neither connections nor threads survive `fork()`. Their owners hear of it here."""

import os
import threading
import weakref
from contextlib import suppress

_MOST_INTERRUPTIONS = 1000


class ForkAware:
    def __init__(self) -> None:
        with _lock:
            _aware.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        pass


_aware: "weakref.WeakSet[ForkAware]" = weakref.WeakSet()
_forking: list[ForkAware] = []
_lock = threading.Lock()


def _before() -> None:
    _lock.acquire()
    _forking.extend(_aware)
    for owner in _forking:
        _prepare(owner)


def _prepare(owner: ForkAware) -> None:
    """This may wait for a commit. Python drops what a signal's handler raises, and forks anyway."""
    for _ in range(_MOST_INTERRUPTIONS):
        with suppress(BaseException):
            return owner.before_fork()
    return owner.before_fork()


def _after(*, in_child: bool) -> None:
    owners = list(_forking)
    _forking.clear()
    _lock.release()
    for owner in owners:
        if in_child:
            owner.after_fork_in_child()
        else:
            owner.after_fork_in_parent()


if hasattr(os, "register_at_fork"):
    # The handlers of signals that came during the fork run in the first hook, and may cut it short.
    os.register_at_fork(after_in_parent=lambda: None)
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
