"""Reading the log, at a cost that follows the page and not the log."""

import re
from collections.abc import Iterator
from itertools import islice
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
from swarmboard.model.results import Event, as_datetime
from swarmboard.model.values import decode

EVENT_COLUMNS = "revision, seq, type, key, task, agent, time, value, reason"
#: A revision, and an event's number within it.
Place = tuple[int, int]

_LAST_SEQ = 2**31 - 1
_PAGE_ROWS = 1000
_FIRST_WINDOW = 1000
_BY_AGENT = """
SELECT revision FROM swarmboard.log
WHERE board = $1 AND agent = $2 AND seq = 0 AND revision >= $3 AND revision <= $4
ORDER BY agent {0}, revision {0} LIMIT $5
"""
_BY_PATH = """
SELECT * FROM (SELECT revision FROM swarmboard.log
    WHERE board = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $6) AS own
UNION ALL
SELECT * FROM (SELECT revision FROM swarmboard.log
    WHERE board = $1 AND key >= $4 AND key < $5 ORDER BY key LIMIT $6) AS below
"""


def event_of(row: tuple[Any, ...]) -> Event:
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
        self.limit = check_optional_integer(self.limit, "limit")

    def run(self, reader: Reader) -> Events:
        reader.timely_rows()
        low: Place = (max(0, reader.head.floor - 1), _LAST_SEQ)
        high: Place = (reader.head.revision, _LAST_SEQ)
        if self.after is not None and self.reverse:
            high = min(high, parse_place(self.after, whole=0))
        elif self.after is not None:
            low = parse_place(self.after)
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
        self._size = min(limit, _PAGE_ROWS)
        self._order = "DESC" if log.reverse else "ASC"

    def rows(self) -> Iterator[tuple[Any, ...]]:
        if self._log.task is None and self._log.path:
            return self._by_path(self._log.path)
        if self._log.task is None and self._log.agent is not None:
            return self._by_agent(self._log.agent)
        return self._between(self._low[0], self._high[0])

    def _by_agent(self, agent: str) -> Iterator[tuple[Any, ...]]:
        first, last = self._low[0], self._high[0]
        sql = _BY_AGENT.format(self._order)
        while found := self._reader.rows(sql, agent, first, last, self._size + 1):
            revisions = [revision for (revision,) in found]
            yield from self._between(first, last, revisions)
            first, last = self._beyond(revisions[-1], first, last)

    def _by_path(self, path: str) -> Iterator[tuple[Any, ...]]:
        """A busy path is found soonest in order, a quiet one by key: try both, ever harder."""
        first, last = self._low[0], self._high[0]
        window = _FIRST_WINDOW
        while first <= last:
            if self._log.reverse:
                yield from self._between(edge := max(first, last - window), last)
            else:
                yield from self._between(first, edge := min(last, first + window))
            first, last = self._beyond(edge, first, last)
            if first > last:
                return
            window *= 4
            ranges = (path, paths.successor(path), *paths.below(path))
            found = self._reader.rows(_BY_PATH, *ranges, window)
            if len(found) < window:
                revisions = sorted(
                    {r for (r,) in found if first <= r <= last}, reverse=self._log.reverse
                )
                for start in range(0, len(revisions), self._size):
                    yield from self._between(first, last, revisions[start : start + self._size])
                return

    def _beyond(self, revision: int, first: int, last: int) -> tuple[int, int]:
        return (first, revision - 1) if self._log.reverse else (revision + 1, last)

    def _between(
        self, first: int, last: int, revisions: list[int] | None = None
    ) -> Iterator[tuple[Any, ...]]:
        low, high = max(self._low, (first, -1)), min(self._high, (last, _LAST_SEQ))
        while low < high:
            sql, params = self._statement(revisions)
            page = self._reader.rows(sql, *low, *high, self._size, *params)
            yield from page
            if len(page) < self._size:
                return
            low, high = (low, page[-1][:2]) if self._log.reverse else (page[-1][:2], high)

    def _statement(self, revisions: list[int] | None) -> tuple[str, list[Any]]:
        log, order = self._log, self._order
        bounds = "(revision, seq) > ($2, $3) AND (revision, seq) < ($4, $5)"
        # `|| ''` and `+ 0` keep a planner from an index that would need a sort or a long scan.
        if revisions is not None or log.task is not None:
            bounds = bounds.replace("revision", "revision + 0")
        filters: list[tuple[str, list[Any]]] = [
            ("revision = ANY({})", [revisions]),
            ("task = {}", [log.task]),
            ("agent || '' = {}", [log.agent]),
            ("type = {}", [log.type]),
            (
                "(key || '' = {} OR (key || '' >= {} AND key || '' < {}))",
                [log.path or None, *paths.below(log.path or "")],
            ),
        ]
        conditions = [bounds]
        params: list[Any] = []
        for condition, values in filters:
            if values[0] is not None:
                numbers = range(7 + len(params), 7 + len(params) + len(values))
                conditions.append(condition.format(*(f"${number}" for number in numbers)))
                params += values
        sql = f"""
            SELECT {EVENT_COLUMNS} FROM swarmboard.log
            WHERE board = $1 AND {" AND ".join(conditions)}
            ORDER BY revision {order}, seq {order} LIMIT $6
        """
        return sql, params
