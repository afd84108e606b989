"""Reading tasks."""

from collections import Counter
from typing import Any, ClassVar

from msgspec.structs import replace

from swarmboard.engine.reader import TASKS, Query, Reader
from swarmboard.model.batch import NEVER
from swarmboard.model.checks import check_id, check_name, check_optional_integer, shown
from swarmboard.model.errors import Invalid
from swarmboard.model.paths import owned
from swarmboard.model.results import Attempt, Status, Task, TaskCount, as_datetime
from swarmboard.model.rows import Space, TaskRow
from swarmboard.model.values import decode
from swarmboard.rules.claims import Claimed
from swarmboard.rules.command import split_step_token
from swarmboard.rules.holds import lease_lost
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.store.bulk import Given
from swarmboard.store.tables import BY_TASK, IN_LINE, LISTED, READY, UNDER_WAY

# These name the predicates of the indexes that serve them.
_TIMED = f"{UNDER_WAY} = 1 AND expires IS NOT NULL"
_RUNNING = f"{_TIMED} AND status || '' = 'RUNNING'"
# With more kinds than this, a listing sorts each status instead.
_KINDS_BY_RANGE = 40
_OUTCOMES = {
    "task.completed": "completed",
    "task.handed_off": "handed_off",
    "task.retrying": "failed",
    "task.failed": "failed",
    "task.conflict": "conflict",
    "task.blocked": "blocked",
    "task.released": "released",
    "task.asked": "asked",
    "task.cancelled": "cancelled",
}
_TASK_EVENTS = f"""
SELECT revision, seq, type, agent, time,
    CASE WHEN type IN ('task.retrying', 'task.failed') THEN value END
FROM swarmboard.log WHERE board = $1 AND task = $2 AND {BY_TASK} AND type LIKE 'task.%'
"""


def _timely_task(reader: Reader, task_id: str) -> TaskRow | None:
    task = next(iter(reader.tasks([task_id])), None)
    reader.check_unexpired(reader.head.alarm)
    return task


def _existing_task(reader: Reader, task_id: str) -> TaskRow:
    task = _timely_task(reader, task_id)
    if task is None:
        raise no_such_task(task_id)
    return task


def _in_order(reader: Reader, ids: list[str], *, before: int = NEVER) -> list[Task]:
    """A task at or beyond the position `before` only has the id of one that was compacted."""
    found = {task.id: task for task in reader.tasks(ids) if task.position < before} if ids else {}
    return [found[task_id].public() for task_id in ids if task_id in found]


class GetTask(Query[Task | None]):
    """One task, or null."""

    quick: ClassVar[bool] = True
    id: str

    def __post_init__(self) -> None:
        self.id = check_id(self.id)

    def run(self, reader: Reader) -> Task | None:
        task = _timely_task(reader, self.id)
        return task.public() if task else None


class Tasks(Query[list[Task]]):
    """Tasks in the order they were posted, from beyond the one with the id `after`."""

    status: Status | None = None
    kind: str | None = None
    agent: str | None = None
    root: str | None = None
    after: str | None = None
    limit: int | None = None
    reverse: bool = False

    def __post_init__(self) -> None:
        if self.status is not None:
            if self.status not in list(Status):
                raise Invalid(f"The status {shown(self.status)} is not one of {', '.join(Status)}.")
            self.status = Status(self.status)
        self.kind = None if self.kind is None else check_name(self.kind, "kind")
        self.agent = None if self.agent is None else check_name(self.agent, "agent")
        self.root = None if self.root is None else check_id(self.root)
        self.after = None if self.after is None else check_id(self.after)
        self.limit = check_optional_integer(self.limit, "limit")

    def run(self, reader: Reader) -> list[Task]:
        edge = NEVER if self.reverse else 0
        if self.after is not None:
            edge = _existing_task(reader, self.after).position
        limit = NEVER if self.limit is None else self.limit
        order = f"ORDER BY position {'DESC' if self.reverse else 'ASC'} LIMIT $3"
        select = f"""{TASKS} AND position {"<" if self.reverse else ">"} $2
            AND status || '' = coalesce($4, status) AND kind || '' = coalesce($5, kind)
            AND coalesce(agent, '') = coalesce($6, agent, '')"""
        params: list[Any] = [edge, limit, self.status and self.status.value, self.kind, self.agent]
        if self.root is not None:
            params.append(self.root)
            ranges = ["root = $7", "id = $7 AND root IS NULL"]
        else:
            ranges = self._index_ranges(reader, params)
        # Each range gives its first few. One statement keeps them one snapshot.
        parts = [
            f"SELECT * FROM (SELECT * FROM wanted WHERE {one} {order}) AS part" for one in ranges
        ]
        sql = f"""WITH wanted AS NOT MATERIALIZED ({select})
            SELECT * FROM ({" UNION ALL ".join(parts)}) AS parts {order}"""
        return [TaskRow.load(row).public() for row in reader.timely_rows(sql, *params)]

    def _index_ranges(self, reader: Reader, params: list[Any]) -> list[str]:
        """A condition for each status and kind that may match."""
        statuses = [self.status] if self.status else list(Status)
        kinds = [self.kind] if self.kind else reader.kinds(statuses)
        ranges = [_RUNNING] if Status.RUNNING in statuses else []
        listed = [f"status = '{s.value}' AND {LISTED}" for s in statuses if s is not Status.RUNNING]
        if Status.PENDING in statuses:
            listed.append(IN_LINE)
        if not 0 < len(kinds) <= _KINDS_BY_RANGE:
            return ranges + listed
        for kind in kinds if listed else ():
            params.append(kind)
            ranges += [f"{each} AND kind = ${len(params) + 1}" for each in listed]
        return ranges


