"""What the calls that look after a board return."""

from datetime import datetime

from msgspec import Struct


class Compaction(Struct, frozen=True):
    """The oldest revision that is now kept, and how many events and tasks were dropped."""

    floor: int
    events: int
    tasks: int


class Retention(Struct, frozen=True):
    """History is dropped once it is older than `age` seconds, or not in the last `revisions`."""

    age: float | None = None
    revisions: int | None = None


class BoardInfo(Struct, frozen=True):
    name: str
    revision: int
    #: The oldest revision kept.
    floor: int
    #: When the newest revision was committed.
    time: datetime | None
