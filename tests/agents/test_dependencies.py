"""`depends_on`, `serial`, `locks` and cancelling descendants."""

import random

import pytest

from swarmboard import Locked, NotFound


def statuses(board):
    return {task.id: task.status for task in board.tasks()}


def fail(board, task_id):
    board.claim(id=task_id).fail("no", retry=False)


def run_all(board):
    """Complete tasks while any is ready. Gives their ids."""
    order = []
    while step := board.claim():
        order.append(step.task.id)
        step.complete()
    return order


@pytest.mark.parametrize("is_async", [False, True])
def test_a_step_fans_out_and_the_fan_in_gets_the_results_in_order(board, swarm, drain, is_async):
    @swarm.task("split")
    def split(step):
        parts = step.post_many("square", range(5))
        step.post("gather", id="all", depends_on=[*reversed(parts), step.task.id])
        return "split"

    def gather(step):
        return [task.result for task in step.dependencies]

    async def gather_async(step):
        return gather(step)

    swarm.task("square")(lambda step: step.context**2)
    swarm.task("gather")(gather_async if is_async else gather)
    board.post("split")
    assert drain() == {"completed": 7}
    assert board.result("all") == [16, 9, 4, 1, 0, "split"]


def test_a_task_waits_for_all_its_dependencies_and_its_delay(board, clock):
    board.post_many("job", [1, 2], ids=["a", "b"])
    board.claim(id="a").complete()
    assert board.post("job", id="c", depends_on=["a", "b"], delay=60).status == "WAITING"
    assert [task.id for task in board.dependents("b")] == ["c"]
    assert run_all(board) == ["b"]
    clock.advance(60)
    assert run_all(board) == ["c"]
    with pytest.raises(NotFound, match="'nobody'"):
        board.post("job", depends_on=["a", "nobody"])


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_failure_spreads_to_dependents_and_a_retry_revives_them(board, cancelled):
    board.post_many("job", [1, 2], ids=["a", "b"])
    board.post("job", id="c", depends_on=["a", "b"])
    board.post("job", id="d", depends_on=["c"])
    board.cancel("a") if cancelled else fail(board, "a")
    fail(board, "b")
    assert board.post("job", id="late", depends_on=["d"]).status == "FAILED"
    assert "task 'a'" in board.task("c").error
    with pytest.raises(ValueError, match="Retry that one"):
        board.retry("c")
    board.retry("a")
    assert run_all(board) == ["a"]
    assert statuses(board)["d"] == "FAILED"
    board.retry("b")
    assert run_all(board) == ["b", "c", "d", "late"]


def test_allow_failed_runs_anyway_but_waits_for_a_retry(board):
    board.post("job", id="a")
    board.post("job", id="b", depends_on=["a"], allow_failed=True)
    fail(board, "a")
    assert statuses(board)["b"] == "PENDING"
    board.retry("a")
    assert statuses(board)["b"] == "WAITING"
    fail(board, "a")
    assert [task.error for task in board.claim().dependencies] == ["no"]


def test_a_retry_does_not_queue_behind_a_task_that_waits_for_it(board):
    board.post("job", id="a", serial="s")
    board.post("job", id="b", depends_on=["a"], allow_failed=True)
    board.post("job", id="c", depends_on=["b"], serial="s")
    fail(board, "a")
    board.retry("a")
    assert run_all(board) == ["a", "b", "c"]


def test_a_step_whose_dependency_is_retried_under_it_goes_behind_that(board):
    board.post("job", id="a", serial="s")
    board.post("job", id="b", depends_on=["a"], allow_failed=True, serial="s")
    fail(board, "a")
    step = board.claim()
    board.retry("a")
    step.release()
    assert run_all(board) == ["a", "b"]


@pytest.mark.parametrize("is_woken", [False, True])
def test_a_task_that_goes_back_to_waiting_gives_up_its_place_at_a_lock(board, clock, is_woken):
    board.post("job", id="a")
    board.post("job", id="b", depends_on=["a"], allow_failed=True, locks="code")
    board.post("job", id="c", locks="code")
    fail(board, "a")
    with board.lock("code"):
        assert board.claim() is None
        if not is_woken:
            board.retry("a")
    if is_woken:
        board.retry("a")
    assert sorted(run_all(board)) == ["a", "b", "c"]


