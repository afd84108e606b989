"""The part of a step that does no I/O: its claim, and the command for each way that it can end."""

import time
import traceback
from contextlib import suppress
from typing import Any

from msgspec import Raw

from swarmboard.client.buffered import Buffered
from swarmboard.engine.backend import Backend
from swarmboard.model.errors import (
    Conflict,
    Error,
    Invalid,
    LeaseLost,
    Locked,
    OverBudget,
    task_error_in,
)
from swarmboard.model.results import Task
from swarmboard.model.values import ABSENT, NULL, digest, encode
from swarmboard.rules.claims import Claimed
from swarmboard.rules.command import Caller, Command, step_token
from swarmboard.rules.steps import Complete, Fail, Handoff, Release, SetBack
from swarmboard.rules.transactions import Changes

_UNTOUCHED: Any = object()
_NO_TASKS: list[Task] = []


class Suspended(BaseException):
    """Ends a handler whose step has asked a question. `except Exception` lets it pass."""


class StepState(Buffered):
    #: When its handler times out, by `time.monotonic`. The timer is late if the loop is blocked.
    _due: float | None = None
    #: Its own code is ending it, so a lease that is found gone may have been given back.
    _is_ending = False
    #: What the board answered, if it refused the ending that the step sent itself.
    _refusal: Error | None = None

    def __init__(self, backend: Backend, by: Caller, claimed: Claimed, lease: float) -> None:
        task_id, claim = claimed.task.id, claimed.claim
        Buffered.__init__(self, backend, Caller(by.agent, task_id, claim, by.locks), claim)
        self._claimed = claimed
        self._context = _UNTOUCHED
        self._has_locks = claimed.has_locks
        self._needed = _NO_TASKS
        self._names: set[str] | None = None
        self._answers: tuple[Any, ...] = ()
        self._lease = backend.keeper.keep("step", step_token(task_id, claim), lease)

    def __repr__(self) -> str:
        task = self._claimed.task
        return f"<{type(self).__name__} of {task.kind!r} task {task.id!r}: {self._ended or 'open'}>"

    @property
    def task(self) -> Task:
        """The task as it was claimed."""
        if self._context is _UNTOUCHED:
            self._context = self._claimed.task.context
        return self._claimed.task

    @property
    def context(self) -> Any:
        """The task's context. Changes to it are committed with the step."""
        return self.task.context if self._context is _UNTOUCHED else self._context

    @context.setter
    def context(self, context: Any) -> None:
        self._context = context

    @property
    def dependencies(self) -> list[Task]:
        """The tasks of `depends_on`, in order, with their results."""
        return list(self._needed)

    @property
    def key(self) -> str:
        """For a subscription's task, the key that changed."""
        if self._claimed.key is None:
            raise Invalid("Only a task that a subscription posted has a `key`.")
        return self._claimed.key

    @property
    def token(self) -> str:
        """Names this claim, for `board.resume` in any process."""
        return self._lease.name

    @property
    def cancelled(self) -> bool:
        """Whether the step can no longer commit: cancelled, timed out, stopped or taken over."""
        if self._ended is None:
            return self._lease.lost and not self._is_ending
        return self._ended in ("lost", "timed out", "stopped")

    def detach(self) -> str:
        """Stop renewing the lease and keep the claim. Returns the token that resumes it."""
        self._end("detached")
        return self.token

    def _end(self, outcome: str, refusal: Error | None = None) -> None:
        """The first outcome stands."""
        if self._ended is None:
            self._ended, self._refusal = outcome, refusal
        self._backend.keeper.end(self._lease)

    def _ended_error(self) -> Error:
        task_id = self._claimed.task.id
        return LeaseLost(f"The step of task {task_id!r} has ended ({self._ended}).", task=task_id)

    def _use_name(self, purpose: str, name: str) -> None:
        self._names = self._names or set()
        if f"{purpose}/{name}" in self._names:
            raise Invalid(
                f"This step has already used {purpose}({name!r}). Give each its own name."
            )
        self._names.add(f"{purpose}/{name}")

    def _free_name(self, purpose: str, name: str) -> None:
        if self._names:
            self._names.discard(f"{purpose}/{name}")

    def _basis(self) -> str:
        """All that a stored result may rest on besides the board and the context."""
        inputs = [
            *self._answers,
            *((task.id, task.status) for task in self._needed if task.status != "COMPLETED"),
        ]
        return digest(inputs) if inputs else ""

    # Endings.

    def _check_may_commit(self) -> None:
        self._check_all_awaited()
        if self._due is not None and self._ended is None and time.monotonic() > self._due:
            raise TimeoutError("the step ran past its timeout.")

    def _completion(self, result: Any) -> Complete:
        if self._unstarted or self._due is not None:
            self._check_may_commit()
        encoded = NULL if result is None else encode(result, "result")
        return Complete(self._by, self._changes(), self._new_context(), self.reason, encoded)

    def _handing_off(self, kind: str, context: Any) -> Handoff:
        self._check_may_commit()
        merge = ABSENT if context is None else encode(context, "context")
        return Handoff(
            self._by, self._changes(), self._new_context(), self.reason, kind=kind, merge=merge
        )

    def _failure(self, error: BaseException | str, *, retry: bool) -> Fail:
        if not isinstance(error, BaseException):
            return Fail(self._by, str(error), None, retry)
        # A SyntaxError starts with indented lines that show its place.
        lines = traceback.format_exception_only(error)
        summary = next((line for line in lines if not line.startswith(" ")), lines[0]).strip()
        return Fail(self._by, summary, "".join(traceback.format_exception(error)), retry)

    def _giving_up(self, error: BaseException) -> Command[Any]:
        """How to end the step when its code has raised."""
        error = cause_in(error)
        with suppress(Invalid):  # an error of the handler's own making may name no real path
            if isinstance(error, Conflict) and error.paths:
                return SetBack(self._by, list(error.paths), str(error), agent=error.agent)
            if isinstance(error, Locked) and error.key is not None:
                return SetBack(self._by, [error.key], str(error), locked=True, agent=error.agent)
        if not isinstance(error, Exception | BaseExceptionGroup):
            return Release(self._by, reason="interrupted")
        return self._failure(error, retry=not isinstance(error, OverBudget))

    def _changes(self) -> Changes | None:
        return None if self._work is None else self._work.changes(self._snapshot or 0)

    def _new_context(self) -> Raw:
        return ABSENT if self._context is _UNTOUCHED else encode(self._context, "context")


def cause_in(error: BaseException) -> BaseException:
    """Of a group, the member that decides: the only one, or one of the board's like refusals."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    first, *others = map(cause_in, error.exceptions)
    is_refusal = isinstance(first, Conflict | Locked | OverBudget)
    return first if all(is_refusal and type(other) is type(first) for other in others) else error


def outcome_of(ending: Command[Any], answer: Any) -> str | None:
    """How an ending and the board's answer leave a step. None if it is still open."""
    if isinstance(answer, Exception):
        if task_error_in(answer):
            return "failed"
        if isinstance(answer, Locked):
            return "blocked"
        if isinstance(answer, Conflict) and answer.paths:
            return "conflict"
        return "lost" if isinstance(answer, LeaseLost) else None
    if isinstance(ending, Complete):
        return "completed"
    if isinstance(ending, Fail):
        return "failed" if answer == "FAILED" else "retried"
    if isinstance(ending, SetBack):
        return "blocked" if ending.locked else "conflict"
    return "handed_off" if isinstance(ending, Handoff) else "released"
