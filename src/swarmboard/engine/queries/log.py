"""Reading the log, at a cost that follows the page and not the log."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from swarmboard.engine.reader import Query, Reader
from swarmboard.model import paths
from swarmboard.model.batch import NEVER
from swarmboard.model.checks import (
    check_id,
    check_integer,
    check_name,
    check_optional_integer,
    shown,
)
from swarmboard.model.errors import Invalid
from swarmboard.model.results import EVENT_TYPES, Event, as_datetime
from swarmboard.model.values import decode
from swarmboard.store.bulk import Given
from swarmboard.store.tables import BLOCK, BY_TASK, BY_TYPE, LEADS, POSTING, ROUTINE_TYPES

EVENT_COLUMNS = "revision, seq, type, key, task, agent, time, value, reason"
#: A revision, and an event's number within it.
Place = tuple[int, int]
Row = tuple[Any, ...]

_LAST_SEQ = 2**31 - 1
_PAGE_ROWS = 1000
_FIRST_WINDOW = 256
# A watcher that keeps up is this near the end, and just reads on.
_FEW_REVISIONS = 8
_FEW_EVENTS = 8
_OF_BOARD = "FROM swarmboard.log WHERE board = $1"
_BY_KEY = "FROM swarmboard.keyed_log WHERE board = $1"
_BETWEEN = "(revision, seq) > ($2, $3) AND (revision, seq) < ($4, $5)"
# `+ 0` and `|| ''` hide a column from the planner, so that it has one index to choose.
_ALSO_BETWEEN = _BETWEEN.replace("revision", "revision + 0")
_OF_TYPE = "(type, revision, seq) > ({0}, $2, $3) AND (type, revision, seq) < ({0}, $4, $5)"
# Given `agent = $2`, a planner may walk the whole log in order. A range leaves it one way.
_REVISIONS_OF_AGENT = f"""
SELECT revision {_OF_BOARD} AND {LEADS}
    AND (agent, revision) >= ($2, $3) AND (agent, revision) <= ($2, $4)
