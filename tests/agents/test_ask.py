import asyncio
from dataclasses import dataclass
from typing import Literal

import pydantic
import pytest

from swarmboard import Conflict, Invalid, NotFound, Suspended


@pytest.fixture(autouse=True)
def _task(board):
    board.post("job", id="t", max_attempts=1, locks=["code"])


def answer(board, value):
    [question] = board.questions()
    board.answer(question.id, value)
    return question


def test_a_question_frees_the_worker_and_drops_the_writes_until_it_is_answered(board, swarm, drain):
    @swarm.task("job")
    def planner(step):
        step.put("draft", 1)
        try:
            return step.ask("Go on?", details={"cost": 3})
        except Exception:
            return "swallowed"

    assert drain() == {"asked": 1}
    assert (board.task("t").status, board.get("draft"), board.locks()) == ("WAITING", None, [])
    asked = answer(board, False)
    assert (asked.task, asked.agent, asked.question) == ("t", "planner", "Go on?")
    assert (asked.details, asked.schema) == ({"cost": 3}, {"type": "boolean"})
    assert drain() == {"completed": 1}
    assert board.result("t") is False
    assert [attempt.outcome for attempt in board.attempts("t")] == ["asked", "completed"]
    with pytest.raises(NotFound, match="answered"):
        board.answer(asked.id, True)


class Verdict(pydantic.BaseModel):
    stars: int


@dataclass
class Choice:
    stars: int


@pytest.mark.parametrize(
    ("schema", "wrong", "right", "returned"),
    [
        (bool, 1, True, True),
        (Literal["a", "b"], "c", "b", "b"),
        ({"type": "integer", "maximum": 5}, 6, 5, 5),
        (Verdict, {"stars": "many"}, {"stars": 2}, Verdict(stars=2)),
        (Choice, {}, {"stars": 2}, Choice(2)),
    ],
)
def test_an_answer_must_fit_the_schema(board, schema, wrong, right, returned):
    with pytest.raises(Suspended):
        board.claim().ask("Which?", schema=schema)
    with pytest.raises(Invalid, match="does not fit"):
        answer(board, wrong)
    answer(board, right)
    assert board.claim().ask("Which?", schema=schema) == returned


def test_what_is_no_schema_is_refused(board):
    step = board.claim()
    for schema in None, {"type": "nothing"}, print:
        with pytest.raises(Invalid):
            step.ask("Which?", schema=schema)
    assert board.questions() == []


def test_an_answer_is_void_when_the_question_its_details_or_its_schema_change(board):
    asking = {"question": "Go on?", "details": 1, "schema": bool}
    for change in {}, {"question": "Stop?"}, {"details": 2}, {"schema": {}}:
        asking |= change
        with pytest.raises(Suspended):
            board.claim().ask(**asking)
        answer(board, True)
    assert board.claim().ask(**asking) is True


def test_nobody_is_asked_about_what_has_changed_already(board, write):
    step = board.claim()
    step.get("plan")
    write("plan", 2)
    with pytest.raises(Conflict):
        step.ask("Go on?")
    assert board.questions() == []


def test_a_handoff_clears_the_answers(board):
    with pytest.raises(Suspended):
        board.claim().ask("Go on?")
    answer(board, True)
    step = board.claim()
    assert step.ask("Go on?")
    step.handoff("job")
    with pytest.raises(Suspended):
        board.claim().ask("Go on?")


@pytest.mark.parametrize("together", [False, True])
def test_each_of_several_questions_is_asked_once(board, swarm, drain, together):
    @swarm.task("job")
    async def job(step):
        asks = (step.ask(name, schema=str) for name in "ab")
        return await asyncio.gather(*asks) if together else [await ask for ask in asks]

    for name in "ab":
        assert drain() == {"asked": 1}
        assert answer(board, name.upper()).question == name
    drain()
    assert board.task("t").result == ["A", "B"]


def test_a_question_times_out_and_a_retry_asks_it_again(board, swarm, drain, clock):
    swarm.task("job")(lambda step: step.ask("Go on?", timeout=3600))
    drain()
    clock.advance(3599)
    assert board.questions()
    clock.advance(1)
    assert board.questions() == []
    assert drain() == {"failed": 1}
    assert "Nobody answered 'Go on?'" in board.task("t").error
    board.retry("t")
    assert drain() == {"asked": 1}
    answer(board, True)
    clock.advance(7200)
    drain()
    assert board.result("t") is True


def test_cancelling_the_task_withdraws_its_question(board):
    with pytest.raises(Suspended), board.claim() as step:
        step.ask("Go on?")
    board.cancel("t")
    assert board.questions() == []
