"""Locks on paths: enforced, leased, fenced and fair."""

import asyncio
import gc
import itertools
import time
from contextlib import ExitStack

import pytest

import swarmboard
from swarmboard import Invalid, LeaseLost, Locked, NotFound
from swarmboard.rules.command import Caller
from swarmboard.rules.locks import Acquire
from swarmboard.testing import Clock
from tests.support.locks import queue_up, waiters
from tests.support.processes import Child
from tests.support.threads import running
from tests.support.waiting import PATIENCE, await_until, wait_until


def in_transaction(write):
    return lambda board, version: board.transact(write)


WRITES = {
    "put": lambda board, version: board.put("code/api", {"n": 2}, version=version),
    "create": lambda board, version: board.put("code/new/deep", 1, version=0),
    "the path itself": lambda board, version: board.put("code", 1, version=0),
    "merge": lambda board, version: board.merge("code/api", {"n": 2}, version=version),
    "patch": lambda board, version: board.patch("code/api", [], version=version),
    "delete": lambda board, version: board.delete("code/api", version=version),
    "update": lambda board, version: board.update("code/count", lambda n: n + 1, default=0),
    "spend": lambda board, version: board.spend("code/usd", 1),
    "append": lambda board, version: board.append("code/chat", ["more"]),
    "truncate": lambda board, version: board.truncate("code/chat", 0, length=1),
    "schema below": lambda board, version: board.set_schema("code/api", True),
    "schema above": lambda board, version: board.set_schema("", True),
    "purge": lambda board, version: board.purge("code/api"),
    "tx put": in_transaction(lambda tx: (tx.put("free", 1), tx.put("code/api", {}))),
    "tx merge": in_transaction(lambda tx: tx.merge("code/api", {"n": 2})),
    "tx delete": in_transaction(lambda tx: tx.delete("code/api")),
    "tx append": in_transaction(lambda tx: (tx.post("review"), tx.append("code/chat", [1]))),
}


def test_every_kind_of_write_is_refused_to_others_and_open_to_the_holder(url):
    for name, write in WRITES.items():
        with swarmboard.connect(url, board=name, agent="other") as board:
            version = board.put("code/api", {"n": 1}, version=0).version
            board.append("code/chat", ["first"])
            with board.as_agent("coder").lock("code") as held:
                with pytest.raises(Locked, match="'coder' holds 'code'") as refusal:
                    write(board, version)
                assert (refusal.value.path, refusal.value.agent) == ("code", "coder"), name
                assert board.revision() == held.token, name
                write(held, version)
                assert board.revision() == held.token + 1, name


def test_a_lock_binds_a_connection_that_wrote_before_it_was_taken(board, url):
    with swarmboard.connect(url) as other:
        for turn in range(4):
            other.put(f"code/{turn}", 1, version=0)
            with board.lock("code"), pytest.raises(Locked):
                other.put("code/api", 1, version=0)


def test_a_lock_covers_whole_segments_and_never_holds_up_reads(board):
    board.put("user/1/name", "Ada", version=0)
    with board.lock(["user/1/", "a_%"]):
        for key in ("user/10", "user", "user/1.", "User/1", "ab%", "a_x"):
            board.put(key, 1, version=0)
        assert board.get("user/1/name").value == "Ada"
        assert board.transact(lambda tx: tx.document("user/1")) == {"user/1/name": "Ada"}


def test_locks_on_overlapping_paths_exclude_each_other(board):
    with board.lock("a/b") as held:
        for path in ("", "a", "a/b", "a/b/c", ["z", "a/b/c"]):
            with pytest.raises(Locked):
                board.lock(path, wait=0)
        assert [(lock.path, lock.token) for lock in board.locks()] == [("a/b", held.token)]
        board.lock("a/bc", wait=0).release()
    assert board.locks() == []


def test_several_paths_share_one_token_and_one_commit(board):
    with board.lock(["b", "a", "b"], lease=60, reason="refactor") as held:
        first, second = board.locks()
        held.put("a/1", 1, version=0)
    assert (first.path, second.path, first.token, second.token) == ("a", "b", 1, 1)
    assert (first.agent, (first.expires - first.since).total_seconds()) == ("tester", 60)
    assert [(e.revision, e.type, e.key, e.reason) for e in board.log() if e.type != "put"] == [
        (1, "lock.acquired", "a", "refactor"),
        (1, "lock.acquired", "b", "refactor"),
        (3, "lock.released", "a", None),
        (3, "lock.released", "b", None),
    ]


def test_a_released_lock_writes_nothing_and_frees_no_later_one(board):
    with pytest.raises(ZeroDivisionError), board.lock("code") as first:
        _ = 1 / 0
    with board.lock("code", wait=0) as second:
        first.release()
        with pytest.raises(LeaseLost):
            first.put("elsewhere", 1, version=0)
        assert [lock.token for lock in board.locks()] == [second.token] != [first.token]
        assert second.token > first.token


