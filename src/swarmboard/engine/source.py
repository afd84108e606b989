"""Loads rows for drafts, and keeps those that the next commit will probably need."""

from collections.abc import Iterable

from msgspec.structs import replace

from swarmboard.engine.reader import TASKS, Reader
from swarmboard.model.batch import NEVER, Applied, Head
from swarmboard.model.results import Status
from swarmboard.model.rows import NEXT, RECORD_COLUMNS, Record, Space, TaskRow
from swarmboard.rules.draft import GROUPS, Cached, Draft, state_of
from swarmboard.store.base import busy
from swarmboard.store.tables import by_expiry

_HELD_ROWS = 4096
_HELD_CONTEXT = 8192
# What a range of rows counts as, against the allowance.
_RANGE = 10_000
_OF_SPACE = f"SELECT space, {RECORD_COLUMNS} FROM swarmboard.records WHERE board = $1 AND space ="
_GROUPS = {
    group: " UNION ALL ".join(
        [*(f"{_OF_SPACE} '{space}'" for space in spaces), f"{_OF_SPACE} 'stamp' AND key = $2"]
    )
    for group, spaces in GROUPS.items()
}
_EXPIRED = by_expiry(("space, key", f"'{Space.TASK}', id"), until="$2", limit="$3")


class Source:
    """What it keeps may be stale. The guards catch that, and then it forgets."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        #: Tasks that this process has claimed.
        self._held: dict[str, TaskRow] = {}
        #: The heads of streams that it has written.
        self._streams: dict[str, Record] = {}
        self._groups: dict[str, Cached] = {}
        self._doubted: set[str] = set()
        #: How many more rows it may load before it raises `Unavailable`.
        self.allowance = NEVER

    def learn(self, draft: Draft, applied: Applied) -> None:
        self._reader.head = applied.head
        if applied.state == "overdue":
            return
        held = self._held
        if applied.state == "stale":
            self._doubted.update(self._groups)
            for _, key in draft.guarded:
                held.pop(key, None)
                self._streams.pop(key, None)
            return
        self._doubted |= draft.changed_groups
        if Space.STREAM in draft.written:
            if len(self._streams) > _HELD_ROWS:
                self._streams.clear()
            for name, head in draft.written[Space.STREAM].items():
                self._streams.pop(name, None)
                if head is not None:
                    version = head.version - NEXT + applied.base
                    self._streams[name] = replace(head, version=version, time=applied.time)
        for task_id in draft.written.get(Space.TASK, ()):
            held.pop(task_id, None)
        for tasks in applied.taken:
            if len(held) > _HELD_ROWS:
                held.clear()
            for task in tasks:
                if not task.gate and len(task.context) <= _HELD_CONTEXT:
                    held[task.id] = task

    def head(self) -> Head:
        if not hasattr(self._reader, "head"):
            self._reader.rows()
        return self._reader.head

    def records(self, space: str, keys: list[str]) -> Iterable[Record]:
        if space == Space.STREAM and all(map(self._streams.__contains__, keys)):
            return map(self._streams.__getitem__, keys)
        self._spend(len(keys))
        return self._reader.records(space, keys)

    def tasks(self, ids: list[str]) -> Iterable[TaskRow]:
        held = self._held
        found = [held[task_id] for task_id in ids if task_id in held]
        if len(found) < len(ids):
            self._spend(len(ids) - len(found))
            found += self._reader.tasks([task_id for task_id in ids if task_id not in held])
        return found

    def cached(self, group: str) -> Cached:
        known = self._groups.get(group)
        if known and not known.busy:
            if group not in self._doubted:
                return known
            stamps = self._reader.records(Space.STAMP, [group])
            if known.stamp == state_of(stamps[0] if stamps else None):
                self._doubted.discard(group)
                return known
        tables: dict[str, dict[str, Record]] = {s: {} for s in (*GROUPS[group], Space.STAMP)}
        for space, *columns in self._reader.rows(_GROUPS[group], group):
            tables[space][columns[0]] = Record(*columns)
        stamp = state_of(tables.pop(Space.STAMP).get(group))
        is_busy = group == "holds" and known is not None and known.stamp != stamp
        empty = frozenset(space for space, table in tables.items() if not table)
        self._groups[group] = Cached(tables, stamp, self._reader.head.revision, empty, is_busy)
        self._doubted.discard(group)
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

    def _spend(self, rows: int) -> None:
        self.allowance -= rows
        if self.allowance < 0:
            raise busy()
