"""Posting, cancelling and retrying tasks."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter, is_not
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from swarmboard.model.checks import (
    check_commit_size,
    check_id,
    check_integer,
    check_name,
    check_reason,
    check_seconds,
)
from swarmboard.model.errors import Conflict, Invalid
from swarmboard.model.paths import check_paths, owned
from swarmboard.model.results import FINISHED, Status, Task
from swarmboard.model.rows import NEXT, PLAIN, Detail, Gate, Space, TaskRow, after
from swarmboard.model.values import check_several, decode, digest, dumps, text_of
from swarmboard.rules import lifecycle
from swarmboard.rules.command import Command, Landed
from swarmboard.rules.draft import Draft

_INT32 = 2**31 - 1
_simple_options = attrgetter("priority", "max_attempts", "delay", "allow_failed")
_USUAL_OPTIONS = (0, 3, 0, False)


def new_ids(count: int) -> list[str]:
    """Random ids that sort by time, which keeps index writes together."""
    start = f"{time.time_ns() // 1000 % 2**52:013x}{os.urandom(5).hex()}"
    if count == 1:
        return [start]
    first = 10 ** len(str(count))  # so that all have as many digits
    return [start + str(number) for number in range(first, first + count)]


class NewTasks(Struct, omit_defaults=True):
    """Tasks that differ only in id and context."""

    kind: str
    contexts: list[Raw]
    ids: list[str] | None = None
    priority: int = 0
    delay: float = 0
    max_attempts: int = 3
    depends_on: Sequence[str] = ()
    allow_failed: bool = False
    serial: str | None = None
    locks: Sequence[str] = ()
    #: The ids are random ones, so nobody expects to find them on the board.
    random_ids: bool = False

    def __post_init__(self) -> None:
        self.kind = check_name(self.kind, "kind")
        if self.ids is None:
            self.ids, self.random_ids = new_ids(len(self.contexts)), True
        else:
            self.ids = [check_id(task_id) for task_id in check_several(self.ids, "ids")]
        if len(self.ids) != len(self.contexts):
            raise Invalid(f"There are {len(self.ids)} ids for {len(self.contexts)} contexts.")
        if any(map(is_not, _simple_options(self), _USUAL_OPTIONS)):
            self.priority = check_integer(self.priority, "priority", -_INT32, _INT32)
            self.max_attempts = check_integer(self.max_attempts, "max_attempts", 1, _INT32)
            self.delay = check_seconds(self.delay, "delay")
            self.allow_failed = bool(self.allow_failed)
        if self.serial is not None:
            self.serial = check_name(self.serial, "serial")
        if self.depends_on != ():
            needed = check_several(self.depends_on, "depends_on")
            self.depends_on = tuple(dict.fromkeys(map(check_id, needed)))
        if self.locks != ():
            self.locks = tuple(check_paths(self.locks))
        if len(self.contexts) > 1 or self.depends_on:
            check_commit_size(self.changes, self.size)

    @property
    def changes(self) -> int:
        # Each dependency is a row of its own; one task may have as many as a commit allows.
        return len(self.contexts) * max(1, len(self.depends_on))

    @property
    def size(self) -> int:
        return sum(map(len, self.contexts))


def post_tasks(draft: Draft, new: NewTasks, detail: Detail = PLAIN) -> list[TaskRow]:
    """Post tasks, as children of the caller's task if it has one."""
    ids = new.ids or []
    cause = _cause(draft)
    detail = _detail_for(draft, new, cause, detail)
    dependencies = _load_dependencies(draft, new)
    if dependencies:
        detail = _count_dependencies(detail, dependencies)
    if not draft.hopeful:
        draft.preload((Space.TASK, task_id) for task_id in ids)
    # The store refuses an id that exists, which is guard enough for random ones.
    unheard_of = draft.hopeful and new.random_ids
    like, logged = _template(new, cause, detail), _logged(new.kind)
    tasks = []
    for task_id, raw in zip(ids, new.contexts, strict=True):
        context = text_of(raw)
        if (not unheard_of or draft.is_written(Space.TASK, task_id)) and not draft.within(
            Space.TASK, task_id, 0, 0
        ):
            tasks.append(_posted_before(draft, task_id, context, new, detail))
            continue
        position = draft.next_position()
        task = replace(like, id=task_id, position=position, version=draft.version, context=context)
        if detail.serial is not None:
            own = lifecycle.join_serial(draft, task_id, detail)
            task = replace(task, detail=own, status=lifecycle.resting_status(own))
        draft.put_task(task)
        draft.emit("task.posted", None, f"{logged}{context}}}", task_id)
        tasks.append(_link_dependencies(draft, task, dependencies) if dependencies else task)
    return tasks


