"""Steps that hold locks, and steps that meet them."""

import pytest

import swarmboard
from swarmboard import LeaseLost, Locked
from swarmboard.testing import Clock
from tests.support.locks import queue_up, waiters
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, wait_until


@pytest.mark.parametrize(
    "end",
    [
        lambda step: step.complete(),
        lambda step: step.handoff("review"),
        lambda step: step.fail("no"),
        lambda step: step.release(),
        lambda step: step.board.cancel(step.task.id),
    ],
    ids=["complete", "handoff", "fail", "release", "cancel"],
)
def test_a_steps_lock_ends_with_the_step(end):
    with swarmboard.connect(":memory:") as board:
        task = board.post("edit", locks=["docs"])
        step = board.claim()
        step.lock("code")
        step.lock(["code", "tests"])
        assert [(lock.path, lock.task) for lock in board.locks()] == [
            (path, task.id) for path in ("code", "docs", "tests")
        ]
        step.board.put("code/now", 1, version=0)
        step.put("docs/later", 1)
        with pytest.raises(Locked):
            board.put("code/api", 1, version=0)
        end(step)
        assert board.locks() == []


def test_a_step_reads_what_the_last_holder_wrote(board):
    board.post("edit")
    step = board.claim()
    with board.lock("code") as held:
        locking = in_thread(step.lock, "code")
        wait_until(lambda: waiters(board))
        held.put("code/api", 1, version=0)
    locking.result(PATIENCE)
    step.put("code/api", step.get("code/api").value + 1)
    step.complete()
    assert board.get("code/api").value == 2


def test_a_steps_lock_goes_with_its_lease(board):
    clock = Clock(board)
    board.post("edit", locks=["code"])
    token = board.claim(lease=10).detach()
    clock.advance(10)
    board.lock("code", wait=0).release()
    with pytest.raises(LeaseLost):
        board.resume(token)


def test_breaking_a_steps_lock_ends_the_step_at_no_cost_in_attempts(board):
    task = board.post("edit", locks=["code", "docs"], max_attempts=1)
    step = board.claim()
    step.put("code/api", 1)
    board.break_lock("code")
    with pytest.raises(LeaseLost):
        step.complete()
    assert (board.locks(), board.get("code/api")) == ([], None)
    assert board.claim().task.id == task.id


@pytest.mark.parametrize(
    "meet", [lambda step: step.put("code/api", 1), lambda step: step.lock("code/api", wait=0)]
)
def test_a_step_that_meets_a_lock_waits_its_turn_and_uses_no_attempt(board, meet):
    task = board.post("edit", max_attempts=1)
    with board.lock("code"):
        with pytest.raises(Locked), board.claim() as step:
            meet(step)
        assert board.claim() is None
    with board.claim() as step:
        meet(step)
    assert [attempt.outcome for attempt in board.attempts(task.id)] == ["blocked", "completed"]


def test_tasks_behind_a_lock_run_one_at_a_time_in_order(board):
    tasks = board.post_many("edit", range(4), locks=["code"])
    other = board.post("edit", locks=["docs"])
    with board.lock("code/api"), board.claim() as step:
        assert step.task.id == other.id
    for task in tasks:
        with board.claim() as step:
            assert (step.task.id, board.claim()) == (task.id, None)


def test_a_woken_task_goes_before_a_caller_who_asked_later(board):
    Clock(board)
    board.post("edit", id="first", locks=["code"])
    with board.lock("code"):
        assert board.claim() is None
    with pytest.raises(Locked, match="task 'first' has waited for it longer"):
        board.lock("code", wait=0.02)
    board.claim().complete()
    board.lock("code", wait=0.02).release()


def test_callers_who_do_not_wait_overtake_a_woken_task_only_once(board):
    Clock(board)
    board.post("edit", id="first", locks=["code"])
    for _ in range(2):
        with board.lock("code", wait=0):
            assert board.claim() is None
    with pytest.raises(Locked, match="task 'first' has waited for it longer"):
        board.lock("code", wait=0)
    board.claim().complete()
    board.lock("code", wait=0).release()


def block_twice(board):
    """Leave a task that two locks on `code` have kept from committing."""
    board.post("edit", id="slow", max_attempts=1)
    for _ in range(2):
        step = board.as_agent("editor").claim("edit")
        step.put("code/api", 1)
        with board.lock("code", wait=0), pytest.raises(Locked):
            step.complete()


def test_a_step_that_was_blocked_twice_goes_before_new_locks_however_long_it_runs(board):
    clock = Clock(board)
    block_twice(board)
    board.post("refactor", locks=["code"])
    with board.as_agent("editor").claim("edit") as step:
        clock.advance(600)
        with pytest.raises(Locked, match="turn of task 'slow'"):
            board.lock("code", wait=0)
        assert board.claim("refactor") is None
        waiter = queue_up(board, "patient", "code")
        board.put("code/plain", 1, version=0)
        step.lock("code", wait=0)  # it passes those who wait for it
        step.put("code/api", 1)
    assert board.task("slow").status == "COMPLETED"
    board.claim("refactor", wait=PATIENCE).complete()
    waiter.result(PATIENCE)


def test_a_steps_turn_does_not_hold_up_its_own_handler(board):
    swarm = swarmboard.Swarm()

    @swarm.task("edit")
    def editor(step):
        board.lock("code", wait=0).release()

    block_twice(board)
    swarm.run_one(board)
    assert board.task("slow").status == "COMPLETED"
