"""How a task moves between statuses, and what that does to the tasks that wait for it."""

import random
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from swarmboard.model.errors import NotFound
from swarmboard.model.paths import owned
from swarmboard.model.results import FINISHED, Status
from swarmboard.model.rows import PLAIN, Detail, Gate, Space, TaskRow, after
from swarmboard.model.values import dumps
from swarmboard.rules import holds, parking
from swarmboard.rules.draft import Draft
from swarmboard.rules.lines import Line

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 300
_TRAIL_LENGTH = 12
_EVENTS = {status: f"task.{status.lower()}" for status in FINISHED}
# Its own generator, so that a program which seeds `random` does not line its workers up.
_jitter = random.SystemRandom()


def no_such_task(task_id: str) -> NotFound:
    return NotFound(f"There is no task {task_id!r} on this board.")


def existing_task(draft: Draft, task_id: str) -> TaskRow:
    task = draft.task(task_id)
    if task is None:
        raise no_such_task(task_id)
    return task


def with_detail(task: TaskRow, **changes: Any) -> TaskRow:
    return replace(task, detail=replace(task.detail, **changes))


def save(draft: Draft, task: TaskRow, **changes: Any) -> TaskRow:
    task = replace(task, version=draft.version, **changes)
    draft.put_task(task)
    return task


def resting_status(detail: Detail) -> Status:
    """The status of an unfinished task that nobody runs."""
    return Status.WAITING if detail.unmet or detail.queued or detail.question else Status.PENDING


def gate_of(detail: Detail) -> int:
    return Gate.RULED if detail.locks or detail.contested else Gate.OPEN


def extended_trail(detail: Detail, hop: str) -> tuple[str, ...]:
    """The latest distinct hops that led to a task, with which a cycle can be named."""
    return (*(earlier for earlier in detail.trail if earlier != hop), hop)[-_TRAIL_LENGTH:]


def requeue(
    draft: Draft, task: TaskRow, event: str, value: Any = None, *, delay: float = 0, **changes: Any
) -> TaskRow:
    """End the task's step, if any, and leave the task for another."""
    draft.emit(event, value=None if value is None else dumps(value), task=task.id)
    was_running = task.status is Status.RUNNING
    task = save(
        draft,
        _let_go(draft, task),
        status=resting_status(task.detail),
        gate=gate_of(task.detail),
        agent=None,
        expires=after(delay) if delay > 0 else None,
        **changes,
    )
    if was_running and task.detail.unmet:  # a dependency was retried while it ran
        _send_back(draft, task)
        return existing_task(draft, task.id)
    return task


def fail_attempt(
    draft: Draft, task: TaskRow, report: dict[str, Any], *, retry: bool, waited: float = 0
) -> TaskRow:
    """Use up an attempt. `report` has the outcome and the error; `waited` counts as backoff."""
    task = with_detail(task, error=report["error"])
    if not retry or task.attempts >= task.detail.max_attempts:
        return finish(draft, task, Status.FAILED, dumps(report))
    backoff = min(_FIRST_BACKOFF * 2 ** min(task.attempts - 1, 20), _LONGEST_BACKOFF)
    delay = backoff * _jitter.uniform(0.5, 1) - waited
    return requeue(draft, task, "task.retrying", report, delay=delay)


def finish(
    draft: Draft, task: TaskRow, status: Status, value: str | None, result: str | None = None
) -> TaskRow:
    """End the task for good, and pass the news on to its dependents."""
    if task.detail.subscription and status is Status.COMPLETED:
        _cancel_needless_run(draft, task)
    task = _close(draft, task, status, value, result)
    if task.detail.has_dependents:
        ended = deque([task])
        while ended:
            ended.extend(_tell_dependents(draft, ended.popleft()))
    return task


def revive(draft: Draft, task: TaskRow) -> TaskRow:
    """Start a failed or cancelled task afresh, and the dependents that failed for want of it."""
    first = _reopen(draft, task)
    revived = [first]
    for each in revived:
        for dependent in _dependents(draft, each):
            detail = dependent.detail
            if detail.allow_failed:
                _reconsider(draft, with_detail(dependent, unmet=detail.unmet + 1))
                continue
            dependent = save(draft, with_detail(dependent, broken=detail.broken - 1))
            if detail.failed_by_dependency and not dependent.detail.broken:
                revived.append(_reopen(draft, dependent))
    if any(each.status is Status.WAITING for each in revived):
        _send_back(draft, first)
    return existing_task(draft, first.id)


def join_serial(draft: Draft, task_id: str, detail: Detail) -> Detail:
    if detail.serial is None:
        return detail
    line = Line(draft, Space.SERIAL, detail.serial)
    place = line.push(task_id)
    return replace(detail, place=place, queued=place != line.first)


def fail_for_dependency(draft: Draft, task: TaskRow, dependency: TaskRow) -> TaskRow:
    fate = "failed" if dependency.status is Status.FAILED else "was cancelled"
    error = f"It depends on task {dependency.id!r}, which {fate}."
    task = with_detail(task, error=error, failed_by_dependency=True)
    return _close(draft, task, Status.FAILED, dumps({"error": error}), None)


def _close(
    draft: Draft, task: TaskRow, status: Status, value: str | None, result: str | None
) -> TaskRow:
    draft.emit(_EVENTS[status], None, value, task.id)
    if task.detail is not PLAIN:
        task = _let_go(draft, task)
        if task.detail.question:
            draft.erase(Space.QUESTION, task.detail.question)
            task = with_detail(task, question=None)
        if task.status is Status.PENDING:
            task = _stop_wanting_paths(draft, task)
        if task.detail.serial is not None:
            _leave_serial(draft, task, task.detail.serial)
    task = replace(task, version=draft.version, status=status, expires=None, result=result)
    draft.put_task(task)
    return task