ORDER BY agent {{0}}, revision {{0}} LIMIT $5
"""
_COUNT_OF_PATH = f"""
SELECT count(*) FROM (
    SELECT * FROM (SELECT key {_BY_KEY} AND key >= $2 AND key < $3 ORDER BY key LIMIT $6) AS own
    UNION ALL
    SELECT * FROM (SELECT key {_BY_KEY} AND key >= $4 AND key < $5 ORDER BY key LIMIT $6) AS below
) AS found
"""
_EDGE = f"""
SELECT revision, seq {_OF_BOARD} AND {_BETWEEN} ORDER BY revision {{0}}, seq {{0}} LIMIT 1 OFFSET $6
"""


def event_of(row: Row) -> Event:
    revision, seq, kind, key, task, agent, time, value, reason = row
    key, position = paths.split_item_key(key) if kind == "append" else (key, None)
    data = None if value is None else decode(value)
    cursor = f"{revision}.{seq}"
    return Event(
        revision, cursor, kind, key, task, agent, as_datetime(time), data, reason, position
    )


def parse_place(after: int | str, whole: int = _LAST_SEQ) -> Place:
    """A cursor's place, or with `whole` as its seq, a revision's."""
    if not isinstance(after, str):
        return check_integer(after, "revision in `after`"), whole
    match = re.fullmatch(r"([0-9]{1,15})(?:\.([0-9]{1,9}))?", after)
    if match is None:
        raise Invalid(f"{shown(after)} is neither a revision nor an event's cursor.")
    return int(match[1]), whole if match[2] is None else int(match[2])


class Events(Struct, frozen=True):
    events: list[Event]
    #: Where to go on from. It passes over the events that did not match.
    cursor: str
    #: The limit was reached, so there may be more already.
    more: bool


class Log(Query[Events]):
    """Events beyond a revision or cursor, oldest first or with `reverse` newest first.

    Without `after`, from the first or last that is kept.
    """

    after: int | str | None = None
    path: str | None = None
    agent: str | None = None
    task: str | None = None
    type: str | None = None
    limit: int | None = None
    reverse: bool = False

    def __post_init__(self) -> None:
        if self.after is not None:
            parse_place(self.after)
        self.path = None if self.path is None else paths.check_path(self.path)
        self.agent = None if self.agent is None else check_name(self.agent, "agent")
        self.task = None if self.task is None else check_id(self.task)
        self.type = None if self.type is None else check_name(self.type, "event type")
        if self.type is not None and self.type not in EVENT_TYPES:
            raise Invalid(f"The type {shown(self.type)} is not one of {', '.join(EVENT_TYPES)}.")
        self.limit = check_optional_integer(self.limit, "limit")

    def run(self, reader: Reader) -> Events:
        reader.timely_rows()
        low: Place = (max(0, reader.head.floor - 1), _LAST_SEQ)
        high: Place = (reader.head.revision, _LAST_SEQ)
        if self.after is not None and self.reverse:
            high = min(high, parse_place(self.after, whole=0))
        elif self.after is not None:
            low = parse_place(self.after)
            if low[0] > reader.head.revision:
                # Waiting for that revision would skip the events before it.
                raise Invalid(
                    f"The board is at revision {reader.head.revision}, not yet at {low[0]}. "
                    "If it was restored or made anew, read its state and go on from its revision."
                )
        limit = NEVER if self.limit is None else self.limit
        rows = list(islice(_Search(self, reader, low, high, limit).rows(), limit))
        # Checked last, as a compaction may have overtaken the search.
        if not self.reverse and self.after is not None and low < (reader.head.floor - 1, _LAST_SEQ):
            raise reader.compacted(f"The log after {self.after}")
        events = [event_of(row) for row in rows if row[0] >= reader.head.floor]
        if len(rows) == limit:
            return Events(events, events[-1].cursor if events else str(self.after or 0), True)
        return Events(events, "0" if self.reverse else str(max(low[0], high[0])), False)


class _Search:
    """Finds matching rows strictly between two places, through the best index for the filter."""

    def __init__(self, log: Log, reader: Reader, low: Place, high: Place, limit: int) -> None:
        self._log, self._reader = log, reader
        self._low, self._high = low, high
        self._limit, self._size = limit, min(limit, _PAGE_ROWS)
        self._order = "DESC" if log.reverse else "ASC"
        self._in_order = f"revision {self._order}, seq {self._order}"
        # `$2` to `$5` are the places and `$6` is the limit. The filters' values follow.
        self._params: list[Any] = []
        self._filters = self._filter("agent || '' = {}", log.agent)
        self._filters += self._filter("type || '' = {}", log.type)

    def rows(self) -> Iterator[Row]:
        log = self._log
        if log.path:
            under = "(key || '' = {} OR (key || '' >= {} AND key || '' < {}))"
            self._filters += self._filter(under, log.path, *paths.below(log.path))
        if log.task is not None:
            return self._by_task(log.task)
        if self._high[0] - self._low[0] > _FEW_REVISIONS:
            if log.path:
                return self._by_path(log.path)
            if log.agent is not None:
                return self._by_agent(log.agent)
            if log.type is not None and log.type not in ROUTINE_TYPES:
                return self._by_type(log.type)
        return self._walk(self._low, self._high)

    def _by_task(self, task: str) -> Iterator[Row]:
        own = self._filter("(task, revision) >= ({0}, $2) AND (task, revision) <= ({0}, $4)", task)
        posting = POSTING.format(f"id = ${6 + len(self._params)}")
        span, by_task = (self._low, self._high), f"task {self._order}, {self._in_order}"
        first = self._pages(f"{posting} AND {_ALSO_BETWEEN}", self._in_order, *span)
        later = self._pages(f"{BY_TASK} AND {_ALSO_BETWEEN}{own}", by_task, *span)
        return chain(later, first) if self._log.reverse else chain(first, later)

    def _by_type(self, kind: str) -> Iterator[Row]:
        where, by_type = BY_TYPE + self._filter(_OF_TYPE, kind), f"type {self._order}"
        return self._pages(where, f"{by_type}, {self._in_order}", self._low, self._high)

    def _by_agent(self, agent: str) -> Iterator[Row]:
        """A commit has one agent, so only its first event can be in the index."""
        candidates = self._revisions_of(agent)
        while revisions := list(islice(candidates, self._size + 1)):
            yield from self._in_commits(revisions, agent)

    def _revisions_of(self, agent: str) -> Iterator[int]:
        """In order, those in the index and all of each block that the agent may have opened."""
        low, high = self._low[0], self._high[0]
        # The commit that opened the lowest block may have been compacted away.
        indexed_from = low - low % BLOCK + BLOCK
        lowest = range(low, min(indexed_from, high + 1))
        if not self._log.reverse:
            yield from lowest
        sql, span = _REVISIONS_OF_AGENT.format(self._order), (indexed_from, high)
        has_more = indexed_from <= high
        while has_more:
            found = [
                revision for (revision,) in self._reader.rows(sql, agent, *span, self._size + BLOCK)
            ]
            if has_more := len(found) == self._size + BLOCK:
                # Only whole blocks are given, so the last one waits for the next page.
                edge = found[-1] - found[-1] % BLOCK
                found = [revision for revision in found if not edge <= revision < edge + BLOCK]
                span = (span[0], edge + BLOCK - 1) if self._log.reverse else (edge, span[1])
            opened = (
                range(first, min(first + BLOCK, high + 1)) for first in found if not first % BLOCK
            )
            yield from sorted({*found, *chain(*opened)}, reverse=self._log.reverse)
        if self._log.reverse:
            yield from reversed(lowest)

    def _in_commits(self, revisions: list[int], agent: str) -> Iterator[Row]:
        """Small commits are loaded together. A large one is walked, so a page costs a page."""
        heads = Given({"revision": int}, [(revision,) for revision in revisions])
        match = f"""board = $1 AND revision = given_revision AND seq <= {_FEW_EVENTS}
            AND agent || '' = $3"""
        source, params = self._reader.store.bulk.joined(heads, "log", match)
        commits = defaultdict(list)
        for row in self._reader.rows(f"SELECT {EVENT_COLUMNS} FROM {source}", *params, agent):
            commits[row[0]].append(row)
        for revision in revisions:
            low, high = max(self._low, (revision, -1)), min(self._high, (revision, _LAST_SEQ))
            if len(commits[revision]) > _FEW_EVENTS:
                yield from self._walk(low, high)
                continue
            for row in sorted(commits[revision], reverse=self._log.reverse):
                if low < row[:2] < high and self._log.type in (None, row[2]):
                    yield row

    def _by_path(self, path: str) -> Iterator[Row]:
        """A quiet path is found soonest by key, a busy one in order: try both, ever harder."""
        ranges = (path, paths.successor(path), *paths.below(path))
        window = max(_FIRST_WINDOW, 2 * self._size)
        while self._reader.rows(_COUNT_OF_PATH, *ranges, window)[0][0] >= window:
            edge = self._reader.rows(_EDGE.format(self._order), *self._low, *self._high, window)
            if not edge:
                yield from self._walk(self._low, self._high)
                return
            revision, seq = edge[0]
            if self._log.reverse:
                yield from self._walk((revision, seq - 1), self._high)
            else:
                yield from self._walk(self._low, (revision, seq + 1))
            self._pass((revision, seq))
            window *= 4
        yield from self._by_key(ranges)

    def _by_key(self, ranges: tuple[str, str, str, str]) -> list[Row]:
        """Sorts the places of all the path's events, and loads only the first."""
        places = " UNION ALL ".join(
            f"""SELECT revision, seq FROM (
                SELECT key, revision, seq {_BY_KEY} AND {_ALSO_BETWEEN}{self._filters}
                {self._filter("key >= {} AND key < {}", *ends)} ORDER BY key LIMIT {NEVER}
            ) AS part"""
            for ends in (ranges[:2], ranges[2:])
        )
        sql = f"SELECT * FROM ({places}) AS places ORDER BY {self._in_order} LIMIT $6"
        firsts = self._reader.rows(sql, *self._low, *self._high, self._limit, *self._params)
        if not firsts:
            return []
        match = "board = $1 AND revision = given_revision AND seq = given_seq"
        given = Given({"revision": int, "seq": int}, firsts)
        source, params = self._reader.store.bulk.joined(given, "log", match)
        rows = self._reader.rows(f"SELECT {EVENT_COLUMNS} FROM {source}", *params)
        return sorted(rows, key=lambda row: row[:2], reverse=self._log.reverse)

    def _walk(self, low: Place, high: Place) -> Iterator[Row]:
        return self._pages(_BETWEEN, self._in_order, low, high)

    def _pages(self, where: str, order: str, low: Place, high: Place) -> Iterator[Row]:
        sql = f"""SELECT {EVENT_COLUMNS} {_OF_BOARD} AND {where}{self._filters}
            ORDER BY {order} LIMIT $6"""
        while low < high:
            page = self._reader.rows(sql, *low, *high, self._size, *self._params)
            yield from page
            if len(page) < self._size:
                return
            low, high = (low, page[-1][:2]) if self._log.reverse else (page[-1][:2], high)

    def _pass(self, place: Place) -> None:
        """Leave out all up to this place from now on."""
        if self._log.reverse:
            self._high = place
        else:
            self._low = place

    def _filter(self, condition: str, *values: Any) -> str:
        """` AND condition` with the values as parameters, or nothing if there is no value."""
        if values[0] is None:
            return ""
        first = 7 + len(self._params)
        self._params += values
        return " AND " + condition.format(*(f"${first + n}" for n in range(len(values))))
