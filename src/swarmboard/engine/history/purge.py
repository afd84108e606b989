"""Purging: one commit deletes, then short batches erase the values from the log."""

from collections.abc import Iterable, Iterator
from typing import Any

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history import batches
from swarmboard.engine.history.lookups import AT_PLACE, PLACE
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.reader import Reader
from swarmboard.model import limits, paths
from swarmboard.model.checks import check_commit_size, check_optional_integer, check_reason
from swarmboard.model.errors import Invalid
from swarmboard.model.rows import Space
from swarmboard.rules.command import Caller
from swarmboard.rules.purge import Clear
from swarmboard.store.bulk import Given
from swarmboard.store.tables import FILED

_LIVE = " UNION ALL ".join(
    f"""SELECT * FROM (SELECT space, key FROM swarmboard.records
        WHERE board = $1 AND space = '{space}' AND {keys} AND value IS NOT NULL
        ORDER BY key LIMIT $5) AS found"""
    for space in (Space.ENTRY, Space.STREAM)
    for keys in ("key = $2", "key >= $3 AND key < $4")
)
_HOLDING = """
SELECT key, revision, seq FROM swarmboard.keyed_log l
WHERE board = $1 AND key < $2 AND revision + 0 <= $3 AND (key, revision) >= ($4, $5)
    AND type IN ('put', 'append') AND value IS NOT NULL {condition}
ORDER BY key, revision LIMIT $6
"""
_DELETES = f"""
SELECT key, revision FROM swarmboard.log
WHERE board = $1 AND key < $2 AND (key, revision) > ($3, $4) AND type || '' = 'delete'
    AND {FILED}
ORDER BY key, revision LIMIT $5
"""
_REPLACED = f"""AND (
    SELECT 1 FROM swarmboard.log later
    WHERE later.board = $1 AND later.key <= l.key AND later.{FILED}
        AND (later.key, later.revision) >= (l.key, l.revision)
        AND (later.revision + 0, later.seq) > (l.revision, l.seq)
    ORDER BY later.key, later.revision LIMIT 1
) IS NOT NULL"""

#: The events with keys in a half-open range, up to a revision, that meet a further condition.
Span = tuple[str, str, int, str]


class Purge(Procedure[None]):
    """Delete the entries and streams under paths, and erase their values from history.

    With `after`, only erase the items beyond that position that were truncated from the streams.
    With `deleted`, only erase the values that entries had before they were last deleted.
    """

    by: Caller
    paths: list[str]
    after: int | None = None
    reason: str | None = None
    deleted: bool = False

    def __post_init__(self) -> None:
        self.after = check_optional_integer(self.after, "position in `after`")
        self.reason = check_reason(self.reason)
        given: Any = self.paths
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = [given]
        named = {paths.check_path(path) for path in given}
        check_commit_size(len(named), 0)
        if self.after is None:
            named = {path for path in named if named.isdisjoint(paths.covering(path)[1:])}
        elif self.deleted:
            raise Invalid("A purge takes `after` for streams or `deleted` for entries, not both.")
        elif "" in named:
            raise Invalid("With `after`, purge takes the names of streams, and one is empty.")
        self.paths = sorted(named)

    def perform(self, engine: Engine) -> None:
        if not self.paths:
            return
        if self.deleted:
            engine.call(Revision())  # commits what has expired
            _erase(engine, _deleted(engine.reader(), self.paths))
        elif self.after is None:
            _erase(engine, _whole(self.paths, self._clear(engine)))
        else:
            _erase(engine, _truncated(engine.reader(), self.paths, self.after))
        engine.store.scrub()

    def _clear(self, engine: Engine) -> int:
        while True:
            command = self._next_commit(engine.reader())
            revision = engine.call(command)
            if revision is not None and command.is_last:
                return revision

    def _next_commit(self, reader: Reader) -> Clear:
        found: dict[str, list[str]] = {Space.ENTRY: [], Space.STREAM: []}
        room, revisions = limits.COMMIT_CHANGES, []
        for path in self.paths:
            rows = reader.rows(_LIVE, path, *paths.below(path), room + 1)
            revisions.append(reader.head.revision)
            for space, key in rows[:room]:
                found[space].append(key)
            room -= len(rows)
            if room < 0:
                break
        entries, streams = found.values()
        return Clear(self.by, self.paths, entries, streams, revisions[0], room >= 0, self.reason)


def _whole(purged: list[str], revision: int) -> Iterator[Span]:
    for path in purged:
        yield path, paths.successor(path), revision, ""
        yield *paths.below(path), revision, ""


def _deleted(reader: Reader, purged: list[str]) -> Iterator[Span]:
    for low, high, _, _ in _whole(purged, 0):
        start = (low, 0)
        while True:
            page = reader.rows(_DELETES, high, *start, batches.ROWS)
            for key, revision in {row[0]: row[1] for row in page}.items():
                yield key, paths.successor(key), revision, ""
            if len(page) < batches.ROWS:
                break
            start = page[-1]


def _truncated(reader: Reader, streams: list[str], after: int) -> Iterator[Span]:
    for stream in streams:
        length = sum(head.data or 0 for head in reader.records(Space.STREAM, [stream]))
        revision = reader.head.revision
        first, beyond = (paths.item_key(stream, n + 1) for n in (after, max(after, length)))
        if length > after:
            yield first, beyond, revision, _REPLACED
        if len(beyond) == len(paths.item_key(stream, 0)):  # or else no stream is that long
            yield beyond, f"{stream}//:", revision, ""  # a colon sorts after every digit


def _erase(engine: Engine, spans: Iterable[Span]) -> None:
    reader = engine.reader()
    places: list[tuple[int, int]] = []
    for low, high, revision, condition in spans:
        sql, start = _HOLDING.format(condition=condition), (low, 0)
        while True:
            page = reader.rows(sql, high, revision, *start, batches.ROWS - len(places))
            places += [row[1:] for row in page]
            if len(places) < batches.ROWS:
                break
            _erase_values(engine, places)
            places, start = [], page[-1][:2]
    if places:
        _erase_values(engine, places)


def _erase_values(engine: Engine, places: list[tuple[int, int]]) -> None:
    statement = engine.store.bulk.update(Given(PLACE, places), "log", AT_PLACE, "value = NULL")
    batches.run_batch(engine.store, engine.board, [statement])