def _cancel_needless_run(draft: Draft, done: TaskRow) -> None:
    """A subscription's run that started over after a change has done the work of the next.

    That one would pay, ask and act again for the same value.
    """
    line = Line(draft, Space.SERIAL, done.detail.serial or "")
    waiting = draft.task(line.at(line.last)) if line.last > line.first else None
    if not waiting or waiting.status is not Status.WAITING or waiting.kind != done.kind:
        return
    if done.detail.round or waiting.detail.retries or waiting.detail.has_dependents:
        return
    memos = draft.under(Space.MEMO, owned(done.id)) if done.detail.has_memos else []
    claims = [done.claim or 0, *(memo.data.get("claim", 0) for memo in memos)]
    if min(claims) > waiting.version:
        waiting = with_detail(waiting, error=f"Task {done.id!r} has handled its change.")
        _close(draft, waiting, Status.CANCELLED, None, None)


def _reopen(draft: Draft, task: TaskRow) -> TaskRow:
    detail = replace(
        task.detail,
        error=None,
        failed_by_dependency=False,
        contested=(),
        conflicts=0,
        lost_turns=0,
        blocks=0,
        parked_on=None,
        parked_since=None,
        retries=task.detail.retries + 1,
    )
    task = replace(task, detail=join_serial(draft, task.id, detail))
    return requeue(draft, task, "task.retried", attempts=0)


def _send_back(draft: Draft, task: TaskRow) -> None:
    """Move a task and all that waits for it to the back of their serial lines.

    A retried task is last in its own, so one that stayed ahead of it could wait for ever.
    """
    found, seen = [task], {task.id}
    for each in found:
        for dependent in _dependents(draft, each):
            if dependent.status is Status.WAITING and dependent.id not in seen:
                seen.add(dependent.id)
                found.append(dependent)
    for each in sorted(found, key=lambda waiting: waiting.position):
        if (serial := each.detail.serial) is not None:
            waiting = existing_task(draft, each.id)
            _leave_serial(draft, waiting, serial)
            _reconsider(draft, replace(waiting, detail=join_serial(draft, each.id, waiting.detail)))


def _let_go(draft: Draft, task: TaskRow) -> TaskRow:
    """Release the locks and turns of the task's step."""
    detail = task.detail
    if not (detail.held or detail.turns):
        return task
    for path in detail.turns:
        draft.erase(Space.TURN, path)
    parking.wake_overlapping(draft, detail.turns)
    holds.drop_locks(draft, detail.held, "lock.released", task.id)
    return with_detail(task, held=(), turns=())


def _dependents(draft: Draft, task: TaskRow) -> Iterator[TaskRow]:
    """Each is read when it is reached, as a change to one can move the next up in a line."""
    if not task.detail.has_dependents:
        return iter(())
    ids = [edge.data for edge in draft.under(Space.DEPENDENT, owned(task.id))]
    draft.preload((Space.TASK, task_id) for task_id in ids)
    return filter(None, map(draft.task, ids))


def _tell_dependents(draft: Draft, task: TaskRow) -> list[TaskRow]:
    """Returns the dependents that fail with it."""
    failed = []
    for dependent in _dependents(draft, task):
        detail = dependent.detail
        if task.status is Status.COMPLETED or detail.allow_failed:
            _reconsider(draft, with_detail(dependent, unmet=detail.unmet - 1))
            continue
        dependent = save(draft, with_detail(dependent, broken=detail.broken + 1))
        if dependent.status not in FINISHED:
            failed.append(fail_for_dependency(draft, dependent, task))
    return failed


def _reconsider(draft: Draft, task: TaskRow) -> None:
    """Save a task of which what it waits for has changed."""
    status = task.status
    if status is Status.WAITING or status is Status.PENDING:
        status = resting_status(task.detail)
    if status is not task.status:
        draft.emit("task.ready" if status is Status.PENDING else "task.waiting", task=task.id)
        if status is Status.WAITING:
            task = _stop_wanting_paths(draft, task)
    save(draft, task, status=status)


def _stop_wanting_paths(draft: Draft, task: TaskRow) -> TaskRow:
    """For a task that is about to stop being PENDING, other than by a claim."""
    if task.gate == Gate.PARKED:
        task = with_detail(task, parked_on=None, parked_since=None)
        return replace(task, gate=gate_of(task.detail), expires=None)
    if task.gate == Gate.RULED:
        # It may be the one that a release woke, so the next in line takes its chance.
        parking.end_head_start(draft, task.id)
        parking.wake(draft, {*task.detail.locks, *task.detail.contested})
    return task


def _leave_serial(draft: Draft, task: TaskRow, serial: str) -> None:
    """Let the next task run. One that ends further back in the line is skipped when reached."""
    line = Line(draft, Space.SERIAL, serial)
    if not line or task.detail.place != line.first or line.at(line.first) != task.id:
        return
    line.pop()
    while line:
        behind = draft.task(line.at(line.first))
        if (
            behind
            and behind.status not in FINISHED
            and (behind.detail.serial, behind.detail.place) == (serial, line.first)
        ):
            _reconsider(draft, with_detail(behind, queued=False))
            return
        line.pop()
