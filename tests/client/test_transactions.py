"""Transactions are serializable, and hold nothing while user code runs."""

import random

import pytest

import swarmboard
from swarmboard import Conflict
from tests.support.threads import race_threads


@pytest.fixture(params=["same connection", "another connection"])
def rival(request, url, board):
    """Another agent. One connection knows its own writes, while another must find them out."""
    if request.param == "same connection":
        yield board.as_agent("rival")
    else:
        with swarmboard.connect(url, agent="rival") as rival:
            yield rival


def overwrite(board, key, value="changed"):
    return board.update(key, lambda _: value)


def remove(board, key):
    board.delete(key, version=board.get(key).version)


def test_writes_and_posts_are_one_commit(board):
    board.put("old", 1, version=0)
    with board.transaction(reason="split the API") as tx:
        tx.put("code/api", {"routes": 2})
        tx.delete("old")
        task_id = tx.post("review", {"key": "code/api"})
        assert (board.document(), board.tasks()) == ({"old": 1}, [])
    assert board.document() == {"code/api": {"routes": 2}}
    assert board.task(task_id).context == {"key": "code/api"}
    events = board.log(after=1)
    assert sorted(event.type for event in events) == ["delete", "put", "task.posted"]
    assert {(event.revision, event.reason) for event in events} == {(2, "split the API")}


def test_reads_see_the_transactions_own_writes(board):
    for key in ("p/a", "p/b", "p/d"):
        board.put(key, "old", version=0)
    with board.transaction() as tx:
        tx.delete("p/a")
        tx.put("p/b", "first")
        tx.put("p/b", "new")
        tx.put("p/c", "new")
        tx.put("pq", "outside")
        assert (tx.get("p/a"), tx.get("p/b").value, tx.peek("p/c").value) == (None, "new", "new")
        assert [entry and entry.value for entry in tx.get_many(["p/a", "p/d"])] == [None, "old"]
        assert list(tx.document("p").items()) == [("p/b", "new"), ("p/c", "new"), ("p/d", "old")]
        assert [entry.key for entry in tx.scan("p", limit=3)] == ["p/b", "p/c", "p/d"]
        assert [entry.key for entry in tx.scan("p", after="p/d", limit=1, reverse=True)] == ["p/c"]
    assert board.document("p") == {"p/b": "new", "p/c": "new", "p/d": "old"}


def test_a_value_is_captured_when_it_is_put(board):
    with board.transaction() as tx:
        value = ["kept"]
        tx.put("key", value)
        value.append("too late")
        tx.get("key").value.append("only a copy")
    assert board.get("key").value == ["kept"]


def test_reads_see_one_snapshot(board, rival):
    for key in "abc":
        board.put(key, "old", version=0)
    tx = board.transaction()
    assert tx.get("a").value == "old"
    with rival.transaction() as change:
        change.put("a", "new")
        change.put("b", "new")
        change.delete("c")
        change.put("d", "new")
    assert (tx.get("b").value, tx.get("c").value, tx.get("d")) == ("old", "old", None)
    assert tx.document() == dict.fromkeys("abc", "old")


def test_a_change_to_anything_it_rests_on_refuses_the_commit(board, rival):
    cases = {
        "read": (lambda tx, path: tx.get(f"{path}/old"), overwrite, "old"),
        "read-deleted": (lambda tx, path: tx.get(f"{path}/old"), remove, "old"),
        "absent": (lambda tx, path: tx.get(f"{path}/new"), overwrite, "new"),
        "many": (lambda tx, path: tx.get_many([path, f"{path}/old"]), overwrite, "old"),
        "phantom": (lambda tx, path: tx.scan(path), overwrite, "new"),
        "scanned-deleted": (lambda tx, path: tx.scan(path), remove, "old"),
        "document": (lambda tx, path: tx.document(path), overwrite, "old"),
        "written": (lambda tx, path: tx.put(f"{path}/old", "mine"), overwrite, "old"),
        "deleted": (lambda tx, path: tx.delete(f"{path}/old"), overwrite, "old"),
    }
    for path, (depend, change, name) in cases.items():
        board.put(f"{path}/old", "old", version=0)
        tx = board.transaction()
        tx.peek("start")
        depend(tx, path)
        tx.put("outcome", path)
        tx.post("follow-up")
        change(rival, f"{path}/{name}")
        revision = board.revision()
        with pytest.raises(Conflict) as refusal:
            tx.commit()
        assert (refusal.value.key, refusal.value.agent) == (f"{path}/{name}", "rival")
        assert board.revision() == revision
    assert (board.get("outcome"), board.tasks()) == (None, [])


def test_other_changes_do_not_refuse_the_commit(board, rival):
    with board.transaction() as tx:
        tx.scan("user/1")
        tx.get("plan")
        tx.peek("progress")
        for key in ("user/10", "user/1.x", "user", "plan/detail", "progress"):
            overwrite(rival, key)
        tx.put("outcome", "done")
    assert board.get("outcome").version == 6