class CountTasks(Query[list[TaskCount]]):
    """How many tasks there are of each status and kind. It reads an index entry for each."""

    statuses: list[Status] | None = None

    def run(self, reader: Reader) -> list[TaskCount]:
        statuses = [Status(status).value for status in self.statuses or Status]
        select = "SELECT status, kind, count(*) FROM swarmboard.task_rows WHERE board = $1 AND"
        sql = f"{select} status = ANY($2) AND {LISTED} GROUP BY status, kind"
        for status, unlisted in ((Status.RUNNING, _RUNNING), (Status.PENDING, IN_LINE)):
            if status in statuses:
                sql += f" UNION ALL {select} {unlisted} GROUP BY status, kind"
        counts = Counter[tuple[str, str]]()
        for name, kind, count in reader.timely_rows(sql, statuses):
            counts[name, kind] += count
        return [TaskCount(Status(name), kind, n) for (name, kind), n in sorted(counts.items())]


class Attempts(Query[list[Attempt]]):
    """Every run of a task that the log still holds."""

    id: str

    def __post_init__(self) -> None:
        self.id = check_id(self.id)

    def run(self, reader: Reader) -> list[Attempt]:
        created = _existing_task(reader, self.id).created
        attempts: list[Attempt] = []
        for _, _, kind, agent, time, value in sorted(reader.rows(_TASK_EVENTS, self.id)):
            if kind == "task.claimed" and time >= created:
                attempts.append(Attempt(agent, as_datetime(time)))
            elif kind in _OUTCOMES and attempts and attempts[-1].end is None:
                report = {"outcome": _OUTCOMES[kind], **(decode(value) if value else {})}
                attempts[-1] = replace(attempts[-1], end=as_datetime(time), **report)
        return attempts


class Dependencies(Query[list[Task]]):
    """The tasks that one depends on, in order, or with `reverse` those that depend on it."""

    id: str
    reverse: bool = False

    def __post_init__(self) -> None:
        self.id = check_id(self.id)

    def run(self, reader: Reader) -> list[Task]:
        position = _existing_task(reader, self.id).position
        if self.reverse:
            edges = reader.under(Space.DEPENDENT, owned(self.id), newer_than=0)
            return _in_order(reader, [edge.data for edge in edges])
        needs = reader.records(Space.NEEDS, [self.id])
        return _in_order(reader, needs[0].data if needs else [], before=position)


class Resume(Query[Claimed]):
    """The claim that a step's token names, if it still stands."""

    token: str

    def __post_init__(self) -> None:
        split_step_token(self.token)

    def run(self, reader: Reader) -> Claimed:
        task_id, claim = split_step_token(self.token)
        task = _timely_task(reader, task_id)
        if task is None or task.status is not Status.RUNNING or task.claim != claim:
            raise lease_lost(task_id, task)
        return Claimed.of(task, claim)


class _OfKinds(Query[Any]):
    kinds: list[str]

    def __post_init__(self) -> None:
        self.kinds = [check_name(kind, "kind") for kind in self.kinds]


class HasWork(_OfKinds):
    """Whether a task of these kinds is running, ready, parked or due for a retry."""

    def run(self, reader: Reader) -> bool:
        # One statement, or a task could pass from one range to the other unseen.
        kinds, params = reader.store.bulk.table(Given({"kind": str}, [(k,) for k in self.kinds]))
        select = "SELECT 1 AS found FROM swarmboard.task_rows WHERE board = $1 AND"
        sql = f"""
            SELECT 1 FROM {kinds} WHERE coalesce(
                ({select} kind = given_kind AND {READY} ORDER BY priority DESC, position LIMIT 1),
                ({select} {_TIMED} AND kind || '' = given_kind AND status || '' <> 'WAITING'
                    ORDER BY expires LIMIT 1)
            ) = 1 LIMIT 1
        """
        return bool(reader.timely_rows(sql, *params))


class NextKind(_OfKinds):
    """Of these kinds, the one whose ready task comes first, or null."""

    def run(self, reader: Reader) -> str | None:
        sql = f"""SELECT -priority, position, kind FROM swarmboard.task_rows
            WHERE board = $1 AND kind = $2 AND {READY} ORDER BY priority DESC, position LIMIT 1"""
        firsts = [row for kind in self.kinds for row in reader.timely_rows(sql, kind)]
        return min(firsts)[2] if firsts else None


class PendingKinds(Query[list[str]]):
    """The kinds that have a PENDING task."""

    def run(self, reader: Reader) -> list[str]:
        return reader.kinds([Status.PENDING])
