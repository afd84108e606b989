"""The shape of every write."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from swarmboard.model.checks import check_name, shown
from swarmboard.model.errors import Invalid
from swarmboard.model.rows import NEXT, TaskRow

if TYPE_CHECKING:
    from swarmboard.rules.draft import Draft

R = TypeVar("R", covariant=True)


class Operation(Struct, Generic[R]):
    """A request to a board, with a result of type `R`. It checks its own fields when made."""


class Caller(Struct, frozen=True, omit_defaults=True, gc=False):
    """Who writes, and under which leases."""

    agent: str
    #: The task that the write is part of.
    task: str | None = None
    #: With this, the write is refused unless that claim of the task still stands.
    claim: int | None = None
    #: The tokens of locks. The write is refused unless all are still held.
    locks: tuple[int, ...] = ()
    #: A W3C `traceparent`, for the tasks that the write causes.
    trace: str | None = None


#: The author of what time alone does.
SYSTEM = Caller("swarmboard")


def step_token(task_id: str, claim: int) -> str:
    return f"{claim}:{task_id}"


def split_step_token(token: str) -> tuple[str, int]:
    claim, _, task_id = token.partition(":") if isinstance(token, str) else ("", "", "")
    if not (_is_number(claim) and task_id):
        raise Invalid(f"{shown(token)} is not a step's token. Use the one that the claim gave.")
    return check_name(task_id, "task id"), int(claim)


def is_lock_token(token: str) -> bool:
    """A lock's token is a number alone. Any other can only be a step's."""
    return _is_number(token)


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 16


class Landed(Struct, frozen=True):
    """What the store settled for a batch."""

    base: int
    time: int
    taken: list[list[TaskRow]]

    def revision(self, version: int) -> int:
        """The real number of a version that may have been written in this batch."""
        return version - NEXT + self.base if version >= NEXT else version


class Then(Struct, frozen=True):
    """An answer that says: run this next, and give its answer instead."""

    command: "Command[Any]"


class Command(Operation[R]):
    """A write. It becomes at most one commit."""

    by: Caller

    def wants(self) -> Iterable[tuple[str, str]]:
        """Rows that `decide` will surely read, so that a batch can load them together."""
        return ()

    def decide(self, draft: "Draft") -> Any:
        """Write to the draft, or raise an `Error` to write nothing.

        To write and refuse as well, return the error. This may run several times.
        """
        raise NotImplementedError

    def answer(self, decided: Any, landed: Landed) -> "R | Then":
        """The result, from what `decide` returned, once the batch is durable."""
        return decided  # type: ignore[no-any-return]

    def undo(self, result: Any) -> "Iterable[Command[Any]]":
        """How to give back what was won, if the caller has gone away."""
        return ()

    def undo_unsent(self) -> "Iterable[Command[Any]]":
        """The same if this will not run: what was won before it."""
        return ()


class GivingBack(Command[R]):
    """Lets go of something that others may wait for, so it is sent even if its caller has gone."""

    def undo_unsent(self) -> "Iterable[Command[Any]]":
        return (self,)
