"""What every store does.

SQL above the stores is written once, in the part of PostgreSQL's dialect that SQLite's store can
translate: tables are `swarmboard.name`, `$1` is the board, a list is matched with `= ANY($n)`, and
`greatest` and `least` work. Outside `Store.run`, a board's counters and time are read from `heads`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from swarmboard.model.batch import Applied, Batch, Head
from swarmboard.model.errors import Invalid, NotFound, Unavailable
from swarmboard.store.reentry import Mark

if TYPE_CHECKING:
    from swarmboard.store.bulk import Bulk

T = TypeVar("T")

Rows = list[tuple[Any, ...]]
#: SQL, and its parameters from `$2` on.
Statement = tuple[str, Sequence[Any]]
#: Rows, each with the index of its query.
LongRead = Generator[tuple[int, tuple[Any, ...]], None, None]
#: The board's time, inside `Store.run`.
NOW = "(SELECT time FROM swarmboard.boards WHERE id = $1)"


class Hints(Protocol):
    """Tells one thread that a board may have changed. Hints can be late, lost or false."""

    def wait(self, topics: int, timeout: float) -> Head | None:
        """Return after a hint or the timeout, with the board's head if the hint carried it."""

    def interrupt(self) -> None: ...
    def close(self) -> None: ...


class Store(ABC):
    #: Whether a read of one row is quick enough for an event loop, and a commit may be.
    is_local = False
    #: Whether no other store can open the same database.
    is_private = False
    bulk: "Bulk"
    mark: Mark

    @abstractmethod
    def open_board(self, name: str, *, create: bool) -> int:
        """The id of the board with this name. Ids are never used again."""

    @abstractmethod
    def find_board(self, condition: str) -> str | None:
        """The name of any board whose row meets this SQL condition."""

    @abstractmethod
    def read(self, board: int, sql: str, params: Sequence[Any]) -> tuple[Head, Rows]:
        """Durable rows, and the head in the same snapshot. The first column is never NULL."""

    def glance(self, board: int, sql: str, params: Sequence[str]) -> tuple[Head | None, Rows]:
        """Like `read`, for one row by its key. A store may save itself the head."""
        return self.read(board, sql, params)

    @abstractmethod
    def has_free_connection(self) -> bool:
        """Whether a read can start at once."""

    @abstractmethod
    def apply(self, board: int, batch: Batch, at_once: bool = False) -> Applied:
        """Check the guards, write and take, atomically and durably.

        With `at_once`, a local store raises `Busy` instead of waiting for anyone.
        """

    @abstractmethod
    def run(self, board: int, statements: Sequence[Statement]) -> list[Rows]:
        """Run statements as one durable transaction under the board's lock, at its time `NOW`.

        This is for upkeep that takes no revision. After a lost reply they run again.
        """

    @abstractmethod
    def snapshot(self, board: int, queries: Sequence[str]) -> LongRead:
        """The durable rows of several queries from one snapshot, fetched as they are needed."""

    @abstractmethod
    def hints(self, board: int) -> Hints: ...

    @abstractmethod
    def close(self) -> None: ...

    def scrub(self) -> None:  # noqa: B027 (a server's files are its own to clean)
        """Remove what has been overwritten from the database's files, where a store can."""

    def exclusively(self, work: Callable[[], T]) -> T:
        """Keep other writers out, where a store can do that safely, so that loads stay fresh."""
        return work()


def check_format(found: int, supported: int, where: str) -> None:
    if found > supported:
        raise Invalid(
            f"{where} has format version {found}, and this Swarmboard knows up to {supported}. "
            "Upgrade Swarmboard. Nothing was changed."
        )


def no_such_board(name: str) -> NotFound:
    return NotFound(f"There is no board named {name!r} in this database.")


def board_dropped() -> NotFound:
    # A mark, where a subclass would show its private name in tracebacks and in tasks' errors.
    return NotFound("This board has been dropped. Connect again to start a new one.", _dropped=True)


def is_dropped(error: BaseException) -> bool:
    return hasattr(error, "_dropped")


class Busy(Unavailable):
    """A commit that was to wait for nobody has not begun. It never reaches a user."""

    def __init__(self) -> None:
        super().__init__("The database is busy. Nothing was written.")


def closed() -> Invalid:
    return Invalid("This board has been closed.", _closed=True)


def is_closed(error: BaseException) -> bool:
    return hasattr(error, "_closed")
