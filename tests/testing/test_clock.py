import asyncio
import threading
from datetime import timedelta

import pytest

import swarmboard
from swarmboard import Invalid, LeaseLost, Swarm
from swarmboard.testing import Clock
from tests.support.threads import in_thread, running
from tests.support.waiting import PATIENCE, wait_for_status, wait_until


@pytest.fixture
def clock(board):
    with Clock(board) as clock:
        yield clock


def outcomes(board, task):
    return [attempt.outcome for attempt in board.attempts(task.id)]


def test_time_stands_still_until_it_is_moved(board, clock):
    start = clock.now
    assert board.put("a", 1, version=0).time == start
    clock.advance(timedelta(days=2))
    clock.advance(0.25)
    assert clock.now == start + timedelta(days=2, seconds=0.25)
    assert board.put("b", 1, version=0).time == clock.now
    assert board.revision() == 2
    with pytest.raises(Invalid, match="time to advance"):
        clock.advance(-1)


def test_time_runs_again_after_the_clock_is_closed(board):
    with Clock(board) as clock:
        start = clock.now
    wait_until(lambda: clock.now > start)


def test_a_delay_and_a_ttl_end_at_their_instant(board, clock):
    board.post("later", delay=3600)
    board.put("brief", 1, version=0, ttl=3600)
    clock.advance(3599.999)
    assert board.claim() is None
    assert board.get("brief")
    clock.advance(0.001)
    assert board.claim()
    assert board.get("brief") is None


def test_a_jump_wakes_a_waiter_on_another_connection(url, board, clock):
    task = board.post("later", delay=3600)
    with swarmboard.connect(url) as other:
        waiter = in_thread(other.claim, wait=PATIENCE)
        clock.advance(3600)
        assert waiter.result(PATIENCE).task.id == task.id


def test_live_holders_keep_their_leases_through_a_jump(board, clock):
    board.post("job")
    step = board.claim(lease=30)
    with board.lock("code", lease=30) as held:
        clock.advance(86_400)
        held.put("code/a", 1, version=0)
    step.complete()


def test_a_holder_that_does_not_renew_loses_its_lease(board, clock):
    task = board.post("job")
    step = board.claim(lease=30)
    held = board.lock("code", lease=30)
    clock.advance(31, renew=False)
    assert step.cancelled and held.lost
    with pytest.raises(LeaseLost):
        step.complete()
    assert outcomes(board, task) == ["expired"]


def test_a_retry_waits_for_the_clock_under_run_one(board, clock):
    swarm = Swarm()
    swarm.task("job")(lambda step: 1 / (step.task.attempts - 1))
    board.post("job")
    waiting = swarm.run_one(board)
    assert waiting.status == "PENDING"
    assert swarm.run_one(board) is None
    clock.advance(waiting.due - clock.now)
    assert swarm.run_one(board).result == 1


def test_until_idle_skips_backoffs_but_not_delays(board, clock):
    swarm = Swarm()
    swarm.task("job")(lambda step: 1 / 0)
    start = clock.now
    board.post("job", max_attempts=15)
    delayed = board.post("job", delay=86_400)
    assert swarm.run(board, until_idle=True) == {"retried": 14, "failed": 1}
    assert timedelta(minutes=10) < clock.now - start < timedelta(hours=1)
    assert board.task(delayed.id).attempts == 0


def test_until_idle_skips_to_the_end_of_an_abandoned_lease(board, clock):
    swarm = Swarm()
    swarm.task("job")(lambda step: "done")
    task = board.post("job")
    board.claim(lease=3600).detach()
    swarm.run(board, until_idle=True)
    assert outcomes(board, task) == ["expired", "completed"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_handler_that_moves_the_clock_past_its_timeout_is_cut_off(board, clock, is_async):
    swarm, seen = Swarm(), []

    def slow(step):
        clock.advance(299)
        seen.append(step.cancelled)
        clock.advance(1)
        seen.append(step.cancelled)

    async def slow_async(step):
        slow(step)

    swarm.task("job", timeout=300)(slow_async if is_async else slow)
    task = board.post("job", max_attempts=1)
    assert swarm.run(board, until_idle=True) == {"failed": 1}
    wait_until(lambda: seen == [False, True])
    assert "TimeoutError" in board.task(task.id).error


def test_a_test_times_out_a_handler_that_hangs(board, clock):
    swarm, started = Swarm(), threading.Event()

    @swarm.task("job", timeout=300)
    async def hang(step):
        started.set()
        await asyncio.Event().wait()

    task = board.post("job", max_attempts=1)
    with running(swarm, board):
        assert started.wait(PATIENCE)
        clock.advance(300)
        assert "TimeoutError" in wait_for_status(board, task.id, "FAILED").error
        assert len(board.workers()) == 1
