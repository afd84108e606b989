"""Unlucky orders of events in a running swarm, each forced."""

import asyncio
import contextlib

import pytest

from swarmboard import Conflict, Denied, Suspended, Swarm
from tests.support.waiting import PATIENCE, await_until

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


async def test_a_wide_lane_takes_a_task_posted_while_a_claim_is_in_flight(aboard, monkeypatch):
    swarm, backend, started = Swarm(), aboard._backend, []
    send = backend.async_call_many
    last_started = asyncio.Event()

    @swarm.task("work", concurrency=256)
    async def worker(step):
        started.append(step.task.id)
        if step.task.id == "last":
            last_started.set()
        await asyncio.Event().wait()

    async def send_then_post(commands):
        answers = await send(commands)
        if answers == [[]] and not await aboard.task("last"):
            await asyncio.sleep(0.05)  # for the wake-ups so far to be used up
            await aboard.post("work", id="last")
            await asyncio.sleep(0.05)  # for the other shift, which has no room, to take this one
        return answers

    await aboard.post_many("work", [{}] * 200)
    monkeypatch.setattr(backend, "async_call_many", send_then_post)
    monkeypatch.setattr("swarmboard.swarm.runner._LONGEST_NAP", 2 * PATIENCE)
    run = asyncio.create_task(swarm.run_async(aboard))
    try:
        await await_until(lambda: len(started) >= 200)
        await aboard.post("other")  # wakes the lane for a claim that finds nothing
        await asyncio.wait_for(last_started.wait(), PATIENCE)
    finally:
        swarm.stop(0)
        await run
    assert len(started) == 201


async def test_a_wide_lane_that_fails_leaves_nothing_running(aboard, monkeypatch):
    swarm, refusals = Swarm(), [Denied("No.")]
    swarm.task("work", concurrency=256)(lambda step: None)

    async def refuse_once(commands):
        return [refusals.pop() if refusals else []]

    monkeypatch.setattr(aboard._backend, "async_call_many", refuse_once)
    before = asyncio.all_tasks()
    with pytest.raises(Denied):
        await swarm.run_async(aboard)
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize(("ending", "outcome"), [("handoff", "handed_off"), ("ask", "asked")])
def test_a_step_that_ends_itself_is_not_taken_for_lost(board, monkeypatch, ending, outcome):
    swarm, backend, went_on = Swarm(), board._backend, []
    call = backend.async_call

    async def check_leases_before_answering(operation):
        answer = await call(operation)
        if type(operation).__name__.lower() == ending:
            await asyncio.to_thread(backend.keeper.renew_all)
            await asyncio.sleep(0.01)
        return answer

    @swarm.task("work")
    async def worker(step):
        with contextlib.suppress(Suspended):
            await getattr(step, ending)("review")
        await asyncio.sleep(0.01)
        went_on.append(True)

    monkeypatch.setattr(backend, "async_call", check_leases_before_answering)
    board.post("work")
    assert swarm.run(board, until_idle=True) == {outcome: 1}
    assert went_on == [True]


def test_a_fresh_change_is_not_lost_in_a_run_that_is_too_deep(board):
    swarm, seen = Swarm(max_depth=0), []
    swarm.on("plan", kind="react")(lambda step: seen.append(step.get("plan").value))
    board.subscribe("plan", "react")
    board.post("write")
    with board.claim("write") as step:
        step.put("plan", "from a cycle")
    board.update("plan", lambda _: "from a person")
    swarm.run(board, until_idle=True)
    assert seen == ["from a person"]


def test_a_spend_does_not_hide_the_deletion_of_what_the_step_read(board):
    budget = board.put("budget", 5, version=0)
    board.post("work")
    step = board.claim()
    step.put("report", step.get("budget").value)
    board.delete("budget", version=budget.version)
    step.spend("budget", 1)
    with pytest.raises(Conflict):
        step.complete()


async def test_cancelling_descendants_reaches_a_post_of_the_same_batch(aboard):
    await aboard.post("plan", id="root")
    step = await aboard.claim()
    with aboard._backend._writer._committing:
        both = asyncio.gather(step.board.post("work"), aboard.cancel("root", descendants=True))
        await asyncio.sleep(0)
    child, _ = await both
    assert (await aboard.task(child.id)).status == "CANCELLED"


async def test_many_waits_do_not_each_look_at_every_change(aboard, monkeypatch):
    pauses, go = [], asyncio.Event()

    async def pause(seconds):
        pauses.append(seconds)
        await go.wait()

    monkeypatch.setattr("swarmboard.client.aio.tasks.async_sleep", pause)
    tasks = await aboard.post_many("work", [{}] * 20)
    waits = asyncio.gather(*(aboard.wait(task.id) for task in tasks))
    await await_until(lambda: _changed_then(aboard, len(pauses) == 20))
    for task in tasks:
        await aboard.cancel(task.id)
    go.set()
    assert [task.status for task in await waits] == ["CANCELLED"] * 20
    assert len(pauses) == 20


async def _changed_then(aboard, result):
    await aboard.spend("changes", 1)
    return result
