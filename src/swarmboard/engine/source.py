"""Loads rows for drafts, and keeps those that the next commit will probably need."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from swarmboard.engine.reader import TASKS, Reader
from swarmboard.model.batch import ANY_STAMP, NEVER, Applied, Head
from swarmboard.model.results import Status
from swarmboard.model.rows import NEXT, RECORD_COLUMNS, Record, Space, TaskRow
from swarmboard.rules.draft import GROUPS, Cached, Draft, KnownEmpty
from swarmboard.store.base import Busy
from swarmboard.store.tables import by_expiry

_HELD_ROWS = 4096
_HELD_CONTEXT = 8192
# What a range of rows counts as, against the allowance.
_RANGE = 10_000
_OF_SPACE = f"SELECT space, {RECORD_COLUMNS} FROM swarmboard.records WHERE board = $1 AND space ="
_GROUPS = {
    group: " UNION ALL ".join(f"{_OF_SPACE} '{space}'" for space in spaces)
    for group, spaces in GROUPS.items()
}
_run_of = attrgetter("status", "claim", "expires", "context")
_EXPIRED = by_expiry(("space, key", f"'{Space.TASK}', id"), until="$2", limit="$3")


class Source:
    """What it keeps may be stale. The guards catch that, and then it forgets."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        #: By space: the tasks that this process has claimed, and the streams that it has written.
        self._held: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._groups: dict[str, Cached] = {}
        self.known_empty = KnownEmpty()
        #: How many more rows it may load before it raises `Busy`.
        self.allowance = NEVER

    def learn(self, draft: Draft | None, applied: Applied) -> None:
        head = self._reader.head = applied.head
        known = self.known_empty
        if known.setup not in (head.setup, ANY_STAMP) or known.holds not in (head.holds, ANY_STAMP):
            self._note_empty()
        if draft is None:
            return
        if applied.state == "done":
            if Space.STREAM in draft.written:
                self._hold_streams(draft.written[Space.STREAM], applied)
            if applied.taken or Space.TASK in draft.written:
                self._hold_tasks(draft.written[Space.TASK], applied)
        elif applied.state == "stale":
            for space, key in draft.guarded:
                self._held[space].pop(key, None)

    def head(self) -> Head:
        try:
            return self._reader.head
        except AttributeError:
            self._reader.rows()
            return self._reader.head

    def row(self, space: str, key: str) -> Record | TaskRow | None:
        return self._held[space].get(key) or self.rows(space, [key])[key]

    def rows(self, space: str, keys: list[str]) -> dict[str, Record | TaskRow | None]:
        found = dict(zip(keys, map(self._held[space].get, keys), strict=True))
        if missing := [key for key, row in found.items() if row is None]:
            self._spend(len(missing))
            if space == Space.TASK:
                found.update({task.id: task for task in self._reader.tasks(missing)})
            else:
                found.update({each.key: each for each in self._reader.records(space, missing)})
        return found

    def cached(self, group: str) -> Cached:
        known = self._groups.get(group)
        if known and known.stamp == getattr(self._reader.head, group) and not known.busy:
            return known
        tables: dict[str, dict[str, Record]] = {space: {} for space in GROUPS[group]}
        for space, *columns in self._reader.rows(_GROUPS[group]):
            tables[space][columns[0]] = Record(*columns)
        head = self._reader.head
        stamp = getattr(head, group)
        is_busy = group == "holds" and known is not None and known.stamp != stamp
        self._groups[group] = Cached(tables, stamp, head.revision, is_busy)
        self._note_empty()
        return self._groups[group]

    def under(
        self, space: str, path: str, *, newer_than: int, after: str | None, limit: int
    ) -> tuple[list[Record], int]:
        self._spend(_RANGE)
        records = self._reader.under(space, path, newer_than=newer_than, after=after, limit=limit)
        return records, self._reader.head.revision

    def tree(self, root: str) -> list[TaskRow]:
        self._spend(_RANGE)
        return [TaskRow.load(row) for row in self._reader.rows(f"{TASKS} AND root = $2", root)]

    def ready_kinds(self) -> list[str]:
        return self._reader.kinds([Status.PENDING])

    def expired(self, until: int, limit: int) -> list[tuple[str, str]]:
        return self._reader.rows(_EXPIRED, until, limit)

    def version_at(self, key: str, revision: int) -> int:
        entry = self._reader.past([key], revision).get(key)
        return entry.version if entry else 0

    def _note_empty(self) -> None:
        stamps, empty = dict[str, int](), set[str]()
        for name, group in self._groups.items():
            if group.stamp == getattr(self._reader.head, name) and not group.busy:
                stamps[name] = group.stamp
                empty.update(space for space, table in group.tables.items() if not table)
        self.known_empty = KnownEmpty(frozenset(empty), **stamps)

    def _hold_streams(self, written: dict[str, Record | None], applied: Applied) -> None:
        held = self._held[Space.STREAM]
        if len(held) > _HELD_ROWS:
            held.clear()
        for name, head in written.items():
            held[name] = head and Record(
                name, head.version - NEXT + applied.base, head.value, None, head.agent, applied.time
            )

    def _hold_tasks(self, written: dict[str, TaskRow], applied: Applied) -> None:
        held = self._held[Space.TASK]
        for task_id, task in written.items():
            old = held.pop(task_id, None)
            # A step that has stored a result goes on under its claim, and will soon end.
            if old and task.version > NEXT and _run_of(old) == _run_of(task):
                version = task.version - NEXT + applied.base
                held[task_id] = replace(task, version=version, updated=applied.time)
        for tasks in applied.taken:
            if len(held) > _HELD_ROWS:
                held.clear()
            for task in tasks:
                if not task.gate and len(task.context) <= _HELD_CONTEXT:
                    held[task.id] = task

    def _spend(self, rows: int) -> None:
        self.allowance -= rows
        if self.allowance < 0:
            raise Busy