def test_write_skew_is_refused(board, rival):
    board.put("on-call/a", True, version=0)
    board.put("on-call/b", True, version=0)
    mine, theirs = board.transaction(), rival.transaction()
    for tx, leaver in ((mine, "on-call/a"), (theirs, "on-call/b")):
        assert all(tx.document("on-call").values())
        tx.put(leaver, False)
    theirs.commit()
    with pytest.raises(Conflict):
        mine.commit()
    assert board.document() == {"on-call/a": True, "on-call/b": False}


def test_an_exception_a_rollback_or_only_reads_take_no_revision(board):
    with pytest.raises(KeyError), board.transaction() as tx:
        tx.put("key", 1)
        raise KeyError
    with board.transaction() as tx:
        tx.post("scan")
        tx.rollback()
    with board.transaction() as tx:
        tx.get("key")
    assert board.revision() == 0


def test_a_finished_transaction_refuses_more_writes(board):
    for finish in ("commit", "rollback"):
        tx = board.transaction()
        tx.put(finish, 1)
        getattr(tx, finish)()
        with pytest.raises(swarmboard.Invalid):
            tx.put("late", 1)
    assert board.document() == {"commit": 1}


def test_a_transaction_can_start_from_an_earlier_snapshot(board):
    board.put("plan", "first", version=0)
    revision = board.document().revision
    board.put("plan", "second", version=1)
    with pytest.raises(Conflict) as refusal, board.transaction(at=revision) as tx:
        assert tx.get("plan").value == "first"
        tx.put("code", "for the first plan")
    assert (refusal.value.expected, refusal.value.found) == (1, 2)
    with board.transaction(at=revision) as tx:
        tx.put("notes", "rest on nothing")
    assert list(board.document()) == ["notes", "plan"]


def test_transact_runs_again_and_returns_the_result(board, rival):
    board.put("price", 1, version=0)

    def double(tx):
        price = tx.get("price").value
        if price == 1:
            rival.put("price", 5, version=1)
        tx.put("total", price * 2)
        tx.post("invoice", {"price": price})
        return price

    assert board.transact(double) == 5
    assert board.get("total").value == 10
    assert [task.context for task in board.tasks()] == [{"price": 5}]


def test_transact_does_not_repeat_a_post_that_can_never_succeed(board):
    board.post("scan", {"file": "a.py"}, id="1")
    with pytest.raises(Conflict):
        board.transact(lambda tx: tx.post("scan", {"file": "b.py"}, id="1"))


def test_open_transactions_block_nobody(board):
    transactions = [board.transaction() for _ in range(50)]
    for index, tx in enumerate(transactions):
        tx.get(f"key/{index}")
        tx.put(f"key/{index}", index)
    board.put("meanwhile", 1, version=0)
    for tx in transactions:
        tx.commit()
    assert board.revision() == 51


def test_concurrent_transfers_never_show_a_wrong_total(board, rival):
    accounts = [f"account/{name}" for name in "abcd"]
    for key in accounts:
        board.put(key, 100, version=0)

    def transfer(tx, source, target):
        tx.put(source, tx.get(source).value - 7)
        tx.put(target, tx.get(target).value + 7)

    def work(index):
        choices, agent = random.Random(index), (board, rival)[index % 2]
        for _ in range(10):
            pair = choices.sample(accounts, 2)
            agent.transact(lambda tx, pair=pair: transfer(tx, *pair))
            assert sum(entry.value for entry in agent.get_many(accounts)) == 400
            assert sum(agent.document("account").values()) == 400

    race_threads(4, work)
    assert board.revision() == 4 + 40


def test_transact_loses_no_update_to_a_key_that_it_read_outside_the_transaction(board):
    board.put("count", 0, version=0)
    interruptions = [lambda: board.update("count", lambda count: count + 10)]

    def add_one(tx):
        count = board.get("count").value
        if interruptions:
            interruptions.pop()()
        tx.put("count", count + 1)

    board.transact(add_one)
    assert board.get("count").value == 11


async def test_a_transaction_that_was_never_entered_refuses_a_future_snapshot(aboard):
    tx = aboard.transaction(at=99)
    tx.put("key", 1)
    with pytest.raises(swarmboard.Invalid, match="not yet at 99"):
        await tx.commit()


def test_many_patches_of_one_key_apply_in_order(board):
    with board.transaction() as tx:
        tx.put("report", {"order": []})
        for number in range(300):
            tx.merge("report", {"last": number, str(number): True})
        for number in range(300):
            tx.patch("report", [{"op": "add", "path": "/order/-", "value": number}])
    report = board.get("report").value
    assert (report["last"], report["order"], len(report)) == (299, [*range(300)], 302)
