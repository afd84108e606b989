"""Reading entries, now or at a revision."""

from typing import ClassVar

from msgspec import Struct

from swarmboard.engine.reader import RECORDS, Query, Reader
from swarmboard.model.batch import NEVER
from swarmboard.model.checks import check_optional_integer, check_text
from swarmboard.model.paths import check_key, check_path
from swarmboard.model.results import Entry, as_datetime
from swarmboard.model.rows import Record, Space
from swarmboard.model.values import check_several, decode

PAGE_ROWS = 5000
_QUICK_KEYS = 16
_GET = f"{RECORDS} AND space = '{Space.ENTRY}' AND key = $2"


class Page(Struct, frozen=True):
    """Entries as they stood at `revision`."""

    entries: list[Entry]
    revision: int
    #: Some of what was asked for has changed since.
    outdated: bool = False


def _entry(record: Record) -> Entry:
    value = decode(record.value or "")
    return Entry(record.key, value, record.version, record.agent, as_datetime(record.time))


def _page_at(reader: Reader, records: list[Record], at: int | None) -> Page:
    """Current records, with those that are newer than `at` taken back to it."""
    if at is None:
        at = reader.head.revision
    else:
        reader.check_kept(at)
    newer = [record.key for record in records if record.version > at]
    past = reader.past(newer, at) if newer else {}
    if newer:
        reader.check_kept(at)
    then = (past.get(record.key) if record.version > at else record for record in records)
    return Page([_entry(each) for each in then if each and each.value is not None], at, bool(newer))


def _check_unexpired(reader: Reader, records: list[Record]) -> None:
    for record in records:
        reader.check_unexpired(record.expires)


class Revision(Query[int]):
    """The newest revision. With `at`, that one, if the board still holds it."""

    quick: ClassVar[bool] = True
    at: int | None = None

    def __post_init__(self) -> None:
        self.at = check_optional_integer(self.at, "revision")

    def run(self, reader: Reader) -> int:
        reader.timely_rows()
        if self.at is None:
            return reader.head.revision
        reader.check_kept(self.at)
        return self.at


class Get(Query[Entry | None]):
    """One entry, or null."""

    quick: ClassVar[bool] = True
    key: str
    at: int | None = None

    def __post_init__(self) -> None:
        self.key = check_key(self.key)

    def run(self, reader: Reader) -> Entry | None:
        if self.at is not None:
            return next(iter(GetMany([self.key], self.at).run(reader).entries), None)
        head, rows = reader.store.glance(reader.board, _GET, (self.key,))
        for key, version, value, expires, agent, time in rows:
            if value is not None:
                if expires is not None:
                    reader.head = head or reader.store.read(reader.board, "", ())[0]
                    reader.check_unexpired(expires)
                return Entry(key, decode(value), version, agent, as_datetime(time))
        return None


class GetMany(Query[Page]):
    """Those of these entries that exist, from one snapshot."""

    keys: list[str]
    at: int | None = None

    def __post_init__(self) -> None:
        self.keys = [check_key(key) for key in check_several(self.keys, "keys")]
        self.at = check_optional_integer(self.at, "revision")

    @property
    def quick(self) -> bool:  # type: ignore[override]
        return len(self.keys) <= _QUICK_KEYS

    def run(self, reader: Reader) -> Page:
        records = reader.records(Space.ENTRY, list(dict.fromkeys(self.keys)))
        _check_unexpired(reader, records)
        return _page_at(reader, records, self.at)


class Scan(Query[Page]):
    """The entries under a path, in key order, from beyond the key `after`."""

    path: str = ""
    at: int | None = None
    after: str | None = None
    limit: int | None = None
    reverse: bool = False

    def __post_init__(self) -> None:
        self.path = check_path(self.path)
        self.at = check_optional_integer(self.at, "revision")
        self.limit = check_optional_integer(self.limit, "limit")
        if self.after is not None:
            self.after = check_text(self.after, "key in `after`")

    def run(self, reader: Reader) -> Page:
        entries: list[Entry] = []
        at, after, outdated = self.at, self.after, False
        limit = NEVER if self.limit is None else self.limit
        size = min(limit, PAGE_ROWS)
        while True:
            records = reader.under(
                Space.ENTRY,
                self.path,
                newer_than=NEVER if at is None else at,
                with_live=True,
                after=after,
                limit=size,
                reverse=self.reverse,
            )
            _check_unexpired(reader, records)
            page = _page_at(reader, records, at)
            entries += page.entries
            at, outdated = page.revision, outdated or page.outdated
            if len(records) < size or len(entries) >= limit:
                return Page(entries[:limit], at, outdated)
            # Rows that did not exist yet took up room, so the next page is larger.
            after, size = records[-1].key, min(size * 4, PAGE_ROWS)
