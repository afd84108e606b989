"""The operations that only a server performs."""

from typing import Any

from msgspec import Raw, Struct, defstruct
from msgspec.structs import fields

from swarmboard.client.buffered import TaskOptions
from swarmboard.model.checks import check_id, check_seconds
from swarmboard.model.errors import Invalid
from swarmboard.model.results import Task
from swarmboard.model.values import NULL
from swarmboard.rules.command import Caller, Operation
from swarmboard.rules.posting import NewTasks

#: One request waits no longer than this.
LONGEST_WAIT = 60
#: An idempotency key is remembered no longer than this.
LONGEST_KEPT = 86_400
#: Room for the largest commit, with its keys and what it read.
BODY_BYTES = 128 * 2**20


def _check_wait(seconds: float) -> None:
    if check_seconds(seconds, "wait") > LONGEST_WAIT:
        raise Invalid(f"A request waits at most {LONGEST_WAIT} s. Ask again to wait longer.")


class Opened(Struct, frozen=True):
    board: str
    #: A board that is dropped and made again has another.
    board_id: int
    #: The agent of all writes, if the token names one.
    agent: str | None
    read_only: bool
    paths: list[str] | None
    kinds: list[str] | None


class Open(Operation[Opened]):
    """Describe the board and what the token allows. With `create`, make the board if need be."""

    create: bool = False


class Counters(Struct, frozen=True):
    """Each moves when it may pay to look again: for any change, for a task, or for a lock."""

    changes: int
    work: int
    releases: int


class Follow(Operation[Counters]):
    """Wait until one of the given counters has another value, and give them all."""

    changes: int | None = None
    work: int | None = None
    releases: int | None = None
    wait: float = 0

    def __post_init__(self) -> None:
        _check_wait(self.wait)


_Options: Any = defstruct(
    "Options",
    [
        (field.name, field.type, field.default)
        for field in fields(NewTasks)
        if field.name in TaskOptions.__annotations__
    ],
    kw_only=True,
)


class PostOne(_Options, Operation[Task]):  # type: ignore[misc]
    """Post a task. An `id` that was posted before with the same input gives that task."""

    by: Caller
    kind: str
    context: Raw = NULL
    id: str | None = None
    reason: str | None = None


class Won(Struct, frozen=True):
    #: Names the claim in `complete`, `handoff`, `fail`, `release`, `note` and `renew`.
    step: str
    task: Task
    #: The revision of the claim. The step's edits are refused if their keys have changed since.
    revision: int
    dependencies: list[Task]


class ClaimOne(Operation[Won | None]):
    """Claim the next ready task, or the one with `id`. Gives null if none comes within `wait`."""

    by: Caller
    kind: str | None = None
    id: str | None = None
    lease: float = 30
    wait: float = 0

    def __post_init__(self) -> None:
        _check_wait(self.wait)


class WaitFor(Operation[Task]):
    """Give a task once it has finished, or as it stands after `wait`."""

    id: str
    wait: float = 30

    def __post_init__(self) -> None:
        self.id = check_id(self.id)
        _check_wait(self.wait)


class Granted(Struct, frozen=True):
    #: Writes carry this in `by.locks`.
    token: int


class LockPaths(Operation[Granted]):
    """Lock all of these paths or none, waiting in line for `wait`.

    With a `step`, the step holds them until it ends.
    """

    by: Caller
    paths: list[str]
    lease: float = 30
    wait: float = 0
    reason: str | None = None

    def __post_init__(self) -> None:
        _check_wait(self.wait)


class Call(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One operation of a batch."""

    op: str
    input: Raw = Raw(b"{}")
    #: Its idempotency key, and how often it has been sent before.
    key: str | None = None
    attempt: int = 0


class Reply(Struct, omit_defaults=True):
    """The answer to one operation of a batch: its result, or else its error."""

    result: Raw = NULL
    error: dict[str, Any] | None = None
