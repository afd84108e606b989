"""Run a signal's handler at a chosen point of a call."""

import sys


def raising(kind):
    def handler():
        raise kind

    return handler


def interrupted(point, handler, call, *arguments):
    """Run it at the nth place where Python does: after a call, or on entering one.

    Returns None if the call has fewer. Otherwise returns what the call raised, which keeps its
    frames alive as an interactive session does, or else "returned".
    """
    left = point

    def count(frame, event, argument):
        nonlocal left
        # Newer Pythons report a built-in `__enter__` as a call, but run no handler after it.
        if event == "c_return" and argument.__name__ == "__enter__":
            return
        if event in ("call", "c_return") and (left := left - 1) == 0:
            handler()

    try:
        try:
            sys.setprofile(count)
            call(*arguments)
        finally:
            sys.setprofile(None)
    except BaseException as error:
        if left > 0:
            raise
        return error
    return None if left > 0 else "returned"
