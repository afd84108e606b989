"""Ctrl-C at every point of a call leaves the board usable, for this process and for others."""

import itertools
from contextlib import suppress

import pytest

import swarmboard
from swarmboard.engine import key_queues
from tests.support.signals import interrupted, raising
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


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
            interrupt = interrupted(point, raising(KeyboardInterrupt), call, board, str(point))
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