def _cause(draft: Draft) -> TaskRow | None:
    return draft.task(draft.by.task) if draft.by.task else None


def _template(new: NewTasks, cause: TaskRow | None, detail: Detail) -> TaskRow:
    """A new task's row, but for its id, position, version and context."""
    like = _plain_task(new.kind)
    if detail is PLAIN and not (new.priority or new.delay):
        return like
    return replace(
        like,
        status=lifecycle.resting_status(detail),
        priority=new.priority,
        expires=after(new.delay) if new.delay else None,
        gate=lifecycle.gate_of(detail),
        root=(cause.root or cause.id) if cause else None,
        detail=detail,
    )


@lru_cache(maxsize=256)
def _plain_task(kind: str) -> TaskRow:
    return TaskRow(
        id="",
        kind=kind,
        status=Status.PENDING,
        priority=0,
        position=NEXT,
        version=NEXT + 1,
        claim=None,
        expires=None,
        agent=None,
        attempts=0,
        gate=Gate.OPEN,
        root=None,
        context="null",
        result=None,
        detail=PLAIN,
        created=NEXT,
        updated=NEXT,
    )


@lru_cache(maxsize=256)
def _logged(kind: str) -> str:
    """A `task.posted` event's value, up to where its context and a closing brace go."""
    return f'{{"kind":{dumps(kind)},"context":'


def origin_of(task: TaskRow) -> str:
    return task.detail.origin or digest([task.kind, decode(task.context)])


def _detail_for(draft: Draft, new: NewTasks, cause: TaskRow | None, detail: Detail) -> Detail:
    changes: dict[str, Any] = {}
    if new.max_attempts != detail.max_attempts:
        changes["max_attempts"] = new.max_attempts
    if new.serial is not None:
        # Apart from the lines of subscriptions, whose names start with a digit.
        changes["serial"] = f"={new.serial}"
    if new.locks:
        changes["locks"] = new.locks
    if new.depends_on:
        changes["allow_failed"] = new.allow_failed
    if draft.by.trace:
        changes["trace"] = draft.by.trace
    if cause:
        deed = f"posted {new.kind!r}" if detail.key is None else f"changed {detail.key!r}"
        changes["parent"] = cause.id
        changes["depth"] = cause.detail.depth + 1
        changes["trail"] = lifecycle.extended_trail(cause.detail, f"{draft.by.agent!r} {deed}")
    return replace(detail, **changes) if changes else detail


def _load_dependencies(draft: Draft, new: NewTasks) -> list[TaskRow]:
    if not new.depends_on:
        return []
    draft.preload((Space.TASK, task_id) for task_id in new.depends_on)
    return [lifecycle.existing_task(draft, task_id) for task_id in new.depends_on]


def _count_dependencies(detail: Detail, dependencies: list[TaskRow]) -> Detail:
    incomplete = [task for task in dependencies if task.status is not Status.COMPLETED]
    failed = sum(task.status in FINISHED for task in incomplete)
    if detail.allow_failed:
        return replace(detail, has_dependencies=True, unmet=len(incomplete) - failed)
    return replace(detail, has_dependencies=True, unmet=len(incomplete), broken=failed)


def _link_dependencies(draft: Draft, task: TaskRow, dependencies: list[TaskRow]) -> TaskRow:
    draft.put(Space.NEEDS, task.id, dumps([dependency.id for dependency in dependencies]))
    for dependency in dependencies:
        draft.put(Space.DEPENDENT, owned(dependency.id, task.id), dumps(task.id))
        if not dependency.detail.has_dependents and dependency.status is not Status.COMPLETED:
            lifecycle.save(draft, lifecycle.with_detail(dependency, has_dependents=True))
    if not task.detail.broken:
        return task
    failed = next(d for d in dependencies if d.status in (Status.FAILED, Status.CANCELLED))
    return lifecycle.fail_for_dependency(draft, task, failed)


