# Generated from ../aio/tasks.py by `python -m devtools.generate_sync`. Do not edit.
"""A board's tasks, and what makes them run: subscriptions, answers and workers."""

from collections.abc import Iterable
from typing import Any, Unpack, cast

from swarmboard.client.buffered import TaskId, TaskOptions, new_tasks
from swarmboard.client.deadline import Deadline
from swarmboard.client.handle import Handle
from swarmboard.client.sync.step import Step
from swarmboard.client.sync.waiting import looks
from swarmboard.client.twins import sleep
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries.listings import Questions, Subscriptions, Workers
from swarmboard.engine.queries.tasks import (
    Attempts,
    CountTasks,
    Dependencies,
    GetTask,
    Resume,
    Tasks,
)
from swarmboard.model.batch import Topic
from swarmboard.model.checks import Duration, check_id, check_seconds
from swarmboard.model.errors import TaskFailed
from swarmboard.model.results import (
    Attempt,
    Question,
    Status,
    Subscription,
    Task,
    TaskCount,
    Worker,
)
from swarmboard.model.values import encode
from swarmboard.rules.claims import Claim, ClaimById, Claimed
from swarmboard.rules.command import Caller
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.rules.memos import Answer
from swarmboard.rules.posting import Cancel, Post, Retry
from swarmboard.rules.subscriptions import Subscribe, Unsubscribe

# Any change wakes every `wait`. So when there are many, each looks less often, and together they
# cost a fixed share of the process's time.
_FEW_WAITS = 16
_PAUSE_PER_WAIT = 0.001
_waits: set[object] = set()