def test_a_holder_takes_more_locks_through_its_handle(board):
    with board.lock("a") as outer, outer.lock("b") as both:
        both.transact(lambda tx: (tx.put("a/1", 1), tx.put("b/1", 1)))
        with pytest.raises(Invalid, match="already holds"):
            outer.lock("a")


@pytest.mark.parametrize(
    "arguments",
    [{"path": []}, {"path": "a//b"}, {"path": None}, {"lease": 0}, {"wait": -1}, {"lease": "9"}],
)
def test_bad_arguments_are_refused(arguments):
    with swarmboard.connect(":memory:") as board, pytest.raises(Invalid):
        board.lock(**{"path": "a"} | arguments)


# Leases.


def test_a_lease_that_runs_out_is_lost_even_if_nobody_took_over(board):
    clock = Clock(board)
    held = board.lock("code", lease=10)
    held.detach()
    tx = held.transaction()
    tx.put("code/api", 1)
    clock.advance(9)
    held.put("code/early", 1, version=0)
    clock.advance(1)
    for late in (tx.commit, lambda: board.resume_lock(held.token)):
        with pytest.raises(LeaseLost):
            late()
    assert (board.locks(), board.get("code/api")) == ([], None)
    assert board.log(limit=1, reverse=True)[0].type == "lock.expired"


def test_a_lease_renews_while_its_holder_blocks_and_takes_no_revision(board):
    with board.lock("code", lease=1.5) as held:
        first = board.locks()[0].expires
        wait_until(lambda: board.locks()[0].expires > first)
        assert board.revision() == held.token


def test_a_forgotten_lock_runs_out(board):
    board.lock("code", lease=0.1)
    gc.collect()
    board.lock("code", wait=PATIENCE).release()


def test_a_lock_is_resumed_by_its_token(board, url):
    token = board.lock("code").detach()
    with swarmboard.connect(url) as other, other.resume_lock(token) as held:
        held.put("code/api", 1, version=0)
    assert board.locks() == []


def hold_and_write_late(parent, url):
    with swarmboard.connect(url, agent="holder") as board, board.lock("code", lease=600) as held:
        parent.send(held.token)
        parent.receive()
        held.put("code/api", "late", version=0)


def test_a_frozen_holder_loses_the_lock_and_its_late_write_is_refused(board, url):
    clock = Clock(board)
    with Child(hold_and_write_late, url) as holder:
        token = holder.receive()
        holder.freeze(url)
        waiter = queue_up(board, "next", "code")
        clock.advance(601)
        assert waiter.result(PATIENCE) > token
        holder.thaw()
        holder.send()
        with pytest.raises(LeaseLost):
            holder.result()
    assert board.get("code/api") is None


def hold_for_ever(parent, url):
    with swarmboard.connect(url, agent="doomed") as board, board.lock("code", lease=0.3, wait=None):
        parent.send()
        parent.receive()


def test_a_dead_holder_loses_the_lock_with_no_clean_up_job(board, url):
    with Child(hold_for_ever, url) as holder:
        holder.receive()
    with board.lock("code", wait=PATIENCE):
        assert [event.type for event in board.log()][1:] == ["lock.expired", "lock.acquired"]


def test_a_dead_waiter_loses_its_place(board, url):
    with board.lock("code"), Child(hold_for_ever, url):
        wait_until(lambda: waiters(board))
    Clock(board).advance(3)
    board.lock("code", wait=0).release()


def test_an_operator_breaks_a_lock_and_that_is_logged(board):
    with board.lock(["code", "docs"]) as held:
        waiter = queue_up(board, "next", "docs")
        with pytest.raises(NotFound):
            board.break_lock("code/api")
        board.as_agent("operator").break_lock("code", reason="stuck")
        with pytest.raises(LeaseLost):
            held.put("docs/api", 1, version=0)
        waiter.result(PATIENCE)
        wait_until(lambda: held.lost)
    broken = [(e.key, e.agent, e.reason) for e in board.log(type="lock.broken")]
    assert broken == [("code", "operator", "stuck"), ("docs", "operator", "stuck")]


# Waiting.


def test_a_wait_that_ends_names_the_holder_and_leaves_no_trace(board):
    with board.as_agent("coder").lock("code"):
        started = time.monotonic()
        with pytest.raises(Locked, match="'coder' holds"):
            board.lock("code/api", wait=0.05)
        assert time.monotonic() - started >= 0.05
        assert (waiters(board), board.revision()) == (set(), 1)


def test_waiters_are_served_in_order_of_arrival(board):
    with board.lock("code"):
        futures = [queue_up(board, f"agent {n}", "code") for n in range(4)]
    tokens = [future.result(PATIENCE) for future in futures]
    assert tokens == sorted(tokens)