def _posted_before(
    draft: Draft, task_id: str, context: str, new: NewTasks, detail: Detail
) -> TaskRow:
    task = lifecycle.existing_task(draft, task_id)
    needs = draft.get(Space.NEEDS, task_id) if task.detail.has_dependencies else None
    compared = {
        "kind or context": (origin_of(task), digest([new.kind, decode(context)])),
        "priority": (task.priority, new.priority),
        "depends_on": (needs.data if needs else [], list(new.depends_on)),
        **{
            name: (getattr(task.detail, name), getattr(detail, name))
            for name in ("max_attempts", "allow_failed", "serial", "locks")
        },
    }
    for name, (before, now) in compared.items():
        if before != now:
            raise Conflict(
                f"Task {task_id!r} was already posted with another {name}. Use a new id.",
                key=task_id,
            )
    return task


class Post(Command[list[Task]]):
    """Post tasks. An id that was posted before with the same input gives that task."""

    tasks: NewTasks
    reason: str | None = None

    def __post_init__(self) -> None:
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> TaskRow | list[TaskRow]:
        """Returns the tasks, or for a run of plain ones, the row that they are all like."""
        draft.reason = self.reason
        new = self.tasks
        # The batch's later commits cannot see a run, so nothing may lead them to its tasks.
        is_linked = new.depends_on or new.serial or draft.by.task
        # Over HTTP, any ids can be called random.
        are_ours = new.random_ids and "".join(new.ids or ()).isalnum()
        if is_linked or not (draft.hopeful and are_ours and new.ids):
            return post_tasks(draft, new)
        like = _template(new, None, _detail_for(draft, new, None, PLAIN))
        draft.post_run(like, new.ids, [*map(text_of, new.contexts)], _logged(new.kind))
        return like

    def answer(self, decided: TaskRow | list[TaskRow], landed: Landed) -> list[Task]:
        if isinstance(decided, list):
            return [task.public(landed.time) for task in decided]
        like = decided.public(landed.time)
        tasks = []
        for task_id, context in zip(self.tasks.ids or (), self.tasks.contexts, strict=True):
            tasks.append(replace(like, id=task_id, context=decode(context), root=task_id))
        return tasks


class _TaskCommand(Command[Task]):
    id: str
    reason: str | None = None

    def __post_init__(self) -> None:
        self.id = check_id(self.id)
        self.reason = check_reason(self.reason)

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.TASK, self.id)]

    def answer(self, decided: TaskRow, landed: Landed) -> Task:
        return decided.public(landed.time)


class Cancel(_TaskCommand):
    """Cancel a task, and with `descendants` all that it caused. Finished tasks stay as they are."""

    descendants: bool = False

    def decide(self, draft: Draft) -> TaskRow:
        draft.reason = self.reason
        task = lifecycle.existing_task(draft, self.id)
        doomed = [task.id, *(self._descendants(draft, task) if self.descendants else ())]
        draft.preload((Space.TASK, task_id) for task_id in doomed)
        # Newest first, so that a dependent is cancelled before it fails with its dependency.
        for task_id in reversed(doomed):
            found = draft.task(task_id)
            if found and found.status not in FINISHED:
                lifecycle.finish(draft, found, Status.CANCELLED, None)
        return lifecycle.existing_task(draft, self.id)

    @staticmethod
    def _descendants(draft: Draft, task: TaskRow) -> list[str]:
        children = defaultdict(list)
        for member in draft.tree(task.root or task.id):
            children[member.detail.parent].append(member)
        found = children.pop(task.id, [])
        for member in found:
            found.extend(children.pop(member.id, ()))
        return [member.id for member in sorted(found, key=lambda member: member.position)]


class Retry(_TaskCommand):
    """Run a failed or cancelled task again. `fresh` voids what `once` and `ask` stored."""

    fresh: bool = False

    def decide(self, draft: Draft) -> TaskRow:
        draft.reason = self.reason
        task = lifecycle.existing_task(draft, self.id)
        if task.status not in (Status.FAILED, Status.CANCELLED):
            raise Invalid(
                f"Task {task.id!r} is {task.status}. Only a FAILED or CANCELLED one can be retried."
            )
        if task.detail.broken:
            raise Invalid(
                f"Task {task.id!r} depends on a task that failed or was cancelled. Retry that one."
            )
        if self.fresh:
            task = lifecycle.with_detail(task, round=task.detail.round + 1)
        return lifecycle.revive(draft, task)
