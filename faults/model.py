"""A board, rebuilt from its log by rules of its own. It notes each rule that the log breaks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from faults.history import TAIL, Effect, Intent, States, length_name, stream_name, task_name

#: Each write under this path adds one.
COUNTERS = "count"
#: A subscription on this path posts tasks of this kind.
INBOX, ON_CHANGE = "inbox", "on-change"

_WRITES = ("put", "delete", "append", "truncate")
_ENDINGS = ("task.completed", "task.handed_off")
_FINISHED = {"task.completed": "COMPLETED", "task.failed": "FAILED", "task.cancelled": "CANCELLED"}
_REOPENED = ("task.handed_off", "task.retrying", "task.released", "task.conflict", "task.blocked")
# SQLite's clock counts milliseconds.
_TICK = timedelta(milliseconds=1)


def covers(path: str, key: str) -> bool:
    return not path or f"{key}/".startswith(f"{path}/")


def tail_of(items: Iterable[tuple[int, Any]]) -> int | str:
    return " ".join(f"{position}={value}" for position, value in items) or 0


def task_state(status: str, agent: str | None = None) -> str:
    if status == "RUNNING":
        return f"RUNNING by {agent}"
    return str(status) if status in _FINISHED.values() else "OPEN"


def effects_of(events: Sequence[Any]) -> list[Effect]:
    """What a caller asked for, without what the board adds by itself."""
    effects: list[Effect] = []
    for event in events:
        if event.type in _WRITES or (event.type == "lock.acquired" and not event.task):
            effects.append((event.type, event.key, event.value))
        elif event.type in _ENDINGS or (
            event.type == "task.posted" and event.value["kind"] != ON_CHANGE
        ):
            effects.append((event.type, event.task, None))
    return effects


class Timeline:
    """The states that one name went through. Before the first it is 0."""

    def __init__(self) -> None:
        self.revisions: list[int] = [0]
        self.states: list[int | str] = [0]

    def set(self, revision: int, state: int | str) -> None:
        if self.revisions[-1] == revision:
            self.states[-1] = state
        else:
            self.revisions.append(revision)
            self.states.append(state)

    def first_from(self, revision: int, state: int | str) -> int | None:
        """The first revision, from this one on, with that state."""
        try:
            place = self.states.index(state, bisect_right(self.revisions, revision) - 1)
        except ValueError:
            return None
        return max(revision, self.revisions[place])


@dataclass
class Task:
    context: dict[str, Any]
    status: str = "OPEN"
    claim: int | None = None


class Model:
    def __init__(self) -> None:
        self.revision = 0
        self.problems: list[tuple[str, str]] = []
        self.timelines: defaultdict[str, Timeline] = defaultdict(Timeline)
        self.entries: dict[str, tuple[int, Any]] = {}
        #: By key and version.
        self.values: dict[tuple[str, int], Any] = {}
        self.streams: defaultdict[str, list[Any]] = defaultdict(list)
        self.tasks: dict[str, Task] = {}
        self._unfinished: dict[str, Task] = {}
        #: By path, the tag of the commit that took the lock, or else the task that holds it.
        self._locks: dict[str, str] = {}
        self._earliest_expiry: dict[tuple[str, str], datetime] = {}
        self._time: datetime | None = None

    def first_from(self, revision: int, states: States) -> int | None:
        """The first revision, from this one on, at which all these states held together."""
        while True:
            found = [self.timelines[name].first_from(revision, s) for name, s in states.items()]
            if None in found:
                return None
            if max(found, default=revision) == revision:
                return revision
            revision = max(found)

    def commit(self, events: Sequence[Any], intent: Intent | None) -> None:
        """Apply one revision, which `intent` asked for if it is known."""
        first = events[0]
        if first.revision != self.revision + 1:
            self._note("dense", f"revision {first.revision} follows {self.revision}")
        if self._time and first.time < self._time:
            self._note("order", "the board's time went back")
        self.revision, self._time = first.revision, first.time
        if intent is not None:
            self._check_footing(intent)
        for event in events:
            if event.type in _WRITES:
                self._write(event, intent)
            elif event.type.startswith("lock."):
                self._lock(event, intent)
            elif event.type.startswith("task."):
                self._task(event)
        for event in events:
            if event.type == "put" and covers(INBOX, event.key):
                self._check_subscription(event.key)

    def _note(self, guarantee: str, what: str) -> None:
        self.problems.append((guarantee, f"At revision {self.revision}, {what}."))

    def _check_footing(self, intent: Intent) -> None:
        for name, state in intent.rests_on.items():
            if (now := self.timelines[name].states[-1]) != state:
                self._note("serializable", f"{intent.tag} needs {name} at {state}, not {now}")
        if intent.lock is not None and intent.lock not in self._locks.values():
            self._note("fenced", f"{intent.tag} wrote under a lock that had ended")
        if intent.claim is not None:
            task, claim = intent.claim
            if task not in self.tasks or self.tasks[task].claim != claim:
                self._note("fenced", f"{intent.tag} wrote under a claim on {task} that had ended")

    def _write(self, event: Any, intent: Intent | None) -> None:
        key = event.key
        if intent is None and event.type == "delete":
            self._expire("entry", event)
        elif intent is not None:
            own = (intent.lock, intent.claim and intent.claim[0])
            for path, holder in self._locks.items():
                if covers(path, key) and holder not in own:
                    self._note("fenced", f"{intent.tag} wrote {key} under the lock of {holder}")
        if event.type in ("append", "truncate"):
            self._edit_stream(event)
            return
        _, before = self.entries.pop(key, (0, 0))
        self.timelines[key].set(self.revision, self.revision if event.type == "put" else 0)
        self._may_expire("entry", event, intent)
        if event.type == "put":
            self.entries[key] = (self.revision, event.value)
            self.values[key, self.revision] = event.value
            if covers(COUNTERS, key) and event.value != before + 1:
                self._note("serializable", f"{key} went from {before} to {event.value}")

    def _edit_stream(self, event: Any) -> None:
        items = self.streams[event.key]
        if event.type == "truncate":
            del items[event.value :]
        else:
            items.append(event.value)
            if event.position != len(items):
                self._note("dense", f"item {len(items)} of {event.key} is at {event.position}")
        tail = tail_of(enumerate(items[-TAIL:], max(0, len(items) - TAIL) + 1))
        self.timelines[stream_name(event.key)].set(self.revision, tail)
        self.timelines[length_name(event.key)].set(self.revision, len(items))

    def _lock(self, event: Any, intent: Intent | None) -> None:
        if event.type != "lock.acquired":
            if self._locks.pop(event.key, None) is None:
                self._note("fenced", f"the lock on {event.key} ended twice")
            if event.type == "lock.expired":
                self._expire("lock", event)
            return
        for path, holder in self._locks.items():
            if covers(path, event.key) or covers(event.key, path):
                self._note("fenced", f"{event.key} was locked while {holder} held {path}")
        self._locks[event.key] = event.task or event.reason
        self._may_expire("lock", event, intent)

    def _may_expire(self, kind: str, event: Any, intent: Intent | None) -> None:
        self._earliest_expiry.pop((kind, event.key), None)
        if intent is not None and intent.lasts is not None:
            self._earliest_expiry[kind, event.key] = event.time + timedelta(seconds=intent.lasts)

    def _expire(self, kind: str, event: Any) -> None:
        earliest = self._earliest_expiry.get((kind, event.key))
        if earliest is None or event.time + _TICK < earliest:
            self._note("expiry", f"the {kind} {event.key} expired before its time")

    def _task(self, event: Any) -> None:
        if event.type == "task.posted":
            if event.task in self.tasks:
                self._note("once", f"task {event.task} was posted again")
            self.tasks[event.task] = self._unfinished[event.task] = Task(event.value["context"])
        task = self._unfinished.get(event.task)
        if task is None:
            self._note("once", f"task {event.task} is not open, yet has a {event.type} event")
            return
        if event.type == "task.claimed":
            self._check_claim(event.task, task)
            task.status, task.claim = "RUNNING", self.revision
        elif event.type in _FINISHED:
            task.status, task.claim = _FINISHED[event.type], None
            del self._unfinished[event.task]
        elif event.type in _REOPENED:
            task.status, task.claim = "OPEN", None
        state = task_state(task.status, event.agent)
        self.timelines[task_name(event.task)].set(self.revision, state)

    def _check_claim(self, task_id: str, task: Task) -> None:
        if task.status != "OPEN":
            self._note("fenced", f"task {task_id} was claimed while it ran")
        needed = task.context.get("needs")
        if needed and self.tasks[needed].status != "COMPLETED":
            self._note("order", f"task {task_id} ran before {needed}, on which it depends")
        # Runs of the subscription for one key make a line too.
        if "serial" in task.context or "subscription" in task.context:
            first = next(
                other for other in self._unfinished.values() if other.context == task.context
            )
            if first is not task:
                self._note("order", f"task {task_id} ran out of its turn")

    def _check_subscription(self, key: str) -> None:
        waiting = (task for task in self._unfinished.values() if task.status == "OPEN")
        if not any(task.context.get("key") == key for task in waiting):
            self._note("subscription", f"{key} changed, and no run is left to see it")
