"""Every error that Swarmboard raises."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self


class Error(Exception):
    """The base of Swarmboard's errors. `code` is stable; the wording is not."""

    code: ClassVar[str] = "error"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.__dict__.update(details)

    def to_dict(self) -> dict[str, Any]:
        """The error as JSON, which `from_dict` turns back."""
        details = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"code": self.code, "message": str(self), **details}

    @staticmethod
    def from_dict(data: dict[str, Any]) -> "Error":
        details = dict(data)
        return _BY_CODE.get(details.pop("code"), Error)(details.pop("message"), **details)


class Conflict(Error):
    """Something that the write rests on has changed."""

    code = "conflict"
    key: str | None = None
    expected: int | None = None
    found: int | None = None
    agent: str | None = None
    #: All that was read and has changed. Empty when reading again would not help.
    paths: Sequence[str] = ()
    #: Nothing has changed yet, but it is another agent's turn to change it.
    out_of_turn: bool = False
    #: If this was one conflict too many for a step: the error with which its task has failed.
    task_error: str | None = None

    @classmethod
    def of_version(
        cls, key: str, expected: int, found: int, agent: str | None, paths: Sequence[str] = ()
    ) -> Self:
        if agent is None:
            news = "it does not exist"
        else:
            deed = "wrote" if found else "deleted" if expected else "created and deleted"
            news = f"{agent!r} {deed} it first"
        return cls(
            f"Conflict on {key!r}: expected version {expected}, found {found}; {news}. "
            "Read it again and retry.",
            key=key,
            expected=expected,
            found=found,
            agent=agent,
            paths=list(paths) or [key],
        )


class Locked(Error):
    """Another agent holds a lock on `path`, which overlaps `key`."""

    code = "locked"
    key: str | None = None
    path: str | None = None
    agent: str | None = None
    #: If this was one lock too many for a step: the error with which its task has failed.
    task_error: str | None = None


class LeaseLost(Error):
    """The caller no longer holds the task or lock that it acts under."""

    code = "lease_lost"
    task: str | None = None


class NotFound(Error):
    """No such entry, task, question, subscription or board."""

    code = "not_found"


class Invalid(Error, ValueError):
    """The input breaks a rule, a schema or a limit."""

    code = "invalid"
    key: str | None = None
    #: Where in the value, as a JSON Pointer.
    field: str | None = None


class Compacted(Error):
    """The history that the call needs is gone. `floor` is the oldest revision kept."""

    code = "compacted"
    floor: int | None = None


class TaskFailed(Error):
    """The task whose result was asked for failed or was cancelled."""

    code = "task_failed"
    task: str | None = None
    status: str | None = None
    error: str | None = None


class OverBudget(Error):
    """A spend would pass its limit, and was not made."""

    code = "over_budget"
    key: str | None = None
    spent: float | None = None
    amount: float | None = None
    limit: float | None = None


class Denied(Error):
    """The caller's token or database role does not allow this."""

    code = "denied"


class Unavailable(Error):
    """The database could not be used. Nothing was written."""

    code = "unavailable"
    #: Waiting will not help, as when the database file was deleted.
    permanent: bool = False


class Rewound(Error):
    """The board has lost revisions that this client saw, as after a failover or a restore."""

    code = "rewound"


class OutcomeUnknown(Error):
    """The database stayed away after the commit was sent, so it may have landed."""

    code = "outcome_unknown"


class MissingExtra(Error, ImportError):
    """A feature needs packages that are not installed."""

    code = "missing_extra"


def will_pass(error: object) -> bool:
    """Whether the same call may work later, and surely wrote nothing now."""
    return isinstance(error, Unavailable) and not error.permanent


def task_error_in(answer: object) -> str | None:
    """Why the board failed a task when it refused a step's ending, if it did."""
    return answer.task_error if isinstance(answer, Conflict | Locked) else None


def in_doubt(cause: Error, doubt: str) -> OutcomeUnknown:
    """For a failure that wrote nothing itself, after an earlier part or try that may have."""
    return OutcomeUnknown(f"{str(cause).replace(' Nothing was written.', '')} {doubt}")


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
