"""Counts of tasks, taken once and then kept right from the log."""

import threading
import time
from collections import Counter
from functools import lru_cache

from swarmboard.engine.queries.tasks import CountTasks
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.results import FINISHED, Status, TaskCount
from swarmboard.model.values import decode
from swarmboard.server.hosting import MOST_BOARDS
from swarmboard.store.tables import BY_TASK

WAITING, PENDING, RUNNING, COMPLETED, FAILED, CANCELLED = Status
_RESTING = {WAITING, PENDING}
_UNFINISHED = {WAITING, PENDING, RUNNING}
#: For each event, the statuses that its task may have had before it, and after it.
_MOVES: dict[str, tuple[set[Status], set[Status]]] = {
    "task.posted": (set(), _RESTING),
    "task.ready": ({WAITING}, {PENDING}),
    "task.waiting": (_RESTING, {WAITING}),
    "task.claimed": ({PENDING}, {RUNNING}),
    "task.asked": ({RUNNING}, {WAITING}),
    "task.answered": ({WAITING}, _RESTING),
    "task.unanswered": ({WAITING}, _RESTING),
    "task.handed_off": ({RUNNING}, _RESTING),
    "task.retrying": ({RUNNING}, _RESTING),
    "task.conflict": ({RUNNING}, _RESTING),
    "task.blocked": ({RUNNING}, _RESTING),
    "task.released": ({RUNNING}, _RESTING),
    "task.completed": ({RUNNING}, {COMPLETED}),
    "task.failed": (_UNFINISHED, {FAILED}),
    "task.cancelled": (_UNFINISHED, {CANCELLED}),
    "task.retried": ({FAILED, CANCELLED}, _RESTING),
}
_UNKNOWN = (set(Status), set(Status))
# Following an event costs about what counting this many tasks does.
_TASKS_PER_EVENT = 20
_FEW_EVENTS = 1000
# A compaction drops tasks without an event, so on a compacted board a count grows stale. It is
# taken again after this many times what it took.
_SHELF_LIFE = 100

# One statement, so that the tasks are as these events left them.
_NEWS = """
SELECT type, task, CASE WHEN type = 'task.handed_off' THEN value END,
    CASE WHEN type LIKE 'task.%' THEN (
        SELECT status || ' ' || kind FROM swarmboard.task_rows WHERE board = $1 AND id = event.task
    ) END
FROM swarmboard.log AS event WHERE board = $1 AND revision > $2 ORDER BY revision, seq LIMIT $3
"""
_LAST_MOVE = f"""(revision, seq) = (
    SELECT revision, seq FROM swarmboard.log
    WHERE board = $1 AND task >= given_key AND (task, revision) <= (given_key, $3)
        AND {BY_TASK} AND type LIKE 'task.%'
    ORDER BY task DESC, revision DESC, seq DESC LIMIT 1
)"""


class Tally:
    """How many tasks of each kind have each of some statuses."""

    def __init__(self, statuses: set[Status]) -> None:
        self._statuses = statuses
        self._counts: Counter[tuple[Status, str]] = Counter()
        self._revision: int | None = None
        self._floor, self._stale_at = 0, 0.0
        self._lock = threading.Lock()

    def current(self, reader: Reader) -> list[TaskCount]:
        with self._lock:
            if self._revision is None or not self._follow(reader, self._revision):
                self._count(reader)
            return [TaskCount(*group, count) for group, count in self._counts.items() if count]

    def _count(self, reader: Reader) -> None:
        start = time.monotonic()
        found = CountTasks(sorted(self._statuses)).run(reader)
        self._counts = Counter({(each.status, each.kind): each.count for each in found})
        self._revision, self._floor = reader.head.revision, reader.head.floor
        self._stale_at = start + _SHELF_LIFE * (time.monotonic() - start)

    def _follow(self, reader: Reader, since: int) -> bool:
        """Apply the events after a revision. False if they are too many, or leave a doubt."""
        most = _FEW_EVENTS + self._counts.total() // _TASKS_PER_EVENT
        news = reader.timely_rows(_NEWS, since, most)
        head = reader.head
        is_stale = head.floor != self._floor or (head.floor and time.monotonic() > self._stale_at)
        if len(news) == most or head.revision < since or is_stale:
            return False

        before: dict[str, set[Status]] = {}
        kinds_before: dict[str, str] = {}
        now: dict[str, str] = {}
        for event, task, handoff, state in news:
            if state is not None:
                before.setdefault(task, _MOVES.get(event, _UNKNOWN)[0])
                now[task] = state
                if handoff is not None and task not in kinds_before:
                    kinds_before[task] = decode(handoff)["from"]
        if unsure := [task for task, statuses in before.items() if self._is_unsure(statuses)]:
            for task, event in reader.each(unsure, "task, type", "log", _LAST_MOVE, since):
                before[task] = before[task] & _MOVES.get(event, _UNKNOWN)[1]
            if any(self._is_unsure(before[task]) for task in unsure):
                return False

        for task, state in now.items():
            status, _, kind = state.partition(" ")
            if status in self._statuses:
                self._counts[Status(status), kind] += 1
            for earlier in before[task] & self._statuses:
                self._counts[earlier, kinds_before.get(task, kind)] -= 1
        self._revision = head.revision
        return True

    def _is_unsure(self, statuses: set[Status]) -> bool:
        return len(statuses) > 1 and not self._statuses.isdisjoint(statuses)


class Tallies:
    """The tallies of a server's boards, by id."""

    def __init__(self) -> None:
        # The log does not always tell WAITING from PENDING. Such a doubt has only the unfinished
        # tasks counted again.
        self.of = lru_cache(MOST_BOARDS)(lambda _: (Tally(_UNFINISHED), Tally(set(FINISHED))))


class Counts(Query[list[TaskCount]]):
    """What `CountTasks` gives, at a cost that follows the changes since it was last asked."""

    tallies: Tallies

    def run(self, reader: Reader) -> list[TaskCount]:
        counts = [each for tally in self.tallies.of(reader.board) for each in tally.current(reader)]
        return sorted(counts, key=lambda each: (each.status, each.kind))
