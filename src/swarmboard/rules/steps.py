"""How a step ends. All here is by a caller who carries the task's claim."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from swarmboard.model.checks import check_name, check_reason, check_seconds
from swarmboard.model.errors import Conflict, Error, Invalid, Locked
from swarmboard.model.paths import check_paths, covers
from swarmboard.model.results import Status
from swarmboard.model.rows import PLAIN, Space, TaskRow
from swarmboard.model.values import ABSENT, NULL, decode, encode, text_of
from swarmboard.rules import holds, lifecycle, parking
from swarmboard.rules.command import Command, GivingBack
from swarmboard.rules.draft import Draft
from swarmboard.rules.posting import origin_of
from swarmboard.rules.transactions import Changes, check_changes, write_changes

CONFLICTS_BEFORE_TURN = 2
CONFLICTS_WITH_TURN = 10
# Ends a step that no turn or wait can help: it meets a new key every time, or its own lock.
_CONFLICTS_IN_ALL = 100
_CONTESTED_PATHS = 256
_ERROR_LENGTH = 4_000
_TRACEBACK_LENGTH = 64_000


def storable(text: str, length: int) -> str:
    """Any text, made storable and cut in the middle if it is long."""
    if len(text) > length:
        text = f"{text[: length // 2]} … {text[-(length // 2 - 3) :]}"
    return text.encode(errors="backslashreplace").decode()


class _Commit(Command[None]):
    """Ends a step together with its writes, or if those are refused, sets the task back."""

    changes: Changes | None = None
    #: The task's context, if the step changed it.
    context: Raw = ABSENT
    reason: str | None = None

    def wants(self) -> Iterable[tuple[str, str]]:
        return self.changes.wants() if self.changes else ()

    def decide(self, draft: Draft) -> Error | None:
        task = holds.running_task(draft)
        draft.reason = self.reason
        if self.changes is not None:
            try:
                check_changes(draft, self.changes)
                _check_turns(draft, self.changes.written)
                write_changes(draft, self.changes)
            except (Conflict, Locked) as error:
                if isinstance(error, Conflict) and not error.paths:
                    raise
                draft.rollback()
                draft.reads = None
                set_back(draft, task, error)
                return error
            # A post may have made this task a dependency.
            task = holds.running_task(draft)
        self._conclude(draft, task)
        return None

    def _conclude(self, draft: Draft, task: TaskRow) -> None:
        raise NotImplementedError


class Complete(_Commit):
    """Commit a step's writes and complete its task."""

    result: Raw = NULL

    def __post_init__(self) -> None:
        self.reason = check_reason(self.reason)

    def _conclude(self, draft: Draft, task: TaskRow) -> None:
        result = text_of(self.result)
        logged = f'{{"result":{result}}}'
        if self.context and (context := text_of(self.context)) != task.context:
            task = replace(lifecycle.with_detail(task, origin=origin_of(task)), context=context)
            logged = f'{{"result":{result},"context":{context}}}'
        if task.detail is not PLAIN and task.detail.error is not None:
            task = lifecycle.with_detail(task, error=None)
        lifecycle.finish(draft, task, Status.COMPLETED, logged, result)


class Handoff(_Commit, kw_only=True):
    """Commit a step's writes and pass its task on to another kind."""

    kind: str
    #: Its members are set on the context. If neither is an object, it replaces the context.
    merge: Raw = ABSENT

    def __post_init__(self) -> None:
        self.kind = check_name(self.kind, "kind")
        self.reason = check_reason(self.reason)

    def _conclude(self, draft: Draft, task: TaskRow) -> None:
        context = decode(self.context or task.context)
        if self.merge:
            news = decode(self.merge)
            if type(context) is type(news) is dict:
                context |= news
            elif context in ({}, None) or dict not in (type(context), type(news)):
                context = news
            else:
                raise Invalid(
                    f"The handoff of task {task.id!r} can merge only an object into an object. "
                    "To replace the context, set `step.context`.",
                    key=task.id,
                )
        raw = encode(context, "context")
        detail = task.detail
        task = lifecycle.with_detail(
            task,
            origin=origin_of(task),
            depth=detail.depth + 1,
            trail=lifecycle.extended_trail(
                detail, f"{self.by.agent!r} handed off to {self.kind!r}"
            ),
            trace=self.by.trace or detail.trace,
            round=detail.round + 1,
            error=None,
            contested=(),
            conflicts=0,
            lost_turns=0,
            blocks=0,
        )
        logged = {"from": task.kind, "kind": self.kind, "context": raw}
        lifecycle.requeue(
            draft, task, "task.handed_off", logged, kind=self.kind, context=text_of(raw), attempts=0
        )