class TaskMethods(Handle):
    def post(
        self,
        kind: str,
        context: Any = None,
        *,
        id: TaskId | None = None,
        reason: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> Task:
        """Post a task. An `id` that was posted before with the same input returns that task."""
        new = new_tasks(kind, [context], None if id is None else [id], options)
        return (self._backend.call(Post(self._by, new, reason)))[0]

    def post_many(
        self,
        kind: str,
        contexts: Iterable[Any],
        *,
        ids: Iterable[TaskId] | None = None,
        reason: str | None = None,
        **options: Unpack[TaskOptions],
    ) -> list[Task]:
        """Post a task for each context, in one commit."""
        new = new_tasks(kind, contexts, ids, options)
        return self._backend.call(Post(self._by, new, reason))

    def task(self, id: TaskId) -> Task | None:
        return self._backend.call(GetTask(check_id(id)))

    def tasks(
        self,
        *,
        status: Status | str | None = None,
        kind: str | None = None,
        agent: str | None = None,
        root: TaskId | None = None,
        after: TaskId | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> list[Task]:
        """Tasks in the order they were posted, from beyond the one with the id `after`."""
        query = Tasks(status, kind, agent, root, after, limit, reverse)  # type: ignore[arg-type]
        return self._backend.call(query)

    def task_counts(self) -> list[TaskCount]:
        """How many tasks there are of each status and kind."""
        return self._backend.call(CountTasks())

    def attempts(self, id: TaskId) -> list[Attempt]:
        """Every run of a task, with its agent and outcome."""
        return self._backend.call(Attempts(check_id(id)))

    def dependencies(self, id: TaskId) -> list[Task]:
        """The tasks that one depends on."""
        return self._backend.call(Dependencies(check_id(id)))

    def dependents(self, id: TaskId) -> list[Task]:
        """The tasks that depend on one."""
        return self._backend.call(Dependencies(check_id(id), reverse=True))

    def wait(self, id: TaskId, *, timeout: Duration | None = None) -> Task:
        """The task, once it is COMPLETED, FAILED or CANCELLED. Raises `TimeoutError`."""
        query, deadline = GetTask(check_id(id)), Deadline(timeout)
        status = None
        _waits.add(this_wait := object())
        try:
            for _ in looks(self._backend, Topic.CHANGE, deadline):
                if status is not None and len(_waits) > _FEW_WAITS:
                    sleep(deadline.at_most(len(_waits) * _PAUSE_PER_WAIT))
                task = self._backend.call(query)
                if task is None:
                    raise no_such_task(query.id)
                if (status := task.status).finished:
                    return task
        finally:
            _waits.discard(this_wait)
        raise TimeoutError(f"Task {query.id!r} is still {status}.")

    def result(self, id: TaskId, *, timeout: Duration | None = None) -> Any:
        """Wait for a task's result. Raises `TaskFailed` if it failed or was cancelled."""
        task = self.wait(id, timeout=timeout)
        if task.status is Status.COMPLETED:
            return task.result
        fate = f"failed: {task.error}" if task.status is Status.FAILED else "was cancelled."
        raise TaskFailed(
            f"Task {task.id!r} {fate}", task=task.id, status=task.status.value, error=task.error
        )

    def cancel(self, id: TaskId, *, descendants: bool = False, reason: str | None = None) -> Task:
        """Cancel a task, and with `descendants` all that it caused. Finished ones stay."""
        return self._backend.call(Cancel(self._by, check_id(id), reason, descendants))

    def retry(self, id: TaskId, *, fresh: bool = False, reason: str | None = None) -> Task:
        """Run a failed or cancelled task again. `fresh` voids what `once` and `ask` stored."""
        return self._backend.call(Retry(self._by, check_id(id), reason, fresh))

    def claim(
        self,
        kind: str | Iterable[str] | None = None,
        *,
        id: TaskId | None = None,
        lease: Duration = 30,
        wait: Duration | None = 0,
    ) -> Step | None:
        """Claim the next ready task of these kinds, or the one with `id`, or return None."""
        seconds = check_seconds(lease, "lease", positive=True)
        by = Caller(self.agent)
        request: Claim | ClaimById
        if id is None:
            one = isinstance(kind, str) or not isinstance(kind, Iterable)
            kinds = None if kind is None else list(cast(Iterable[str], [kind] if one else kind))
            request = Claim(by, kinds, 1, seconds)
        else:
            request = ClaimById(by, check_id(id), kind, seconds)  # type: ignore[arg-type]
        for _ in looks(self._backend, Topic.WORK, Deadline(wait, "wait")):
            for claimed in self._backend.call(request):
                return self._step(self._caller, claimed, seconds)
        return None

    def resume(self, token: str, *, lease: Duration = 30) -> Step:
        """Take up a claim by its step's token, from any process. Extends it to `lease`."""
        seconds = check_seconds(lease, "lease", positive=True)
        lookup = Resume(token)
        self._backend.call(Renew("step", [token], seconds))
        claimed = self._backend.call(lookup)
        by = Caller(claimed.task.agent or self.agent, locks=self._caller.locks)
        step = self._step(by, claimed, seconds)
        # What the claim's holder has read elsewhere is unknown here, so the snapshot stays.
        step._can_move = False
        return step

    def subscribe(self, path: str, kind: str, *, name: str | None = None) -> Subscription:
        """Post a task of `kind` for each key under a path, now and whenever one changes."""
        return self._backend.call(Subscribe(self._by, path, kind, name))

    def subscriptions(self) -> list[Subscription]:
        return self._backend.call(Subscriptions())

    def unsubscribe(self, name: str) -> None:
        self._backend.call(Unsubscribe(self._by, name))

    def questions(self) -> list[Question]:
        """The questions that wait for an answer, oldest first."""
        return self._backend.call(Questions())

    def answer(self, question_id: str, value: Any, *, reason: str | None = None) -> None:
        """Answer a question, so that its task runs again."""
        self._backend.call(Answer(self._by, question_id, encode(value, "answer"), reason))

    def workers(self) -> list[Worker]:
        """The swarms that are running, and what they serve."""
        return self._backend.call(Workers())

    def _step(self, by: Caller, claimed: Claimed, lease: float) -> Step:
        step = Step(self._backend, by, claimed, lease)
        try:
            step._load_dependencies()
        except BaseException:
            step.release()
            raise
        return step
