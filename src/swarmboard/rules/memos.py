"""What a task remembers between its steps: results of `once` and `effect`, and answers to `ask`."""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from swarmboard.model.checks import check_integer, check_name, check_optional_seconds, check_reason
from swarmboard.model.errors import Invalid, NotFound
from swarmboard.model.paths import owned
from swarmboard.model.results import Question, as_datetime
from swarmboard.model.rows import Record, Space, TaskRow
from swarmboard.model.values import NULL, decode, digest, dumps, text_of
from swarmboard.rules import holds, lifecycle, schemas
from swarmboard.rules.command import Command
from swarmboard.rules.draft import Draft
from swarmboard.rules.posting import new_ids
from swarmboard.rules.transactions import Reads, first_conflict

Purpose = Literal["once", "effect"]


class Memo(Struct, omit_defaults=True):
    value: Raw = NULL
    #: It holds while these are unchanged.
    reads: Reads | None = None
    #: A digest of all else that it was made from.
    basis: str = ""
    round: int = 0
    #: The claim of the step that made it.
    claim: int = 0
    #: For a question that nobody answered in time, the task's `retries` then.
    timed_out: int | None = None


_decode_memo = msgspec.json.Decoder(Memo).decode


def _key(task_id: str, purpose: str, name: str | int) -> str:
    return owned(task_id, f"{purpose}/{name}")


def _load(draft: Draft, key: str) -> Memo | None:
    record = draft.get(Space.MEMO, key)
    return _decode_memo(record.value) if record and record.value else None


def _load_valid(draft: Draft, task: TaskRow, key: str, basis: str) -> Memo | None:
    memo = _load(draft, key)
    if memo is None or (memo.round, memo.basis) != (task.detail.round, basis):
        return None
    return None if memo.reads and first_conflict(draft, memo.reads) else memo


class Recall(Command[Memo | None]):
    """Give what `once` or `effect` stored under a name, if it still holds.

    Before an effect that has yet to run, this also checks the step's `reads`.
    """

    purpose: Purpose
    name: str
    basis: str = ""
    reads: Reads | None = None

    def __post_init__(self) -> None:
        self.name = check_name(self.name, "name")

    def decide(self, draft: Draft) -> Memo | None:
        task = holds.running_task(draft)
        key = _key(task.id, self.purpose, self.name)
        if self.purpose == "once":
            return _load_valid(draft, task, key, self.basis)
        if self.reads and (conflict := first_conflict(draft, self.reads)):
            raise conflict
        return _load(draft, key)


class Remember(Command[None]):
    """Store the result of `once` or `effect`.

    An effect has happened, so it is recorded even for a step that has since lost its task.
    """

    purpose: Purpose
    name: str
    value: Raw = NULL
    basis: str = ""
    reads: Reads | None = None
    #: The step's claim, as the caller of an effect carries none.
    claim: int = 0

    def __post_init__(self) -> None:
        self.name = check_name(self.name, "name")

    def decide(self, draft: Draft) -> None:
        is_once = self.purpose == "once"
        task = (
            holds.running_task(draft)
            if is_once
            else lifecycle.existing_task(draft, self.by.task or "")
        )
        key = _key(task.id, self.purpose, self.name)
        if not is_once and _load(draft, key):
            return
        claim = self.by.claim or self.claim
        memo = Memo(self.value, self.reads, self.basis, task.detail.round, claim)
        draft.put(Space.MEMO, key, dumps(memo))
        draft.emit(self.purpose, value=dumps({"name": self.name, "result": self.value}))
        if not task.detail.has_memos:
            lifecycle.save(draft, lifecycle.with_detail(task, has_memos=True))


class Ask(Command[Memo | None]):
    """Give the answer to the step's nth question, or ask it and end the step."""

    number: int
    question: str
    schema: Raw
    reads: Reads
    details: Raw = NULL
    basis: str = ""
    timeout: float | None = None

    def __post_init__(self) -> None:
        self.number = check_integer(self.number, "question number")
        self.timeout = check_optional_seconds(self.timeout, "timeout", positive=True)
        schemas.validator(text_of(self.schema))

    def decide(self, draft: Draft) -> Memo | None:
        task = holds.running_task(draft)
        key = _key(task.id, "ask", self.number)
        basis = digest([self.question, decode(self.details), decode(self.schema), self.basis])
        memo = _load_valid(draft, task, key, basis)
        if memo and memo.timed_out in (None, task.detail.retries):
            return memo
        # Nobody should be asked about what has changed already.
        if conflict := first_conflict(draft, self.reads):
            raise conflict
        (question_id,) = new_ids(1)
        asked = {"question": self.question, "details": self.details, "schema": self.schema}
        unanswered = Memo(NULL, self.reads, basis, task.detail.round, self.by.claim or 0)
        stored = {**asked, "task": task.id, "key": key, "memo": unanswered}
        draft.put(Space.QUESTION, question_id, dumps(stored))
        task = lifecycle.with_detail(task, question=question_id, has_memos=True)
        lifecycle.requeue(
            draft,
            task,
            "task.asked",
            {"id": question_id, **asked},
            delay=self.timeout or 0,
            attempts=task.attempts - 1,
        )
        return None


def question_in(record: Record) -> Question:
    data = record.data
    fields = (data[name] for name in ("task", "question", "details", "schema"))
    return Question(record.key, *fields, record.agent, as_datetime(record.time))  # type: ignore[call-arg]


class Answer(Command[None]):
    """Answer a question, so that its task runs again."""

    id: str
    value: Raw
    reason: str | None = None

    def __post_init__(self) -> None:
        self.id = check_name(self.id, "question id")
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> None:
        draft.reason = self.reason
        question = draft.get(Space.QUESTION, self.id)
        if question is None:
            raise NotFound(
                f"There is no open question {self.id!r}. It may have been answered or withdrawn."
            )
        if found := schemas.misfit(dumps(question.data["schema"]), text_of(self.value)):
            raise Invalid(f"The answer does not fit its question: {found[1]}", field=found[0])
        logged = {"id": self.id, "answer": self.value}
        _settle(draft, question, "task.answered", logged, value=self.value)


def time_out(draft: Draft, task: TaskRow, question_id: str) -> None:
    if question := draft.get(Space.QUESTION, question_id):
        logged = {"id": question_id}
        _settle(draft, question, "task.unanswered", logged, timed_out=task.detail.retries)


def _settle(draft: Draft, question: Record, event: str, logged: Any, **outcome: Any) -> None:
    data = question.data
    draft.put(Space.MEMO, data["key"], dumps(replace(_decode_memo(dumps(data["memo"])), **outcome)))
    draft.erase(Space.QUESTION, question.key)
    task = lifecycle.existing_task(draft, data["task"])
    lifecycle.requeue(draft, lifecycle.with_detail(task, question=None), event, logged)