class Fail(GivingBack[Status]):
    """End a step in failure, and give the task's status: PENDING if it will be tried again."""

    error: str
    traceback: str | None = None
    retry: bool = True

    def __post_init__(self) -> None:
        self.error = storable(self.error, _ERROR_LENGTH)
        if self.traceback is not None:
            self.traceback = storable(self.traceback, _TRACEBACK_LENGTH)

    def decide(self, draft: Draft) -> Status:
        report = {"error": self.error, "traceback": self.traceback}
        task = holds.running_task(draft)
        return lifecycle.fail_attempt(draft, task, report, retry=self.retry).status


class Release(GivingBack[None]):
    """Give a task back without using an attempt."""

    delay: float = 0
    reason: str | None = None

    def __post_init__(self) -> None:
        self.delay = check_seconds(self.delay, "delay")
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> None:
        draft.reason = self.reason
        task = holds.running_task(draft)
        lifecycle.requeue(
            draft, task, "task.released", delay=self.delay, attempts=task.attempts - 1
        )


class SetBack(GivingBack[None]):
    """End a step that met a conflict or a lock on these paths before its commit."""

    paths: list[str]
    error: str
    locked: bool = False
    agent: str | None = None

    def __post_init__(self) -> None:
        self.paths = check_paths(self.paths)
        self.error = storable(self.error, _ERROR_LENGTH)

    def decide(self, draft: Draft) -> Error | None:
        kind = Locked if self.locked else Conflict
        key = self.paths[0] if self.paths else ""
        error = kind(self.error, key=key, paths=self.paths, agent=self.agent)
        set_back(draft, holds.running_task(draft), error)
        return error if error.task_error else None


class Note(Command[None]):
    """Log a value for the caller's task."""

    value: Raw

    def decide(self, draft: Draft) -> None:
        draft.emit("note", value=text_of(self.value))


def _check_turns(draft: Draft, written: list[str]) -> None:
    for key in written:
        for turn in draft.covering(Space.TURN, key):
            if not holds.is_callers(draft, turn):
                raise holds.out_of_turn(key, turn.key, turn.agent)


def set_back(draft: Draft, task: TaskRow, error: Conflict | Locked) -> None:
    """Leave a task to run again on fresh state, in its turn if need be, with no attempt used.

    If it fails instead, `error` is marked so.
    """
    report = {"key": error.key, "agent": error.agent}
    if isinstance(error, Locked):
        _wait_for_lock(draft, task, error, report)
        return
    detail = task.detail
    had_turn = all(any(covers(turn, path) for turn in detail.turns) for path in error.paths)
    task = lifecycle.with_detail(
        task,
        conflicts=detail.conflicts + (not error.out_of_turn),
        lost_turns=detail.lost_turns + had_turn,
    )
    if task.detail.lost_turns >= CONFLICTS_WITH_TURN or task.detail.conflicts >= _CONFLICTS_IN_ALL:
        message = (
            f"The step of {task.agent!r} conflicted {task.detail.conflicts} times, even in its "
            f"turn: {error.agent!r} keeps changing {', '.join(map(repr, error.paths[:10]))}. "
            "Lock those keys, or read them with `peek`."
        )
        _give_up(draft, task, error, "conflict", message)
        return
    if error.out_of_turn or task.detail.conflicts >= CONFLICTS_BEFORE_TURN:
        task = _contesting(task, error.paths)
    lifecycle.requeue(draft, task, "task.conflict", report, attempts=task.attempts - 1)


def _wait_for_lock(draft: Draft, task: TaskRow, error: Locked, report: dict[str, Any]) -> None:
    path = error.key or ""
    if task.detail.blocks + 1 >= _CONFLICTS_IN_ALL:
        message = (
            f"The step of {task.agent!r} met a lock {_CONFLICTS_IN_ALL} times, last that of "
            f"{error.agent!r} on {path!r}. If it takes that lock itself, use `step.lock`."
        )
        _give_up(draft, task, error, "blocked", message)
        return
    task = _contesting(lifecycle.with_detail(task, blocks=task.detail.blocks + 1), [path])
    task = lifecycle.requeue(draft, task, "task.blocked", report, attempts=task.attempts - 1)
    if task.status is Status.PENDING and holds.is_held(draft, path):
        parking.park(draft, task, path)


def _give_up(draft: Draft, task: TaskRow, error: Conflict | Locked, outcome: str, why: str) -> None:
    error.task_error = storable(why, _ERROR_LENGTH)
    error.args = (f"Task {task.id!r} has failed. {error.task_error}",)
    report = {"outcome": outcome, "error": error.task_error}
    lifecycle.fail_attempt(draft, task, report, retry=False)


def _contesting(task: TaskRow, paths: Sequence[str]) -> TaskRow:
    contested = tuple(dict.fromkeys((*paths, *task.detail.contested)))
    return lifecycle.with_detail(task, contested=contested[:_CONTESTED_PATHS])
