"""`once` and `effect`."""

import itertools

import pytest

from swarmboard import Conflict, Invalid, LeaseLost


@pytest.fixture
def model():
    """Gives 1, 2, 3: each call is told from the last."""
    numbers = itertools.count(1)
    return lambda *arguments: next(numbers)


@pytest.fixture
def step(board):
    board.post("job", id="t")
    return board.claim()


def rerun(board, step):
    step.release()
    return board.claim()


def test_an_unrelated_conflict_and_a_failure_cost_no_second_call(board, swarm, drain, write, model):
    runs = itertools.count()

    @swarm.task("job")
    def job(step):
        run = next(runs)
        step.get("input")
        answer = step.once("call", model)
        step.get("other")
        if run == 0:
            write("other", "changed")
        if run == 1:
            raise RuntimeError
        return answer

    task = board.post("job")
    assert drain() == {"conflict": 1, "retried": 1, "completed": 1}
    assert board.result(task.id) == 1


READS = {
    "key": lambda step: step.get("in/a"),
    "absent key": lambda step: step.get("in/b"),
    "path": lambda step: step.scan("in"),
    "stream": lambda step: step.read("in/chat"),
}


@pytest.mark.parametrize("read", READS)
def test_a_result_is_reused_until_what_it_read_changes(board, step, write, model, read):
    def call(step):
        return step.once("call", lambda: (READS[read](step), model())[1])

    write("in/a", 1)
    assert call(step) == 1
    write("elsewhere", 1)
    step = rerun(board, step)
    assert call(step) == 1
    write("in/a", 2)
    write("in/b", 2)
    board.append("in/chat", [2])
    with pytest.raises(Conflict):  # the reads of a reused result are the step's
        step.complete()
    assert call(board.claim()) == 2


def test_only_the_results_after_a_changed_read_are_made_again(board, step, write, model):
    def calls(step):
        first = step.once("first", model)
        step.get("input")
        return first, step.once("second", model)

    assert calls(step) == (1, 2)
    write("input", 1)
    assert calls(rerun(board, step)) == (1, 3)


def test_a_result_is_the_same_json_on_every_run(board, step):
    assert step.once("a", lambda: (1, None)) == [1, None]
    assert step.once("b", lambda: None) is None
    step = rerun(board, step)
    assert (step.once("a", pytest.fail), step.once("b", pytest.fail)) == ([1, None], None)


def test_a_call_that_raises_stores_nothing_and_can_be_tried_again(step, model):
    with pytest.raises(ZeroDivisionError):
        step.once("call", lambda: 1 / 0)
    assert step.once("call", model) == 1
    with pytest.raises(Invalid, match="already used once"):
        step.once("call", model)


def test_a_stored_function_cannot_write_or_ask(step):
    with pytest.raises(Invalid, match="cannot write"):
        step.once("a", lambda: step.put("k", 1))
    with pytest.raises(Invalid, match="cannot ask"):
        step.effect("b", lambda key: step.ask("Sure?"))


def test_a_handoff_and_a_fresh_retry_clear_results_but_not_effects(board, step, model):
    def calls(step):
        return step.effect("send", model), step.once("call", model)

    assert calls(step) == (1, 2)
    step.handoff("job")
    for fresh, expected in (False, (1, 3)), (True, (1, 3)):
        step = board.claim()
        assert calls(step) == expected
        step.fail("no", retry=False)
        board.retry("t", fresh=fresh)
    assert calls(board.claim()) == (1, 4)


def test_a_result_made_without_a_failed_dependency_is_void_once_that_completes(board, step, model):
    board.post("sum", depends_on=["t"], allow_failed=True)
    step.fail("no", retry=False)
    total = board.claim("sum")
    assert total.once("call", model) == 1
    total.release()
    board.retry("t")
    board.claim("job").complete()
    assert board.claim("sum").once("call", model) == 2


def test_an_effect_does_not_run_on_stale_reads_or_a_lost_lease(board, step, write):
    step.get("plan")
    write("plan", 2)
    with pytest.raises(Conflict, match="plan"):
        step.effect("deploy", pytest.fail)
    step = rerun(board, step)
    board.cancel("t")
    with pytest.raises(LeaseLost):
        step.effect("deploy", pytest.fail)


def test_an_unrecorded_effect_runs_again_with_its_own_key(board, step):
    keys = []
    with pytest.raises(ZeroDivisionError):
        step.effect("deploy", lambda key: keys.append(key) or 1 / 0)
    step = rerun(board, step)
    step.effect("deploy", keys.append)
    step.effect("mail", keys.append)
    board.post("job")
    board.claim().effect("deploy", keys.append)
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_an_effect_is_recorded_though_the_task_was_lost_while_it_ran(board, step, clock):
    step.effect("deploy", lambda key: clock.advance(60, renew=False) or "done")
    assert board.claim().effect("deploy", pytest.fail) == "done"


def test_an_effect_whose_result_is_not_json_still_counts_as_done(board, step):
    with pytest.raises(Invalid, match="deploy"):
        step.effect("deploy", lambda key: object())
    assert rerun(board, step).effect("deploy", pytest.fail) is None


def test_sync_and_async_handlers_take_sync_and_async_functions(board, swarm, drain, model):
    async def async_model(*arguments):
        return model()

    calls = list(itertools.product(["once", "effect"], [model, async_model]))

    def fail_first(step, results):
        assert step.task.attempts == 2
        return results

    @swarm.task("sync")
    def blocking(step):
        return fail_first(step, [getattr(step, how)(fn.__name__, fn) for how, fn in calls])

    @swarm.task("async")
    async def awaiting(step):
        return fail_first(step, [await getattr(step, how)(fn.__name__, fn) for how, fn in calls])

    tasks = [board.post("sync"), board.post("async")]
    assert drain() == {"retried": 2, "completed": 2}
    assert sorted(number for task in tasks for number in board.result(task.id)) == [*range(1, 9)]
