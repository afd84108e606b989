"""An expiry is a delete like any other, and needs no clean-up job."""

from datetime import timedelta

import pytest

import swarmboard
from swarmboard import Conflict, Invalid
from swarmboard.testing import Clock
from tests.support.servers import engine_of
from tests.support.waiting import PATIENCE


@pytest.fixture
def clock(board):
    return Clock(board)


def pass_unnoticed(board, seconds):
    """Unlike `Clock.advance`, this leaves it to the next call to notice what has expired."""
    sql = "UPDATE swarmboard.boards SET manual_clock = 1, time = time + $2 WHERE id = $1"
    engine_of(board).store.run(engine_of(board).board, [(sql, [seconds * 1_000_000])])


MEETINGS = {
    "get": lambda board: board.get("cache/a") is None,
    "get_many": lambda board: board.get_many(["cache/a", "b"]) == [None, None],
    "scan": lambda board: board.scan("cache", limit=1) == [],
    "document": lambda board: board.document().revision == 2,
    "log": lambda board: len(board.log(path="cache")) == 2,
    "watch": lambda board: next(board.watch("cache", after=1, timeout=0)).type == "delete",
    "put": lambda board: board.put("cache/a", 2, version=0).version == 3,
    "update": lambda board: board.update("cache/a", lambda n: n + 1, default=10).value == 11,
    "transaction": lambda board: board.transaction().get("cache/a") is None,
    "transact": lambda board: board.transact(lambda tx: tx.get("cache/a")) is None,
    "schema": lambda board: board.set_schema("cache", {"type": "string"}) is None,
}


def test_whatever_meets_an_expired_entry_commits_its_delete_first(url):
    for name, meet in MEETINGS.items():
        with swarmboard.connect(url, board=name) as board:
            board.put("cache/a", 1, version=0, ttl=60)
            pass_unnoticed(board, 60)
            assert meet(board), name
            event = board.log(after=1)[0]
            assert (event.type, event.key, event.reason) == ("delete", "cache/a", "expired"), name


def test_an_entry_lasts_exactly_its_ttl_and_stays_in_history(board, clock):
    entry = board.put("cache", 1, version=0, ttl=timedelta(minutes=1))
    clock.advance(59.999)
    assert board.get("cache") == entry
    clock.advance(0.001)
    assert (board.get("cache"), board.get("cache", at=1)) == (None, entry)
    with pytest.raises(Conflict):
        board.put("cache", 2, version=entry.version)


def test_put_replaces_a_ttl_and_other_changes_keep_it(board, clock):
    with board.transaction() as tx:
        for key in ("put", "longer", "recreated", "update", "merge", "patch", "tx", "tx put"):
            tx.put(key, {}, ttl=10)
        tx.put("spend", 0, ttl=10)
        tx.put("put then merge", {}, ttl=10)
        tx.merge("put then merge", {"a": 1})
    clock.advance(5)
    board.put("put", 1, version=1)
    board.put("longer", 1, version=1, ttl=10)
    board.update("update", lambda value: 1)
    board.merge("merge", {"a": 1}, version=1)
    board.patch("patch", [], version=1)
    board.spend("spend", 1)
    with board.transaction() as tx:
        tx.merge("tx", {"a": 1})
        tx.put("tx put", 1)
        tx.delete("recreated")
        tx.merge("recreated", {"a": 1})
    clock.advance(5)
    assert list(board.document()) == ["longer", "put", "recreated", "tx put"]
    clock.advance(5)
    assert list(board.document()) == ["put", "recreated", "tx put"]


def test_a_deleted_entry_passes_no_ttl_on(board, clock):
    board.put("cache", {}, version=0, ttl=10)
    board.delete("cache", version=1)
    board.merge("cache", {}, version=0)
    clock.advance(10)
    assert (board.get("cache").version, board.revision()) == (3, 3)


def test_a_transaction_that_read_an_entry_conflicts_once_it_has_expired(board):
    board.put("grant", 1, version=0, ttl=60)
    with pytest.raises(Conflict), board.transaction() as tx:
        tx.put("used", tx.get("grant").value)
        pass_unnoticed(board, 60)


def test_a_step_writes_with_a_ttl_that_starts_at_its_commit(board, clock):
    board.post("fetch")
    with board.claim(lease=600) as step:
        step.put("cache", 1, ttl=10)
        clock.advance(60)
    clock.advance(9)
    assert board.get("cache") is not None
    clock.advance(1)
    assert board.get("cache") is None


def test_an_expiry_fires_subscriptions_and_is_not_held_up_by_a_lock(board, clock):
    board.put("cache", 1, version=0, ttl=10)
    board.subscribe("cache", "refill")
    board.claim("refill").complete()
    with board.lock("cache", lease=600):
        clock.advance(10)
        assert board.get("cache") is None
    assert board.claim("refill").key == "cache"


def test_more_entries_expire_than_one_commit_sweeps(board):
    board.transact(lambda tx: [tx.put(f"cache/{n}", n, ttl=60) for n in range(2100)])
    pass_unnoticed(board, 60)
    assert board.scan(limit=1) == []
    assert len(board.log(type="delete")) == 2100


def test_a_lone_watcher_sees_the_expiry(board):
    events = board.watch("cache", timeout=PATIENCE)
    board.put("cache", 1, version=0, ttl=0.05)
    assert [next(events).type, next(events).type] == ["put", "delete"]


async def test_an_async_read_commits_the_expiry(aboard):
    await aboard.put("cache", 1, version=0, ttl=60)
    pass_unnoticed(aboard, 60)
    assert await aboard.get("cache") is None
    assert await aboard.revision() == 2


@pytest.mark.parametrize("ttl", [0, -1, float("nan"), float("inf"), True, "60"])
def test_a_bad_ttl_is_refused(ttl):
    with swarmboard.connect(":memory:") as board, pytest.raises(Invalid, match="ttl"):
        board.put("cache", 1, version=0, ttl=ttl)
