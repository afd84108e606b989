"""What clients did and saw. Times are the machine's monotonic clock, which all processes share."""

import itertools
import mmap
import struct
import zlib
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

#: An event's type, its key or else its task, and the value if it is an entry's or a stream's.
Effect = tuple[str, str, Any]
#: By name: an entry's version (0 if absent), a stream's tail, or a task's status.
States = dict[str, int | str]
#: How many items make a stream's tail.
TAIL = 3

_JOURNAL_BYTES = 2**28
_COUNT = struct.Struct("q")


class _Record(Struct, tag=True, array_like=True, gc=False):
    pass


class Intent(_Record):
    """A commit is about to be sent, with `tag` as its reason. A retry replaces the intent."""

    tag: str
    start: float
    effects: list[Effect]
    #: What must be so just before it lands.
    rests_on: States = {}
    #: The tag of the commit that took the lock under which it writes.
    lock: str | None = None
    #: The task, and the revision of the claim, under which it writes.
    claim: tuple[str, int] | None = None
    #: The least time until what it writes may expire.
    lasts: float | None = None


class Outcome(_Record):
    """The answer to an intent. One that has none is as good as unknown."""

    tag: str
    end: float
    verdict: Literal["landed", "refused", "unknown"]
    revision: int | None = None
    #: What the answer says was so just after the commit.
    left: States = {}
    token: int | None = None


class Seen(_Record):
    """A read. It names its revision if the call did."""

    start: float
    end: float
    states: States
    values: dict[str, Any] = {}
    revision: int | None = None
    #: It asked for a revision that may be older than the call.
    is_past: bool = False
    #: It is what a refused commit was told, and so not an operation of its own.
    is_refusal: bool = False


class Watching(_Record):
    """The journal's `Watched` records from here on come from this watch."""

    path: str
    after: int
    #: The watch before it ended in `Compacted`, with this floor.
    floor: int | None = None


class Watched(_Record):
    revision: int
    fingerprint: int


class Surprise(_Record):
    """Something that no fault excuses, such as an exception that is not Swarmboard's."""

    what: str


Record = Intent | Outcome | Seen | Watching | Watched | Surprise


def is_read(record: Record) -> bool:
    return type(record) is Seen and not record.is_refusal


def fingerprint(event: Any) -> int:
    """With the time, it tells a commit from the same one made again after a crash."""
    parts = (event.cursor, event.type, event.key, event.task, event.agent, event.time, event.value)
    return zlib.crc32(msgspec.json.encode(parts))


def stream_name(stream: str) -> str:
    return f"stream {stream}"


def length_name(stream: str) -> str:
    return f"length {stream}"


def task_name(task: str) -> str:
    return f"task {task}"


class Journal:
    """One process's records, in a mapped file: they cost no system call, and survive SIGKILL."""

    def __init__(self, path: Path) -> None:
        with path.open("w+b") as file:
            file.truncate(_JOURNAL_BYTES)
            self._map = mmap.mmap(file.fileno(), 0)
        self._map.seek(_COUNT.size)
        self._operations = itertools.count(1)
        self._encode = msgspec.json.Encoder().encode

    def add(self, record: Record) -> None:
        self._map.write(self._encode(record) + b"\n")
        if type(record) is Intent or is_read(record):
            _COUNT.pack_into(self._map, 0, next(self._operations))


def count_operations(journal: Path) -> int:
    with journal.open("rb", buffering=0) as file:
        return _COUNT.unpack(file.read(_COUNT.size).ljust(_COUNT.size, b"\0"))[0]


def read_journal(journal: Path) -> list[Record]:
    if not journal.stat().st_size:
        return []
    with journal.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        written = data[_COUNT.size : data.find(b"\0", _COUNT.size)]
    # A kill can leave the last line unfinished.
    return msgspec.json.Decoder(Record).decode_lines(written[: written.rfind(b"\n") + 1])
