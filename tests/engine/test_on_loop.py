"""An event loop makes a small SQLite commit itself, and never one that may keep it waiting."""

import asyncio
import math
import threading
from contextlib import closing

import apsw
import pytest

import swarmboard
from swarmboard.engine import committer
from swarmboard.model.values import NULL
from swarmboard.rules.state import Put
from swarmboard.store.sqlite import store as sqlite_store
from tests.store.test_sqlite_files import freeze_in_a_commit
from tests.support.processes import Child
from tests.support.threads import in_thread, let_the_writer_leave
from tests.support.waiting import PATIENCE, await_until, wait_until


@pytest.fixture
def on_loop(monkeypatch):
    """For each batch that was applied, whether that was on this thread. The disk counts as fast."""
    found, apply, here = [], sqlite_store.apply, threading.current_thread()

    def noting(*arguments):
        applied = apply(*arguments)
        found.append(threading.current_thread() is here)
        return applied

    monkeypatch.setattr(sqlite_store, "apply", noting)
    monkeypatch.setattr(committer, "_QUICK_SECONDS", math.inf)
    return found


@pytest.fixture
async def board(sqlite_url, on_loop, monkeypatch):
    monkeypatch.setattr("swarmboard.engine.writer._IDLE_SECONDS", 0.01)
    async with await swarmboard.connect_async(sqlite_url) as board:
        await board.put("first", 1, version=0)
        assert on_loop.pop() is False, "Nothing is known of the disk yet"
        let_the_writer_leave(board)
        yield board


async def test_callers_that_are_ready_together_share_one_commit_on_the_loop(board, on_loop):
    lengths = await asyncio.gather(*(board.append("stream", [number]) for number in range(20)))
    assert lengths == list(range(1, 21))
    assert on_loop == [True]


async def test_a_lone_writer_still_lets_other_tasks_run_and_join_it(board, on_loop):
    async def write(name, count):
        for _ in range(count):
            await board.append("stream", [name])

    await write("alone", 3)
    other = asyncio.create_task(write("other", 20))
    await write("first", 20)
    await other
    names = [item.value for item in await board.read("stream")]
    assert names.index("other") <= 1 + 8
    assert len(on_loop) < len(names) - 10, "They did not share commits"


async def test_cancelling_the_caller_who_gathers_a_batch_leaves_the_others_theirs(board):
    first, second = (asyncio.create_task(board.append("stream", [n])) for n in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == 1
    assert await board.append("stream", [2]) == 2


async def test_a_slow_disk_is_left_to_the_thread_until_it_is_fast_again(
    board, on_loop, monkeypatch
):
    for seconds in (-1, math.inf):
        monkeypatch.setattr(committer, "_QUICK_SECONDS", seconds)
        for _ in range(3):
            await board.append("stream", [1])
    assert on_loop == [True, True, False, False, True, True]


async def test_large_work_is_left_to_the_thread(board, on_loop):
    root = await board.post("job")
    await board.post_many("next", range(3), depends_on=[root.id])
    on_loop.clear()
    await board.put("large", "x" * 200_000, version=0)
    await board.cancel(root.id)  # loads a range: its dependents
    assert on_loop == [False, False]
    assert len(await board.tasks(status="FAILED")) == 3


async def test_thousands_of_tiny_puts_are_left_to_the_thread(board, on_loop):
    keys = [str(number) for number in range(2000)]
    async with board.transaction() as tx:
        for key in keys:
            tx.put(key, 0)
    version = await board.revision()
    on_loop.clear()
    await board._backend.async_call_many([Put(board._by, key, version, NULL) for key in keys])
    assert (on_loop, await board.revision()) == ([False], version + len(keys))


async def check_loop_runs_until(let_go, board):
    append = asyncio.ensure_future(board.append("stream", ["waited"]))
    await await_until(board._backend._writer._committing.locked)
    assert not append.done()
    let_go()
    assert await append == 1


async def test_the_loop_runs_while_another_process_is_frozen_in_a_commit(board, sqlite_url):
    with Child(freeze_in_a_commit, sqlite_url) as child:
        child.receive()
        await check_loop_runs_until(child.kill, board)


async def test_the_loop_runs_while_another_program_holds_sqlites_own_lock(board, sqlite_url):
    with closing(apsw.Connection(sqlite_url)) as other:
        other.execute("BEGIN IMMEDIATE")
        await check_loop_runs_until(lambda: other.execute("COMMIT"), board)


async def test_the_loop_runs_while_another_thread_does_upkeep(board):
    began, may_end = threading.Event(), threading.Event()
    upkeep = asyncio.ensure_future(
        asyncio.to_thread(board._backend.store.exclusively, lambda: began.set() or may_end.wait())
    )
    await await_until(began.is_set)
    await check_loop_runs_until(may_end.set, board)
    await upkeep


@pytest.mark.usefixtures("on_loop")
def test_ctrl_c_in_a_loops_commit_leaves_no_caller_waiting(sqlite_url, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with swarmboard.connect(sqlite_url) as board, closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(board.aio().put("first", 1, version=0))
        struck, append = (loop.create_task(board.aio().append("stream", [1])) for _ in range(2))
        with monkeypatch.context() as patch:
            patch.setattr(sqlite_store, "apply", interrupt)
            with pytest.raises(KeyboardInterrupt):
                loop.run_until_complete(append)
        assert isinstance(struck.exception(), KeyboardInterrupt)
        with pytest.raises(swarmboard.OutcomeUnknown, match="interrupted"):
            loop.run_until_complete(append)
        assert board.append("stream", [2]) == 1


async def test_answers_are_handed_out_before_anyone_else_can_take_a_batch(board, monkeypatch):
    """Or cleaning up a cancelled job would shift each later answer to a neighbour."""
    writer, was_locked = board._backend._writer, []
    hand_out = writer._hand_out

    def noting(*arguments):
        was_locked.append(writer._committing.locked())
        return hand_out(*arguments)

    monkeypatch.setattr(writer, "_hand_out", noting)
    await board.put("small", 1, version=0)
    await board.put("large", "x" * 200_000, version=0)
    assert was_locked == [True, True]


def test_an_idle_swarm_stops_while_its_claim_waits_for_the_database(sqlite_url):
    swarm = swarmboard.Swarm()
    swarm.task("job")(lambda step: None)
    with (
        swarmboard.connect(sqlite_url, timeout=10 * PATIENCE) as board,
        Child(freeze_in_a_commit, sqlite_url) as child,
    ):
        child.receive()
        run = in_thread(swarm.run, board)
        wait_until(board._backend._writer._committing.locked)
        swarm.stop(grace=0)
        assert run.result(PATIENCE) == {}
