"""The agent runtime: handlers, retries, concurrency, timeouts and stopping."""

import asyncio
import logging
import threading
import time

import pytest

import swarmboard
from swarmboard import Invalid, Swarm
from tests.support.threads import in_thread, running
from tests.support.waiting import PATIENCE, wait_for_status, wait_until


@pytest.fixture
def swarm():
    return Swarm()


def test_sync_and_async_agents_work_until_idle(board, swarm):
    @swarm.task("plan")
    def planner(step):
        for file in step.context["files"]:
            step.post("scan", {"file": file}, id=file)

    @swarm.task("scan")
    async def scanner(step):
        await step.handoff("review", {"count": len(step.context["file"])})

    @swarm.task("review")
    def reviewer(step):
        step.put(f"findings/{step.task.id}", step.context["count"])
        step.context["reviewed"] = True
        return "approved"

    board.post("plan", {"files": ["a", "bb"]})
    counts = swarm.run(board, until_idle=True)
    assert (counts["completed"], sum(counts.values())) == (3, 5)
    assert [(e.value, e.agent) for e in board.scan()] == [(1, "reviewer"), (2, "reviewer")]
    task = board.task("bb")
    assert (task.result, task.context) == ("approved", {"file": "bb", "count": 2, "reviewed": True})
    assert [attempt.agent for attempt in board.attempts("bb")] == ["scanner", "reviewer"]


def test_a_decorated_handler_is_still_a_function(swarm):
    @swarm.task("double")
    def double(step):
        return step * 2

    assert double(2) == 4


def test_a_bad_registration_is_refused(swarm):
    swarm.task("scan")(print)
    with pytest.raises(Invalid, match="scan"):
        swarm.task("scan")(repr)
    for name, value in [("concurrency", 0), ("timeout", -1)]:
        with pytest.raises(Invalid, match=name):
            swarm.task("review", **{name: value})(print)


def test_serving_takes_no_revision_and_warns_of_kinds_that_nobody_serves(board, swarm, caplog):
    swarm.task("scan")(print)
    board.post("scna")
    board.post("scan", delay=3600)
    assert sum(swarm.run(board, until_idle=True).values()) == 0
    assert board.revision() == 2
    assert any(r.levelno == logging.WARNING and "scna" in r.getMessage() for r in caplog.records)


def test_a_handler_that_raises_is_retried_and_logged(board, swarm, caplog):
    @swarm.task("scan")
    def scanner(step):
        step.put(f"{step.task.id}/{step.task.attempts}", True)
        if step.task.id == "hopeless" or step.task.attempts == 1:
            raise ValueError("the model is down")

    board.post_many("scan", [{}, {}], ids=["flaky", "hopeless"], max_attempts=2)
    swarm.run(board, until_idle=True)
    assert [task.status for task in board.tasks()] == ["COMPLETED", "FAILED"]
    assert list(board.document()) == ["flaky/2"]
    assert "in scanner" in board.attempts("hopeless")[-1].traceback
    assert "the model is down" in caplog.text
    assert all(record.name.startswith("swarmboard") for record in caplog.records)


def test_no_handler_can_bring_the_worker_down(board, swarm):
    @swarm.task("nan")
    def not_json(step):
        return {"score": float("nan")}

    @swarm.task("exit")
    def exits(step):
        raise SystemExit(3)

    @swarm.task("stop")
    def exhausts(step):
        next(iter([]))

    @swarm.task("cancel")
    async def is_cancelled(step):
        raise asyncio.CancelledError

    for kind in ("nan", "exit", "stop", "cancel"):
        board.post(kind, id=kind, max_attempts=1)
    swarm.run(board, until_idle=True)
    assert [task.status for task in board.tasks()] == ["FAILED"] * 4
    assert "score" in board.task("nan").error


def test_a_step_that_conflicts_runs_again_on_fresh_state(board, swarm):
    @swarm.task("code")
    def coder(step):
        plan = step.get("plan")
        if plan.value == "first":
            board.put("plan", "second", version=plan.version)
        step.put("code", plan.value)

    board.put("plan", "first", version=0)
    board.post("code", id="1", max_attempts=1)
    swarm.run(board, until_idle=True)
    assert (board.task("1").status, board.get("code").value) == ("COMPLETED", "second")


def test_many_steps_that_change_one_key_all_finish(board, swarm):
    @swarm.task("count")
    async def counter(step):
        step.put("count", (await step.get("count")).value + 1)

    board.put("count", 0, version=0)
    board.post_many("count", [{}] * 40)
    assert swarm.run(board, until_idle=True)["completed"] == 40
    assert board.get("count").value == 40


def test_a_worker_holds_no_more_tasks_than_it_can_run(board, swarm):
    started, go = [], threading.Event()

    def scanner(step):
        started.append(step.task.id)
        go.wait(PATIENCE)

    swarm.task("narrow", concurrency=2)(scanner)
    swarm.task("default")(scanner)
    tasks = board.post_many("narrow", [{}] * 4) + board.post_many("default", [{}] * 12)
    with running(swarm, board):
        wait_until(lambda: len(started) >= 12)
        held = [task.kind for task in board.tasks(status="RUNNING")]
        assert held == ["narrow"] * 2 + ["default"] * 10
        go.set()
        for task in tasks:
            board.wait(task.id, timeout=PATIENCE)
    assert sorted(started) == sorted(task.id for task in tasks)