def test_a_serial_line_keeps_its_order_through_priorities_retries_and_cancels(board, clock):
    for priority, name in enumerate("abcd"):
        board.post("job", id=name, serial="user/1", priority=priority)
    board.post("job", id="other", serial="user/2", priority=-1)
    board.claim().fail("again")
    board.cancel("b")
    assert run_all(board) == ["other"]
    clock.advance(1)
    assert run_all(board) == ["a", "c", "d"]


def test_locks_come_with_the_claim_and_end_with_the_step(board):
    board.post("job", id="a", locks=["code", "docs"])
    board.post("job", id="b", locks=["code/api"])
    board.post("job", id="c", locks=["tests"])
    first = board.claim()
    with pytest.raises(Locked):
        board.put("docs/a", 1, version=0)
    assert run_all(board) == ["c"]
    first.put("code/api", 1)
    first.complete()
    assert run_all(board) == ["b"]
    assert board.locks() == []


def test_a_dead_steps_locks_pass_on_with_its_lease(board, clock):
    board.post_many("job", [1, 2], ids=["a", "b"], locks="code", max_attempts=1)
    board.claim().detach()
    assert board.claim() is None
    clock.advance(30)
    assert run_all(board) == ["b"]


def test_steps_under_one_lock_never_conflict(board, swarm, drain):
    swarm.task("add")(lambda step: step.put("n", step.get("n").value + 1))
    board.put("n", 0, version=0)
    board.post_many("add", [{}] * 30, locks=["n"])
    assert drain() == {"completed": 30}
    assert board.get("n").value == 30


def test_cancelling_descendants_reaches_all_that_a_task_caused_and_no_more(board):
    board.subscribe("out", "react")
    board.post("job", id="root")
    with board.claim() as root:
        root.post_many("job", [1, 2], ids=["child", "sibling"])
    with board.claim(id="child") as child:
        child.post("job", id="running")
        child.post("job", id="waiting", depends_on=["running"])
        child.put("out", 1)
    running = board.claim(id="running")
    board.cancel("child", descendants=True)
    assert sorted(statuses(board).values()) == ["CANCELLED"] * 3 + ["COMPLETED"] * 2 + ["PENDING"]
    with pytest.raises(Exception, match="CANCELLED now"):
        running.complete()
    assert run_all(board) == ["sibling"]


@pytest.mark.parametrize("seed", range(2))
def test_any_history_keeps_the_rules_and_every_task_can_still_finish(board, seed):
    draw, posts, steps = random.Random(seed), {}, {}
    for _ in range(120):
        tasks = {task.id: task for task in board.tasks()}
        steps = {name: step for name, step in steps.items() if tasks[name].status == "RUNNING"}
        ended = [name for name, task in tasks.items() if task.status in ("FAILED", "CANCELLED")]
        deed = draw.choice(["post", "claim", "claim", "complete", "fail", "cancel", "retry"])
        if deed == "post" or not posts:
            options = {
                "depends_on": draw.sample(sorted(posts), min(len(posts), draw.randint(0, 2))),
                "allow_failed": draw.random() < 0.5,
                "serial": draw.choice([None, "s", "t"]),
                "locks": draw.choice([[], ["a"], ["a/b"]]),
            }
            posts[board.post("job", id=len(posts), **options).id] = options
        elif deed == "claim" and (step := board.claim()):
            task, posted = step.task, posts[step.task.id]
            for needed in step.dependencies:
                assert needed.status == "COMPLETED" or (
                    posted["allow_failed"] and needed.status.finished
                )
            for other in steps.values():
                assert task.serial is None or task.serial != other.task.serial
                assert not (task.locks and other.task.locks)
            steps[task.id] = step
        elif deed in ("complete", "fail") and steps:
            step = steps.pop(draw.choice(sorted(steps)))
            step.complete() if deed == "complete" else step.fail("no", retry=False)
        elif deed == "cancel":
            board.cancel(draw.choice(sorted(posts)))
        elif deed == "retry" and ended:
            name = draw.choice(ended)
            if posts[name]["allow_failed"] or not set(posts[name]["depends_on"]) & set(ended):
                board.retry(name)
    for name, step in steps.items():
        if board.task(name).status == "RUNNING":
            step.release()
    run_all(board)
    assert [task.id for task in board.tasks() if not task.status.finished] == []
