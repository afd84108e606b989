"""The rows that rules decide on and stores keep. Times are microseconds on the board's clock."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec
from msgspec import Struct

from swarmboard.model.results import Status, Task, as_datetime, as_optional_datetime
from swarmboard.model.values import decode, dumps

#: Rules decide before the store picks revisions and reads its clock. So they write a version,
#: a task's position or an expiry as `NEXT + n`: n after whatever the store finds at the apply.
NEXT: Final = 2**53
#: As an expiry to write: leave the stored one alone. Any time that was loaded means the same.
KEEP: Final = 1


def after(seconds: float) -> int:
    """An expiry this long after the commit."""
    return NEXT + max(1, round(seconds * 1_000_000))


class Space:
    """The kinds of record. Each is a key space of its own."""

    ENTRY: Final = "entry"
    STREAM: Final = "stream"  # a stream's length; its items are in the log
    SCHEMA: Final = "schema"
    TRIAL: Final = "trial"  # a schema that is being set, until a write breaks it
    SUBSCRIPTION: Final = "subscription"
    LOCK: Final = "lock"
    TURN: Final = "turn"  # a step's turn on a contested path
    TICKET: Final = "ticket"  # a caller's place in the wait for a lock or a turn
    NEEDS: Final = "needs"  # the ids that a task depends on
    DEPENDENT: Final = "dependent"  # one per task that depends on another, under the other
    SERIAL: Final = "serial"  # lines of tasks that run one at a time
    PARKED: Final = "parked"  # lines of tasks that wait for a path
    WANTED: Final = "wanted"  # the paths that have such lines
    MEMO: Final = "memo"  # what `once`, `effect` and `ask` stored, under the task
    QUESTION: Final = "question"
    WORKER: Final = "worker"
    STAMP: Final = "stamp"  # changes whenever a task is parked
    SETTING: Final = "setting"
    TOKEN: Final = "token"
    RECEIPT: Final = "receipt"
    TASK: Final = "task"  # only in guards: tasks have their own table


class Record(Struct, frozen=True, gc=False):
    """A row of `records`. Without a value it is a tombstone, which lets readers notice a delete.

    Bookkeeping that takes no revision has a random negative version.
    """

    key: str
    version: int
    value: str | None
    expires: int | None
    agent: str
    time: int

    @property
    def data(self) -> Any:
        return None if self.value is None else decode(self.value)


class Detail(Struct, frozen=True, omit_defaults=True, gc=False):
    """The part of a task that only rules read."""

    max_attempts: int = 3
    error: str | None = None
    #: A digest of the kind and context as posted, once either has changed.
    origin: str | None = None
    # Where it came from.
    parent: str | None = None
    depth: int = 0
    trail: tuple[str, ...] = ()
    trace: str | None = None
    subscription: str | None = None
    key: str | None = None
    # Dependencies.
    has_dependencies: bool = False
    has_dependents: bool = False
    allow_failed: bool = False
    unmet: int = 0
    broken: int = 0
    failed_by_dependency: bool = False
    # Its serial line.
    serial: str | None = None
    place: int = 0
    queued: bool = False
    # Locks and turns.
    locks: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    contested: tuple[str, ...] = ()
    turns: tuple[str, ...] = ()
    conflicts: int = 0
    lost_turns: int = 0
    blocks: int = 0
    parked_on: str | None = None
    parked_since: int | None = None
    #: A worker has come for it again since then, in vain.
    overtaken: bool = False
    # Memos. Those of an earlier round are void.
    has_memos: bool = False
    round: int = 0
    retries: int = 0
    question: str | None = None


PLAIN: Final = Detail()
_decode_detail = msgspec.json.Decoder(Detail).decode
_STATUSES = {status.value: status for status in Status}


def load_detail(json: Any) -> Detail:
    return PLAIN if len(json) == len("{}") else _decode_detail(json)


def dump_detail(detail: Detail) -> str:
    return "{}" if detail is PLAIN else dumps(detail)


class Gate:
    """Whether a store may hand a ready task out by itself."""

    OPEN: Final = 0
    RULED: Final = 1  # it needs locks or turns, so a rule claims it
    PARKED: Final = 2  # the same, and it waits for a path


class TaskRow(Struct, frozen=True, gc=False):
    """A row of `tasks`. It is ready when it is PENDING and `expires` is None."""

    id: str
    kind: str
    status: Status
    priority: int
    position: int
    version: int
    #: The revision of its latest claim, which fences earlier holders.
    claim: int | None
    expires: int | None
    agent: str | None
    attempts: int
    gate: int
    root: str | None
    context: str
    result: str | None
    detail: Detail
    created: int
    updated: int

    @staticmethod
    def load(columns: Sequence[Any]) -> "TaskRow":
        task_id, kind, status, *middle, detail, created, updated = columns
        return TaskRow(
            task_id, kind, _STATUSES[status], *middle, load_detail(detail), created, updated
        )  # type: ignore[call-arg]

    def dump(self, *, with_context: bool) -> tuple[Any, ...]:
        """The columns that can change. The store sets the times."""
        return (
            self.id,
            self.kind,
            self.status._value_,
            self.version,
            self.claim,
            self.expires,
            self.agent,
            self.attempts,
            self.gate,
            self.context if with_context else None,
            self.result,
            dump_detail(self.detail),
        )

    def public(self, now: int = 0) -> Task:
        """The task for users. `now` is the time of the commit, for a row just written."""
        detail, expires = self.detail, self.expires
        return Task(
            self.id,
            self.kind,
            self.status,
            self.agent,
            decode(self.context),
            None if self.result is None else decode(self.result),
            detail.error,
            self.attempts,
            detail.max_attempts,
            self.priority,
            detail.parent,
            self.root or self.id,
            detail.depth,
            detail.serial[1:] if detail.serial and not detail.subscription else None,
            detail.locks,
            as_datetime(now if self.created == NEXT else self.created),
            as_datetime(now if self.version > NEXT else self.updated),
            as_optional_datetime(now + expires - NEXT if expires and expires > NEXT else expires),
        )


RECORD_COLUMNS: Final = ", ".join(Record.__struct_fields__)
TASK_COLUMNS: Final = ", ".join(TaskRow.__struct_fields__)
