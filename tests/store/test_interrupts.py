"""Ctrl-C at every point of a call leaves the board usable, for this process and for others."""

import itertools
import sys
from contextlib import suppress

import pytest

import swarmboard
from swarmboard.engine import key_queues
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def interrupted(point, call, *arguments):
    """Raise at the nth place where Python runs signal handlers: after a call, or on entering one.

    Returns None if the call has fewer. Otherwise returns the exception, which keeps the call's
    frames alive as an interactive session does.
    """
    left = point

    def count(frame, event, argument):
        nonlocal left
        # Newer Pythons report a built-in `__enter__` as a call, but run no handler after it.
        if event == "c_return" and argument.__name__ == "__enter__":
            return
        if event in ("call", "c_return") and (left := left - 1) == 0:
            raise KeyboardInterrupt

    try:
        try:
            sys.setprofile(count)
            call(*arguments)
        finally:
            sys.setprofile(None)
    except KeyboardInterrupt as interrupt:
        return interrupt
    return None if left > 0 else "ignored in a finalizer"


def put(board, key):
    board.put(key, 1, version=0)


def lose_a_race(board, key):
    with suppress(swarmboard.Conflict):
        board.put("taken", 1, version=0)


def update(board, key):
    board.update("count", lambda count: count + 1, default=0)


def hold_a_lock(board, key):
    board.lock(f"locked/{key}", wait=0).release()


def wait_for_a_change(board, key):
    next(board.watch("quiet", timeout=0.001), None)


def check_every_point(url, call, stride):
    with swarmboard.connect(url) as board, swarmboard.connect(url, timeout=PATIENCE) as other:
        board.put("taken", 1, version=0)
        call(board, "warm")

        def go_on(key):
            other.put(f"other/{key}", 1, version=0)
            board.update("count", lambda count: count + 1, default=0)
            for lock in board.locks():  # one that was won just before would last out its lease
                board.break_lock(lock.path)

        for point in itertools.count(1, stride):
            interrupt = interrupted(point, call, board, str(point))
            if interrupt is None:
                break
            in_thread(go_on, point).result(PATIENCE)
        assert point > 50
        revisions = {event.revision for event in other.log()}
        assert revisions == set(range(1, len(revisions) + 1))


@pytest.fixture(autouse=True)
def _short_stall(monkeypatch):
    monkeypatch.setattr(key_queues, "STUCK_SECONDS", 0.01)


# Longer calls repeat what `put` does, so they are sampled.
@pytest.mark.parametrize(
    ("call", "stride"),
    [(put, 1), (lose_a_race, 2), (update, 3), (hold_a_lock, 5), (wait_for_a_change, 2)],
)
def test_on_sqlite(sqlite_url, call, stride):
    check_every_point(sqlite_url, call, stride)


def test_on_postgres(postgres_url):
    check_every_point(postgres_url, put, stride=11)
