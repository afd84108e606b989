"""Handlers that misbehave neither commit by accident nor run for ever."""

import ast
import asyncio
import gc
import time

import pydantic
import pytest

from swarmboard import Conflict, Invalid, Locked, Swarm

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def run_once(board, handler, **options):
    swarm = Swarm()
    swarm.task("work", **options)(handler)
    board.post("work", id="1", max_attempts=1)
    return swarm.run_one(board)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("fail", ["bad"]),
        ("handoff", ["review"]),
        ("release", []),
        ("rollback", []),
        ("get", ["plan"]),
        ("note", ["thought"]),
        ("lock", ["code"]),
        ("spend", ["budget", 1]),
        ("once", ["call", dict]),
        ("effect", ["send", str]),
    ],
)
def test_a_call_that_was_not_awaited_fails_the_step(board, name, arguments):
    async def worker(step):
        step.put("written", 1)
        getattr(step, name)(*arguments)

    task = run_once(board, worker)
    assert (task.status, board.scan()) == ("FAILED", [])
    assert f"`{name}` was not awaited" in task.error


def test_a_question_that_was_not_awaited_is_no_approval(board):
    deployed = []

    async def worker(step):
        if step.ask("Deploy?"):
            deployed.append(True)

    assert "`ask` was not awaited" in run_once(board, worker).error
    assert deployed == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_using_the_result_of_a_call_that_was_not_awaited_names_the_call(board):
    async def worker(step):
        return step.get("plan").value

    assert "`get` was not awaited, so it has no `value`" in run_once(board, worker).error
    gc.collect()


async def test_a_rollback_that_was_not_awaited_is_no_commit(aboard):
    with pytest.raises(Invalid, match="`rollback` was not awaited"):
        async with aboard.transaction() as tx:
            tx.put("written", 1)
            tx.rollback()
    assert await aboard.revision() == 0


@pytest.mark.parametrize("error", [Conflict("No.", paths=["a//b"]), Locked("No.", key=5)])
def test_a_refusal_that_names_no_real_path_is_a_failure(board, error):
    def worker(step):
        raise error

    assert run_once(board, worker).error.endswith("No.")


def test_a_nan_in_a_model_is_refused_though_pydantic_would_write_null(board):
    class Reply(pydantic.BaseModel):
        scores: dict

    task = run_once(board, lambda step: Reply(scores={"a": [None, float("nan")]}))
    assert "'/scores/a/1' is nan" in task.error


def test_calls_can_be_gathered_or_cancelled_before_they_start(board):
    async def worker(step):
        asyncio.create_task(step.note("never")).cancel()
        return await asyncio.gather(step.once("a", lambda: 1), step.once("b", lambda: 2))

    assert run_once(board, worker).result == [1, 2]


def test_a_plain_function_that_returns_a_coroutine_is_told_so(board):
    async def work(step):
        await step.note("never")

    assert "async def" in run_once(board, lambda step: work(step)).error


@pytest.mark.parametrize("hands_off", [False, True])
def test_a_handler_that_blocks_the_loop_past_its_timeout_cannot_commit(board, hands_off):
    async def worker(step):
        step.put("written", 1)
        time.sleep(0.06)
        if hands_off:
            await step.handoff("review")

    task = run_once(board, worker, timeout=0.05)
    assert (task.status, board.scan()) == ("FAILED", [])
    assert task.error.startswith("TimeoutError")


def test_a_handler_that_trips_over_its_own_lock_fails_in_the_end(board, monkeypatch, caplog):
    monkeypatch.setattr("swarmboard.rules.steps._CONFLICTS_IN_ALL", 5)
    swarm, runs = Swarm(), []

    @swarm.task("work")
    def worker(step):
        runs.append(step)
        if len(runs) > 10:
            return
        with board.lock("code"):
            board.put("code/api", 1, version=0)

    board.post("work", id="1")
    assert swarm.run(board, until_idle=True) == {"blocked": 4, "failed": 1}
    assert board.task("1").status == "FAILED"
    assert "'code/api'" in board.task("1").error
    assert [r.levelname for r in caplog.records if board.task("1").error in r.message] == ["ERROR"]


def test_parallel_calls_over_budget_are_not_retried(board):
    swarm = Swarm()

    @swarm.task("work")
    async def worker(step):
        calls = (step.spend("budget", 2, limit=1) for _ in range(2))
        raise ExceptionGroup("calls", await asyncio.gather(*calls, return_exceptions=True))

    board.post("work", id="1")
    assert swarm.run(board, until_idle=True) == {"failed": 1}
    assert "OverBudget" in board.task("1").error


def test_a_syntax_error_is_recorded_by_its_message(board):
    task = run_once(board, lambda step: ast.parse("def ("))
    assert task.error == "SyntaxError: invalid syntax"


@pytest.mark.parametrize(("context", "more"), [([1, 2], {"a": 1}), ({"a": 1}, "text")])
def test_a_handoff_refuses_to_drop_a_context_that_it_cannot_merge(board, context, more):
    board.post("work", context, id="1")
    step = board.claim()
    with pytest.raises(Invalid, match=r"step\.context"):
        step.handoff("review", more)
    step.context = more
    step.handoff("review")
    assert board.task("1").context == more


def test_an_id_in_place_of_a_kind_is_refused(board):
    with pytest.raises(Invalid, match="kind"):
        board.claim(101)