def test_a_waiter_for_a_wide_path_is_not_passed_by_narrow_ones(board):
    with board.lock("code/a"):
        wide = queue_up(board, "wide", "code")
        narrow = queue_up(board, "narrow", "code/b")
    assert wide.result(PATIENCE) < narrow.result(PATIENCE)


def test_a_holder_passes_a_waiter_who_waits_for_it(board):
    with ExitStack() as stack:
        first = board.lock("a")
        stack.callback(first.release)
        waiter = queue_up(board, "both", ["a", "b"])
        board.lock("b", wait=0).release()
    waiter.result(PATIENCE)


def test_holding_another_lock_is_no_way_to_the_front(board):
    Clock(board)
    with board.lock("own"):
        first = board.as_agent("first").lock("code")
        first.detach()
        # One request, as a waiter's next one could land at any time.
        with pytest.raises(Locked):
            board._backend.call(Acquire(Caller("slow"), ["code"], ticket="slow's"))
        first.release()
        with pytest.raises(Locked, match="'slow' has waited for it longer"):
            board.lock("code", wait=0)


def test_locks_released_out_of_order_leave_no_right_to_pass_waiters(board):
    first, second = board.lock("x"), board.lock("y")
    first.release()
    second.release()
    with board.as_agent("holder").lock("a") as held:
        held.detach()
        waiter = queue_up(board, "both", ["a", "b"])
        with pytest.raises(Locked, match="'both' has waited for it longer"):
            board.lock("b", wait=0)
    waiter.result(PATIENCE)


def lock_in_a_loop(parent, url, number):
    with swarmboard.connect(url, agent=f"greedy {number}") as board:
        for turn in itertools.count():
            with board.lock("code", wait=None) as held:
                count = held.get("code/count")
                held.put("code/count", count.value + 1, version=count.version)
            if not turn:
                parent.send()


def test_processes_that_lock_in_a_loop_starve_neither_callers_nor_tasks(board, url):
    swarm = swarmboard.Swarm()

    @swarm.task("edit")
    def editor(step):
        step.put(f"code/{step.task.id}", 1)

    board.put("code/count", 0, version=0)
    with ExitStack() as stack:
        loops = [stack.enter_context(Child(lock_in_a_loop, url, number)) for number in range(3)]
        for loop in loops:
            loop.receive()
        board.lock(["code", "docs"], wait=PATIENCE).release()
        with running(swarm, board):
            for task in (board.post("edit", locks=["code"]), board.post("edit")):
                assert board.wait(task.id, timeout=PATIENCE).attempts == 1
    holders = [e.type for e in board.log(path="code") if e.key == "code"]
    assert set(holders[::2]) == {"lock.acquired"}
    assert "lock.acquired" not in holders[1::2]


# Async.


async def test_coroutines_take_turns_under_a_lock(aboard):
    async def count():
        async with aboard.lock("count", wait=None) as held:
            entry = await held.get("count")
            await asyncio.sleep(0)
            await held.put("count", entry.value + 1, version=entry.version)

    await aboard.put("count", 0, version=0)
    await asyncio.gather(*(count() for _ in range(12)))
    assert ((await aboard.get("count")).value, await aboard.locks()) == (12, [])


async def test_a_cancelled_waiter_leaves_the_line_and_a_cancelled_holder_the_lock(aboard):
    async def hold():
        async with aboard.lock("code", wait=None):
            await asyncio.Event().wait()

    holder = asyncio.create_task(hold())
    await await_until(aboard.locks)
    waiter = asyncio.create_task(hold())
    await await_until(lambda: waiters(aboard))
    for task in (waiter, holder):
        task.cancel()
        await asyncio.wait([task])
    held = await aboard.lock("code", wait=0)
    await held.release()


async def test_transactions_on_one_hot_key_queue_instead_of_racing(aboard):
    runs = 0

    async def count(tx):
        nonlocal runs
        runs += 1
        tx.put("count", (await tx.get("count")).value + 1)
        return await tx.commit()

    await aboard.put("count", 0, version=0)
    revisions = await asyncio.gather(*(aboard.transact(count) for _ in range(40)))
    assert sorted(revisions) == [*range(2, 42)]
    assert (await aboard.get("count")).value == 40
    assert runs < 2.5 * 40


async def test_an_async_step_locks(aboard):
    await aboard.post("edit")
    async with await aboard.claim() as step:
        await step.lock("code")
        step.put("code/api", 1)
        with pytest.raises(Locked):
            await aboard.append("code/chat", [1])
    assert await aboard.locks() == []


def test_breaking_by_token_spares_a_lock_that_has_changed_hands(board):
    with board.lock("code") as first:
        pass
    with board.as_agent("second").lock("code") as second:
        with pytest.raises(NotFound, match="'second' holds 'code' now"):
            board.break_lock("code", token=first.token)
        board.break_lock("code", token=second.token)
        assert board.locks() == []
