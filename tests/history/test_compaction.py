import random
from itertools import islice

import pytest

import swarmboard
from swarmboard.engine.history.compactor import Compactor
from tests.support.servers import engine_of
from tests.support.threads import race_threads

NAMES = ["a", "a/b", "c"]


def state(board, at=None):
    streams = {name: board.read(name, at=at) for name in NAMES}
    return list(board.scan(at=at)), streams


def scribble(board, rng):
    """One commit of a few random writes, to entries and streams that share their names."""
    with board.transaction() as tx:
        tx.put(rng.choice(NAMES), rng.random())
        for name in rng.choices(NAMES, k=rng.randrange(5)):
            match rng.randrange(3):
                case 0:
                    tx.delete(name)
                case 1:
                    tx.append(name, [rng.random() for _ in range(rng.randint(1, 6))])
                case 2:
                    tx.truncate(name, rng.randint(0, len(tx.read(name))))


def test_compactions_that_stop_anywhere_change_nothing_above_the_floor(
    board, stored, small_batches
):
    rng = random.Random(3)
    engine, states, floor = engine_of(board), {}, 0
    for _ in range(8):
        for _ in range(6):
            scribble(board, rng)
            states[board.revision()] = state(board)
        floor = rng.randint(max(floor, 1), board.revision())
        log = board.log(after=floor - 1)
        list(islice(Compactor(engine.store, engine.board).steps(floor), rng.randint(1, 25)))
        assert board.log() == log
        for at in {floor, rng.randint(floor, board.revision())} & states.keys():
            assert state(board, at) == states[at]
        with board.fork(f"fork {len(states)}", at=floor) as fork:
            assert state(fork) == state(board, floor)

    entries, streams = state(board)
    board.compact(board.put("last", 0, version=0).version)
    board.delete("last", version=board.revision())
    assert state(board) == (entries, streams)
    kept = stored("type", "log", f"board = {engine.board} AND key <> 'last'")
    assert len(kept) == len(entries) + sum(map(len, streams.values()))


def test_compact_keeps_the_revision_named_and_refuses_what_is_older(board):
    for version in range(4):
        board.put("key", version, version=version)
    watch = board.watch(after=1, timeout=0)

    assert board.compact(3) == swarmboard.Compaction(floor=3, events=1, tasks=0)

    assert board.revision() == 4
    assert [event.revision for event in board.log(after=2)] == [3, 4]
    assert board.get("key", at=3).value == 2
    for older in (lambda: board.get("key", at=2), lambda: board.log(after=1), lambda: next(watch)):
        with pytest.raises(swarmboard.Compacted):
            older()
    assert board.compact(1).floor == 3
    with pytest.raises(swarmboard.Invalid, match="not yet at 5"):
        board.compact(5)


def test_a_transaction_cannot_miss_a_delete_whose_tombstone_was_compacted(board, stored):
    board.put("docs/a", 1, version=0)
    tx = board.transaction()
    tx.put("count", len(tx.scan("docs")))
    board.delete("docs/a", version=1)
    board.compact(board.put("other", 1, version=0).version)
    assert stored("key", "records", "space = 'entry'") == [("other",)]
    with pytest.raises(swarmboard.Conflict):
        tx.commit()


def test_finished_tasks_go_with_all_that_they_stored_and_their_ids_are_free(board, stored):
    board.post("work", id="first")
    board.post("work", id="second", depends_on=["first"])
    while step := board.claim("work"):
        step.note("thinking")
        step.once("call", lambda: 1)
        step.complete()

    assert board.compact(board.put("key", 1, version=0).version).tasks == 2

    assert stored("space", "records", "space <> 'receipt'") == [("entry",), ("setting",)]
    assert stored("type", "log") == [("put",)]
    assert board.post("other", id="first").status == "PENDING"
    assert board.attempts("first") == []


def test_tasks_that_may_still_be_needed_stay_with_their_attempts(board):
    board.post("work", id="base")
    board.claim(id="base").complete("result")
    board.post("work", id="broken", depends_on=["base"])
    board.claim(id="broken").fail("boom", retry=False)
    board.post("work", id="open", depends_on=["broken"], allow_failed=True)
    board.claim(id="open").release()

    assert board.compact(board.revision()).tasks == 0
    assert [attempt.error for attempt in board.attempts("broken")] == ["boom"]
    assert [attempt.outcome for attempt in board.attempts("open")] == ["released"]

    board.claim(id="open").complete()
    assert board.compact(board.revision()).tasks == 2
    assert [task.id for task in board.tasks()] == ["open"]


def test_cancelling_descendants_still_reaches_past_a_task_that_finished_long_ago(board):
    board.post("work", id="root")
    root = board.claim(id="root")
    root.board.post_many("work", [1, 2], ids=["child", "leaf"])
    board.claim(id="leaf").complete()
    with board.claim(id="child") as child:
        child.post("work", id="grandchild")

    assert board.compact(board.put("key", 1, version=0).version).tasks == 1

    board.cancel("root", descendants=True)
    assert board.task("grandchild").status == "CANCELLED"


def test_two_compactions_beside_a_writer_lose_nothing(board, small_batches):
    def work(index):
        for turn in range(15):
            if index:
                board.compact(board.revision())
            else:
                board.put("count", turn, version=getattr(board.get("count"), "version", 0))
                length = board.append("chat", [turn, "dropped", "dropped"])
                board.truncate("chat", length - 2, length=length)

    race_threads(3, work)
    assert board.get("count", at=board.revision()).value == 14
    assert [item.value for item in board.read("chat")] == list(range(15))
