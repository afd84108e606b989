"""Forking. The values are copied inside the database, in batches, into a hidden board."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history import batches
from swarmboard.engine.history.hidden import hidden_copy
from swarmboard.engine.history.lookups import AT_PLACE, PLACE, last_writes
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.queries.streams import length_from_log
from swarmboard.engine.reader import Reader
from swarmboard.model.checks import check_name, check_optional_integer
from swarmboard.model.errors import Conflict, NotFound, Unavailable
from swarmboard.model.paths import item_key
from swarmboard.model.rows import Space
from swarmboard.model.values import dumps
from swarmboard.rules.command import Caller
from swarmboard.store.base import NOW, Rows, Statement
from swarmboard.store.bulk import Given
from swarmboard.store.tables import FIRST_EXPIRY

_KEYS = f"""
SELECT key, version, expires, agent, time, CASE WHEN space = '{Space.STREAM}' THEN value END
FROM swarmboard.records WHERE board = $1 AND space = $2 AND key > $3
    AND (version > $4 OR value IS NOT NULL)
ORDER BY key LIMIT $5
"""
_EVENT = "revision, seq, type, key, task, agent, time, reason, value"
_RECORD = {"space": str, "key": str, "version": int, "agent": str, "time": int, "value": str}
_COPY_SCHEMAS = f"""
INSERT INTO swarmboard.records (board, {", ".join(_RECORD)})
SELECT $1, {", ".join(_RECORD)} FROM swarmboard.records
WHERE board = $2 AND space = '{Space.SCHEMA}' AND version <= $3 ON CONFLICT DO NOTHING
"""
_SET_HEAD = f"""
UPDATE swarmboard.boards SET revision = $2, floor = $2, time = greatest(time, $3),
    alarm = coalesce(({FIRST_EXPIRY}), alarm)
WHERE id = $1
"""
_LOG_FORK = f"""
INSERT INTO swarmboard.log (board, revision, seq, type, agent, time, value)
VALUES ($1, $2, 0, 'fork', $3, {NOW}, $4) ON CONFLICT DO NOTHING
"""
_NAMED = "SELECT id FROM swarmboard.boards WHERE name = $2 AND id <> $1"
_PUBLISH = (
    f"UPDATE swarmboard.boards SET name = $2 WHERE id = $1 AND NOT EXISTS ({_NAMED}) RETURNING id"
)


class Fork(Procedure[None]):
    """Make a board with the entries and streams that this one had at a revision."""

    by: Caller
    name: str
    at: int | None = None

    def __post_init__(self) -> None:
        self.name = check_name(self.name, "board name")
        self.at = check_optional_integer(self.at, "revision")

    def perform(self, engine: Engine) -> None:
        at = engine.call(Revision(self.at))
        reader = engine.reader()
        self._check_name_is_free(reader)
        with hidden_copy(reader) as copy:
            copier = _Copier(reader, copy, at, self.by.agent)
            copier.copy_entries()
            copier.copy_streams()
            reader.check_kept(at)
            origin = dumps({"board": engine.board_name, "revision": at})
            finishing: list[Statement] = [
                (_PUBLISH, [self.name]),
                (_COPY_SCHEMAS, [reader.board, at]),
                (_SET_HEAD, [at + 1, reader.head.now]),
                (_LOG_FORK, [at + 1, self.by.agent, origin]),
            ]
            try:
                if not engine.store.run(copy, finishing)[0]:
                    raise self._name_in_use()
            except Unavailable as error:
                if error.permanent:  # as when the name was taken in that very instant
                    self._check_name_is_free(reader)
                raise

    def _check_name_is_free(self, reader: Reader) -> None:
        with suppress(NotFound):
            reader.store.open_board(self.name, create=False)
            raise self._name_in_use()

    def _name_in_use(self) -> Conflict:
        return Conflict(
            f"There is a board named {self.name!r} already. Drop it, or use a new name."
        )


class _Copier:
    def __init__(self, reader: Reader, copy: int, at: int, agent: str) -> None:
        self._reader, self._copy, self._at, self._agent = reader, copy, at, agent
        self._bulk = reader.store.bulk

    def copy_entries(self) -> None:
        for page in self._pages(Space.ENTRY):
            places = self._places([row[0] for row in page])
            # The log does not know what ttl an earlier version had.
            rows = [
                (*places[key], expires if version <= self._at else None)
                for key, version, expires, *_ in page
                if key in places
            ]
            source, params = self._events(Given({**PLACE, "expires": int}, rows))
            sql = f"""INSERT INTO swarmboard.records (board, {", ".join(_RECORD)}, expires)
                SELECT $1, '{Space.ENTRY}', key, revision, agent, time, value, given_expires
                FROM {source} WHERE true ON CONFLICT DO NOTHING"""
            self._copy_events(list(places.values()), (sql, params))

    def copy_streams(self) -> None:
        for page in self._pages(Space.STREAM):
            lengths = {
                name: int(length)
                if version <= self._at
                else length_from_log(self._reader, name, self._at)
                for name, version, _, _, _, length in page
            }
            copied = self._copy_items(lengths)
            heads: list[Any] = []
            for name, version, _, agent, time, _ in page:
                if version <= self._at:
                    heads.append((Space.STREAM, name, version, agent, time, str(copied[name])))
                elif copied[name]:
                    forked = (self._at + 1, self._agent, self._reader.head.now)
                    heads.append((Space.STREAM, name, *forked, str(copied[name])))
            self._run([self._bulk.insert(Given(_RECORD, heads), "records")])

    def _copy_items(self, lengths: dict[str, int]) -> dict[str, int]:
        """Returns how many of each stream. A stream ends before its first item that was purged."""
        copied = dict.fromkeys(lengths, 0)
        items = ((name, n) for name, length in lengths.items() for n in range(1, length + 1))
        while batch := {item_key(*item): item for item in islice(items, batches.ROWS)}:
            found, places = self._places(list(batch)), []
            for key, (name, position) in batch.items():
                if key in found and position == copied[name] + 1:
                    copied[name] = position
                    places.append(found[key])
            self._copy_events(places)
        return copied

    def _pages(self, space: str) -> Iterator[Rows]:
        """The keys that may have existed at the revision."""
        after = ""
        while page := self._reader.rows(_KEYS, space, after, self._at, batches.ROWS):
            yield page
            after = page[-1][0]

    def _places(self, keys: list[str]) -> dict[str, tuple[int, int]]:
        """Where the log holds the value that each key had."""
        writes = last_writes(self._reader, [(key, self._at) for key in keys], characters=1)
        self._reader.check_kept(self._at)
        return {key: (w.revision, w.seq) for (key, _), w in writes.items() if w.start}

    def _events(self, places: Given) -> Statement:
        match = f"board = {self._reader.board} AND {AT_PLACE} AND value IS NOT NULL"
        return self._bulk.joined(places, "log", match)

    def _copy_events(self, places: list[tuple[int, int]], *also: Statement) -> None:
        source, params = self._events(Given(PLACE, places))
        copy = f"""INSERT INTO swarmboard.log (board, {_EVENT})
            SELECT $1, {_EVENT} FROM {source} WHERE true ON CONFLICT DO NOTHING"""
        # Counted last, as a purge or a compaction may be at work on the original.
        *_, left = self._run([(copy, params), *also, (f"SELECT count(*) FROM {source}", params)])
        if left != [(len(places),)]:
            self._reader.rows()
            self._reader.check_kept(self._at)
            raise Conflict("Part of the board was purged while it was being forked. Fork it again.")

    def _run(self, statements: list[Statement]) -> list[Rows]:
        return batches.run_batch(self._reader.store, self._copy, statements)