def test_an_async_handler_that_times_out_is_cancelled(board, swarm):
    cleaned_up = []

    @swarm.task("scan", timeout=0.05)
    async def scanner(step):
        step.put("findings", 1)
        try:
            await asyncio.Event().wait()
        finally:
            cleaned_up.append(step.task.id)

    board.post("scan", id="1", max_attempts=1)
    swarm.run(board, until_idle=True)
    assert (board.task("1").status, board.scan(), cleaned_up) == ("FAILED", [], ["1"])
    assert "time" in board.task("1").error.lower()


def test_a_sync_handler_that_times_out_keeps_its_slot_and_cannot_commit(board, swarm):
    steps, go = [], threading.Event()

    @swarm.task("scan", concurrency=1, timeout=0.1)
    def scanner(step):
        steps.append(step)
        go.wait(PATIENCE)
        step.put(step.task.id, True)

    board.post_many("scan", [{}, {}], ids=["slow", "next"], max_attempts=1)
    with running(swarm, board):
        wait_for_status(board, "slow", "FAILED")
        wait_until(lambda: steps and steps[0].cancelled)
        with pytest.raises(TimeoutError):
            board.wait("next", timeout=0.15)
        assert board.task("next").status == "PENDING"
        go.set()
        board.wait("next", timeout=PATIENCE)
    assert (board.task("slow").status, board.get("slow")) == ("FAILED", None)


def test_handlers_that_block_for_many_leases_run_once(url, board, swarm):
    lease, runs = 1, []

    @swarm.task("sync", lease=lease)
    def blocks_a_thread(step):
        runs.append(step.task.kind)
        time.sleep(3 * lease)

    @swarm.task("async", lease=lease)
    async def blocks_the_loop(step):
        runs.append(step.task.kind)
        time.sleep(3 * lease)

    board.post("sync")
    board.post("async")
    with swarmboard.connect(url) as rival:
        run = in_thread(swarm.run, board, until_idle=True)
        wait_until(lambda: len(rival.tasks(status="PENDING")) == 0)
        while not run.done():
            assert rival.claim(wait=0.1) is None
    assert run.result()["completed"] == 2
    assert sorted(runs) == ["async", "sync"]
    # Renewals write no event.
    assert len(board.log()) == 6


def test_a_task_handed_back_and_forth_fails_naming_the_cycle(board):
    swarm = Swarm(max_depth=6)
    swarm.task("write")(lambda step: step.handoff("critique"))
    swarm.task("critique")(lambda step: step.handoff("write"))
    board.post("write", id="1")
    swarm.run(board, until_idle=True)
    task = board.task("1")
    assert task.status == "FAILED"
    assert "write" in task.error and "critique" in task.error


def test_run_one_runs_one_step(board, swarm):
    @swarm.task("sync")
    def first(step):
        return 1

    @swarm.task("async")
    async def second(step):
        return 2

    board.post("unserved")
    board.post("sync")
    board.post("async")
    for expected in ([None, 1, None], [None, 1, 2]):
        assert swarm.run_one(board)
        assert [task.result for task in board.tasks()] == expected
    assert not swarm.run_one(board)


def test_stop_lets_running_steps_finish_and_claims_no_more(board, swarm):
    @swarm.task("scan", concurrency=1)
    def scanner(step):
        swarm.stop(grace=PATIENCE)
        return "finished"

    board.post_many("scan", [{}, {}])
    assert swarm.run(board)["completed"] == 1
    assert [task.status for task in board.tasks()] == ["COMPLETED", "PENDING"]
    assert swarm.run(board)["completed"] == 1


def test_stop_frees_the_tasks_that_outlast_the_grace_period(board, swarm):
    go = threading.Event()

    @swarm.task("sync")
    def hangs_in_a_thread(step):
        go.wait(2 * PATIENCE)

    @swarm.task("async")
    async def hangs_on_the_loop(step):
        await asyncio.Event().wait()

    with running(swarm, board) as run:
        for kind in ("sync", "async"):
            wait_for_status(board, board.post(kind).id, "RUNNING")
        swarm.stop(grace=0.05)
        run.result(PATIENCE)
    go.set()
    assert [(task.status, task.attempts) for task in board.tasks()] == [("PENDING", 0)] * 2


async def test_run_async_serves_on_the_callers_loop_and_frees_tasks_when_cancelled(aboard, swarm):
    loops = asyncio.Queue()

    @swarm.task("scan")
    async def scanner(step):
        loops.put_nowait(asyncio.get_running_loop())
        await asyncio.Event().wait()

    run = asyncio.create_task(swarm.run_async(aboard))
    await aboard.post("scan", id="1")
    assert await loops.get() is asyncio.get_running_loop()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    task = await aboard.task("1")
    assert (task.status, task.attempts) == ("PENDING", 0)
