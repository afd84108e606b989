"""Reading streams. An item is the latest append to its position."""

from collections.abc import Sequence

from msgspec import Struct

from swarmboard.engine.queries.state import PAGE_ROWS
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.batch import NEVER
from swarmboard.model.checks import check_integer, check_optional_integer, check_text
from swarmboard.model.paths import check_key, check_path, item_key, split_item_key
from swarmboard.model.results import Item, Stream, as_datetime
from swarmboard.model.rows import Space
from swarmboard.model.values import check_several, decode
from swarmboard.store.tables import FILED

_LAST_POSITION = 10**12 - 1
_QUICK_ITEMS = 16
_ITEMS = f"""
SELECT key, revision, seq, value, agent, time FROM swarmboard.log
WHERE board = $1 AND revision + 0 <= $2 AND value IS NOT NULL AND key >= $3 AND key <= $4
    AND {FILED}
ORDER BY key
"""
_LAST_TRUNCATE = f"""
SELECT revision, seq, value FROM swarmboard.log
WHERE board = $1 AND key >= $2 AND (key, revision) <= ($2, $3) AND type || '' = 'truncate'
    AND {FILED}
ORDER BY key DESC, revision DESC, seq DESC LIMIT 1
"""
_LAST_ITEM = f"""
SELECT key FROM swarmboard.log
WHERE board = $1 AND key > $2 AND key <= $3 AND revision + 0 <= $4
    AND (revision + 0, seq) > ($5, $6) AND value IS NOT NULL AND {FILED}
ORDER BY key DESC LIMIT 1
"""


class Items(Struct, frozen=True):
    """Items of a stream that was `length` long at `revision`."""

    items: list[Item]
    length: int
    revision: int
    #: The stream has changed since.
    outdated: bool = False


def length_from_log(reader: Reader, stream: str, at: int) -> int:
    """How long a stream was: what its last truncation kept, or its last item after that."""
    revision, seq, kept = next(iter(reader.rows(_LAST_TRUNCATE, stream, at)), (0, 0, "0"))
    low, high = item_key(stream, int(kept)), item_key(stream, _LAST_POSITION)
    last = reader.rows(_LAST_ITEM, low, high, at, revision, seq)
    return split_item_key(last[0][0])[1] if last else int(kept)


def items_at(reader: Reader, stream: str, positions: Sequence[int], at: int) -> list[Item]:
    """The items at ascending positions, all of which the stream held at that revision."""
    items = []
    for start in range(0, len(positions), PAGE_ROWS):
        page = positions[start : start + PAGE_ROWS]
        if page[-1] - page[0] == len(page) - 1:
            found = reader.rows(_ITEMS, at, item_key(stream, page[0]), item_key(stream, page[-1]))
            rows = list({row[0]: (*row[:2], *row[3:]) for row in sorted(found)}.values())
        else:
            keys = [item_key(stream, position) for position in page]
            rows = sorted(reader.last_events(keys, at, "value IS NOT NULL"))
        reader.check_kept(at)
        items += [
            Item(split_item_key(key)[1], decode(value), agent, revision, as_datetime(time))
            for key, revision, value, agent, time in rows
        ]
    return items


def wanted_positions(
    length: int, after: int, last: int | None, limit: int | None, among: Sequence[int] | None
) -> Sequence[int]:
    span = range(after + 1, length + 1)
    wanted = span if among is None else [position for position in among if position in span]
    if last is not None:
        wanted = wanted[max(0, len(wanted) - last) :]
    return wanted[:limit]


class Read(Query[Items]):
    """Items beyond position `after`: only those at `positions`, the `last` few, at most `limit`."""

    stream: str
    after: int = 0
    last: int | None = None
    limit: int | None = None
    positions: list[int] | None = None
    at: int | None = None

    def __post_init__(self) -> None:
        self.stream = check_key(self.stream, "stream name")
        self.after = check_integer(self.after, "position in `after`")
        self.last = check_optional_integer(self.last, "count in `last`")
        self.limit = check_optional_integer(self.limit, "limit")
        self.at = check_optional_integer(self.at, "revision")
        if self.positions is not None:
            given = check_several(self.positions, "positions")
            self.positions = sorted({check_integer(each, "position") for each in given})

    @property
    def quick(self) -> bool:  # type: ignore[override]
        return any(most is not None and most <= _QUICK_ITEMS for most in (self.last, self.limit))

    def run(self, reader: Reader) -> Items:
        head = next(iter(reader.records(Space.STREAM, [self.stream])), None)
        at = reader.head.revision if self.at is None else self.at
        reader.check_kept(at)
        outdated = head is not None and head.version > at
        length = (head.data or 0) if head else 0
        if outdated:
            length = length_from_log(reader, self.stream, at)
            reader.check_kept(at)
        wanted = wanted_positions(length, self.after, self.last, self.limit, self.positions)
        return Items(items_at(reader, self.stream, wanted, at), length, at, outdated)


class Streams(Query[list[Stream]]):
    """The streams under a path, in order of name."""

    path: str = ""
    after: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        self.path = check_path(self.path)
        self.limit = check_optional_integer(self.limit, "limit")
        if self.after is not None:
            self.after = check_text(self.after, "name in `after`")

    def run(self, reader: Reader) -> list[Stream]:
        limit = NEVER if self.limit is None else self.limit
        heads = reader.under(
            Space.STREAM, self.path, newer_than=NEVER, with_live=True, after=self.after, limit=limit
        )
        return [Stream(h.key, h.data, h.version, h.agent, as_datetime(h.time)) for h in heads]
