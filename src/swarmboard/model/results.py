"""What calls on a board return."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec import Struct

_EPOCH = datetime.fromtimestamp(0, UTC)


@lru_cache(maxsize=256)  # the rows of one batch share their times
def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def as_optional_datetime(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else as_datetime(microseconds)


class Entry(Struct, frozen=True):
    """A key's value, and the commit that last wrote it."""

    key: str
    value: Any
    version: int
    agent: str
    time: datetime


class Entries(list[Entry]):
    """Entries in key order, as they stood at `revision`."""

    def __init__(self, entries: Iterable[Entry] = (), revision: int = 0) -> None:
        super().__init__(entries)
        self.revision = revision


class Document(dict[str, Any]):
    """Values by key, as they stood at `revision`."""

    def __init__(self, entries: Iterable[Entry] = (), revision: int = 0) -> None:
        super().__init__((entry.key, entry.value) for entry in entries)
        self.revision = revision


class Item(Struct, frozen=True):
    """One item of a stream. Positions count from 1."""

    position: int
    value: Any
    agent: str
    revision: int
    time: datetime


class Stream(Struct, frozen=True):
    """A stream, and the commit that last changed it."""

    name: str
    length: int
    revision: int
    agent: str
    time: datetime


EVENT_TYPES = (
    "put", "delete", "append", "truncate", "note", "once", "effect",
    "task.posted", "task.waiting", "task.ready", "task.claimed", "task.handed_off", "task.retrying",
    "task.conflict", "task.blocked", "task.released", "task.asked", "task.answered",
    "task.unanswered", "task.completed", "task.failed", "task.cancelled", "task.retried",
    "lock.acquired", "lock.released", "lock.expired", "lock.broken", "schema.set", "schema.removed",
    "subscription.added", "subscription.removed", "retention.set", "purge", "fork",
)  # fmt: skip


class Event(Struct, frozen=True):
    """One change in the log. Pass `cursor` as `after` to go on from here."""

    revision: int
    cursor: str
    type: str
    key: str | None
    task: str | None
    agent: str
    time: datetime
    value: Any
    reason: str | None
    #: For an append, the item's place in the stream `key`.
    position: int | None = None


class Status(StrEnum):
    WAITING = "WAITING"
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"

    @property
    def finished(self) -> bool:
        return self in FINISHED


FINISHED = frozenset((Status.COMPLETED, Status.FAILED, Status.CANCELLED))


class Task(Struct, frozen=True):
    id: str
    kind: str
    status: Status
    #: Who runs it, or who finished it.
    agent: str | None
    context: Any
    result: Any
    error: str | None
    #: Attempts used, the running one included.
    attempts: int
    max_attempts: int
    priority: int
    parent: str | None
    root: str
    depth: int
    serial: str | None
    locks: tuple[str, ...]
    created: datetime
    updated: datetime
    #: When its delay, backoff, lease or question runs out.
    due: datetime | None


class TaskCount(Struct, frozen=True):
    status: Status
    kind: str
    count: int


class Attempt(Struct, frozen=True):
    """One run of a task. `end` and `outcome` are None while it runs."""

    agent: str
    start: datetime
    end: datetime | None = None
    #: completed, handed_off, failed, expired, conflict, blocked, released, asked or cancelled.
    outcome: str | None = None
    error: str | None = None
    traceback: str | None = None


class Lock(Struct, frozen=True):
    path: str
    agent: str
    token: int
    since: datetime
    expires: datetime | None
    #: The task whose step holds it, if one does.
    task: str | None


class Question(Struct, frozen=True):
    id: str
    task: str
    question: str
    details: Any
    schema: Any
    agent: str
    time: datetime


class Subscription(Struct, frozen=True):
    name: str
    path: str
    kind: str


class Worker(Struct, frozen=True):
    """A running swarm, and the task kinds that it serves with their concurrency."""

    id: str
    agent: str
    host: str
    pid: int
    kinds: dict[str, int]
    since: datetime
