"""The board as rules see it: loaded rows under the changes of the batch so far.

Every lookup leaves a guard, so a rule cannot rest on something that the apply does not check.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from swarmboard.model import paths
from swarmboard.model.batch import ANY_STAMP, NEVER, Batch, Head, Take, Topic
from swarmboard.model.results import Status
from swarmboard.model.rows import NEXT, Record, Space, TaskRow, dump_detail
from swarmboard.rules.command import SYSTEM, Caller

#: Small spaces that most writes consult. A process caches each group whole. `Head` and `Batch`
#: have a stamp of each name.
GROUPS = {
    "setup": (Space.SCHEMA, Space.TRIAL, Space.SUBSCRIPTION),
    "holds": (Space.LOCK, Space.TURN, Space.TICKET),
}
#: What an event counts for in the size of a batch, besides its value.
EVENT_BYTES = 100
_GROUP_OF = {space: group for group, spaces in GROUPS.items() for space in spaces}
_Guards = dict[tuple[str, str], tuple[str, str, int, int]]
_UNSET: Any = object()
_UNGUARDED = ("", "", -NEXT, NEXT)
_by_space: Any = partial(defaultdict, dict)
_CHANGE, _WORK, _RELEASE = int(Topic.CHANGE), int(Topic.WORK), int(Topic.RELEASE)


class Cached(Struct):
    """A group of spaces as it stood at `revision`."""

    tables: dict[str, dict[str, Record]]
    stamp: int
    revision: int
    #: The group changes so often that a guard on its stamp would keep failing. Guard rows instead.
    busy: bool = False


class KnownEmpty(Struct, frozen=True):
    """The cached spaces that hold nothing as long as these stamps stand. Usually all do."""

    spaces: frozenset[str] = frozenset()
    setup: int = ANY_STAMP
    holds: int = ANY_STAMP


class Source(Protocol):
    """Where a draft's rows come from. They need not be one snapshot, as guards check them."""

    known_empty: KnownEmpty

    def head(self) -> Head: ...
    def row(self, space: str, key: str) -> Record | TaskRow | None: ...
    def rows(self, space: str, keys: list[str]) -> dict[str, Record | TaskRow | None]: ...
    def cached(self, group: str) -> Cached: ...
    def under(
        self, space: str, path: str, *, newer_than: int, after: str | None, limit: int
    ) -> tuple[list[Record], int]:
        """Records in key order, tombstones too, and the revision at which they were read."""

    def tree(self, root: str) -> list[TaskRow]: ...
    def ready_kinds(self) -> list[str]: ...
    def expired(self, until: int, limit: int) -> list[tuple[str, str]]: ...
    def version_at(self, key: str, revision: int) -> int: ...


def state_of(row: Record | TaskRow | None) -> int:
    """What a guard compares."""
    if row is None:
        return 0
    return -row.version if type(row) is Record and row.value is None else row.version


def _random_number() -> int:
    return 1 + (int.from_bytes(os.urandom(8)) >> 12)


def _both(stamp: int, other: int) -> int:
    """What a batch rests on that has seen both stamps. No board has the result if they differ."""
    if stamp == ANY_STAMP:
        return other
    return stamp if other in (ANY_STAMP, stamp) else NEVER


class Draft(Struct):
    """A batch of commits in the making.

    A `hopeful` draft assumes that callers' versions are right instead of loading the rows, and
    leaves it to the guards. That makes the usual commit one round trip.
    """

    source: Source
    hopeful: bool
    by: Caller = SYSTEM
    reason: str | None = None
    #: What the commit read, as JSON, to be logged with it.
    reads: str | None = None
    #: The version of all that the current commit writes.
    version: int = NEXT + 1
    #: A rough count of the bytes to write.
    size: int = 0
    #: The rows that the batch writes, by space and key. None stands for an erased one.
    written: defaultdict[str, dict[str, Any]] = field(default_factory=_by_space)
    _loaded: defaultdict[str, dict[str, Any]] = field(default_factory=_by_space)
    _batch: Batch = field(default_factory=Batch)
    _tables: dict[str, Mapping[str, Record]] = {}
    _cached: dict[str, Cached] = {}
    #: Cached spaces with nothing in them and a guard that says so.
    _empty: frozenset[str] | None = None
    _guards: _Guards = {}
    _ranges: set[tuple[str, str, str, int]] = set()
    _undo: list[tuple[str, str, Any]] = []
    #: The number of the current commit's next event.
    _seq: int = 0
    _quiet_version: int = 0

    # One commit after another.

    def begin(self, by: Caller) -> None:
        if self._seq:
            self._seq = 0
            self._batch.revisions += 1
            self.version += 1
        self._undo.clear()
        self.by = by
        self.reason = self.reads = None

    @property
    def latest(self) -> int:
        """The newest version so far: the current commit's, if it has an event."""
        return self.version if self._seq else self.version - 1

    def rollback(self) -> None:
        """Forget the current commit's writes. Its guards stay, as the refusal rests on them."""
        for rows in (self._batch.events, self._batch.runs):
            while rows and rows[-1][0] > self._batch.revisions:
                rows.pop()
        self._seq = 0
        while self._undo:
            space, key, before = self._undo.pop()
            self._tables.pop(space, None)
            if before is _UNSET:
                del self.written[space][key]
            else:
                self.written[space][key] = before

    # Reading.

    def preload(self, rows: Iterable[tuple[str, str]]) -> None:
        """Load rows with one query per space."""
        missing: dict[str, list[str]] = {}
        for space, key in rows:
            if key not in self._loaded[space]:
                missing.setdefault(space, []).append(key)
        for space, keys in missing.items():
            self._loaded[space].update(self.source.rows(space, keys))

    def get(self, space: str, key: str) -> Record | None:
        """The record, unless it is absent or deleted."""
        record: Record | None = self._lookup(space, key)
        return None if record is None or record.value is None else record

    def row(self, space: str, key: str) -> Record | None:
        """The record or its tombstone."""
        return self._lookup(space, key)  # type: ignore[no-any-return]

    def task(self, task_id: str) -> TaskRow | None:
        return self._lookup(Space.TASK, task_id)  # type: ignore[no-any-return]

    def tree(self, root: str) -> list[TaskRow]:
        """The tasks that descend from a root. Each is guarded, so none posts a child unseen."""
        stored = self.source.tree(root)
        for task in stored:
            self._loaded[Space.TASK].setdefault(task.id, task)
            self._guard(Space.TASK, task.id, task.version, task.version)
        written = {t.id: t for t in self.written[Space.TASK].values() if t.root == root}
        return list(({task.id: task for task in stored} | written).values())

    def is_written(self, space: str, key: str) -> bool:
        return key in self.written[space]

    def within(self, space: str, key: str, low: int, high: int) -> bool:
        """Whether the row's state (see `Batch.guards`) is in the range."""
        if self.hopeful and key not in self.written[space] and key not in self._loaded[space]:
            self._guard(space, key, low, high)
            return True
        return low <= state_of(self._lookup(space, key)) <= high

    def under(self, space: str, path: str) -> list[Record]:
        """The records that a path covers, in a space without tombstones."""
        records, revision = self.source.under(
            space, path, newer_than=-NEXT, after=None, limit=NEVER
        )
        self._guard_range(space, path, revision)
        found = {record.key: record for record in records}
        found.update(row for row in self.written[space].items() if paths.covers(path, row[0]))
        return [record for record in found.values() if record is not None]

    def changed_under(self, space: str, path: str, since: int, limit: int) -> list[Record]:
        """Some of the records under a path that were written or deleted after a revision."""
        changed: list[Record] = []
        revision = since
        if not self.hopeful:
            changed, revision = self.source.under(
                space, path, newer_than=since, after=None, limit=limit
            )
        self._guard_range(space, path, revision)
        written = self.written[space]
        ours = [record for key, record in written.items() if record and paths.covers(path, key)]
        return ours + [record for record in changed if record.key not in written]

    def remembers(self, revision: int) -> bool:
        """Whether the tombstones since this revision are all still there."""
        if not self.hopeful and self.source.head().floor > revision:
            return False
        self._batch.oldest = min(self._batch.oldest, revision)
        return True

    def lacks(self, spaces: frozenset[str]) -> bool:
        """Whether these cached spaces are known to hold nothing at all."""
        return spaces <= (self._empty or self._find_empty())

    def table(self, space: str) -> Mapping[str, Record]:
        """A whole cached space. What matters in it must be looked up with the two methods below."""
        if space in (self._empty or self._find_empty()):
            return {}
        table = self._tables.get(space)
        if table is None:
            table = self._group(space).tables[space]
            if written := self.written.get(space):
                table = {key: record for key, record in {**table, **written}.items() if record}
            self._tables[space] = table
        return table

    def covering(self, space: str, key: str) -> Sequence[Record]:
        """The records of a cached space whose paths cover the key."""
        if space in (self._empty or self._find_empty()):
            return ()
        table, covering = self.table(space), paths.covering(key)
        if self._group(space).busy:
            for path in covering:
                self._guard_cached(space, path)
        return [table[path] for path in covering if path in table]

    def overlapping(self, space: str, path: str) -> list[Record]:
        """The records of a cached space whose paths cover the path, or that it covers."""
        inner = [
            r for key, r in self.table(space).items() if key != path and paths.covers(path, key)
        ]
        if (group := self._group(space)).busy:
            self._guard_range(space, path, group.revision)
            for record in inner:
                self._guard_cached(space, record.key)
        return [*self.covering(space, path), *inner]

    # Writing.

    def put(self, space: str, key: str, value: str | None, expires: int | None = None) -> None:
        """Write a record, or with None its tombstone. The commit must emit an event."""
        self._write(space, key, Record(key, self.version, value, expires, self.by.agent, NEXT))

    def put_quietly(self, space: str, key: str, value: str, expires: int | None = None) -> int:
        """Write bookkeeping, which takes no revision. Returns its version."""
        version = self._quiet_version = self._quiet_version or -_random_number()
        self._write(space, key, Record(key, version, value, expires, self.by.agent, NEXT))
        return version

    def erase(self, space: str, key: str) -> None:
        """Remove a record without a tombstone."""
        self._write(space, key, None)

    def put_task(self, task: TaskRow) -> None:
        self._write(Space.TASK, task.id, task)

    def post_run(self, like: TaskRow, ids: list[str], contexts: list[str], logged: str) -> None:
        """Post tasks that differ from `like` only in id and context, as the whole of a commit.

        This costs far less per task, but the batch's later commits cannot see them.
        """
        batch = self._batch
        first = len(batch.members) + 1
        batch.members += zip(ids, contexts, strict=True)
        batch.runs.append(
            (
                batch.revisions + 1, like.kind, like.priority, batch.positions + 1, like.expires,
                like.gate, like.root, dump_detail(like.detail), self.by.agent, logged,
                self.reason, first, len(batch.members),
            )
        )  # fmt: skip
        self._seq = len(ids)
        batch.positions += len(ids)
        if like.expires:
            batch.soonest = min(batch.soonest, like.expires - NEXT)
        self.size += 200 * len(ids) + 2 * sum(map(len, contexts))

    def next_position(self) -> int:
        self._batch.positions += 1
        return NEXT + self._batch.positions

    def emit(
        self, kind: str, key: str | None = None, value: str | None = None, task: str | None = None
    ) -> None:
        seq = self._seq
        self._seq += 1
        by = self.by
        self._batch.events.append(
            (
                self._batch.revisions + 1,
                seq,
                kind,
                key,
                task or by.task,
                by.agent,
                value,
                self.reason,
                None if seq else self.reads,
            )
        )
        self.size += EVENT_BYTES + len(value) if value else EVENT_BYTES

    def take(self, take: Take) -> int:
        """Have the store claim tasks after the batch's commits. Returns an index into `taken`."""
        self._batch.takes.append(take)
        return len(self._batch.takes) - 1

    def leave_receipt(self, take: int, key: str, value: str, lifetime: int) -> None:
        """If that take claims anything, the store writes this receipt at the claims' revision."""
        self._batch.takes[take] = replace(self._batch.takes[take], receipt=(key, value, lifetime))

    def may_leave_receipt(self, key: str) -> bool:
        return any(take.receipt and take.receipt[0] == key for take in self._batch.takes)

    # Handing over.

    @property
    def guarded(self) -> Iterable[tuple[str, str]]:
        return self._guards

    def seal(self, horizon: int) -> Batch:
        """A row's guard moves into the row if that is rewritten, which saves the store a lookup."""
        batch = self._batch
        if self._seq:
            batch.revisions += 1
        batch.horizon = horizon
        batch.topics = _CHANGE | _WORK if batch.runs else _CHANGE if batch.events else 0
        guards = self._guards.copy()
        for space, rows in self.written.items():
            if not rows:
                continue
            batch.topics |= _CHANGE
            if space == Space.TASK:
                self._seal_tasks(batch, rows.values(), guards)
            else:
                self._seal_records(batch, space, rows, guards)
        if guards:
            batch.guards += guards.values()
        if self._ranges:
            batch.ranges += self._ranges
        return batch

    def _seal_tasks(self, batch: Batch, tasks: Iterable[TaskRow], guards: _Guards) -> None:
        loaded = self._loaded[Space.TASK]
        for task in tasks:
            if task.position > NEXT:
                batch.posted.append(
                    (*task.dump(with_context=True), task.priority, task.position, task.root)
                )
            else:
                changed = task.context is not loaded[task.id].context
                _, _, low, high = guards.pop((Space.TASK, task.id))
                expected = low if low == high else 0  # guards that disagree must fail
                batch.updated.append((*task.dump(with_context=changed), expected))
            if task.status is Status.PENDING and task.expires is None:
                batch.topics |= _WORK
                batch.reopens |= task.position < NEXT

    def _seal_records(
        self, batch: Batch, space: str, records: dict[str, Record | None], guards: _Guards
    ) -> None:
        # Only a version that the board has reached: once such a guard fails, it always will.
        newest = self.source.head().revision
        for key, record in records.items():
            if record is None:
                batch.erased.append((space, key))
                continue
            row = (space, key, record.version, record.value, record.expires, record.agent)
            _, _, low, high = guards.get((space, key), _UNGUARDED)
            if 0 < low == high <= newest:
                del guards[space, key]
                batch.replaced.append((*row, low))
            elif record.expires is not None and record.expires < NEXT:
                batch.rewritten.append(row)
            elif space == Space.RECEIPT and low == high == 0:
                # Once this guard fails it also will for any late copy, as a receipt outlasts them.
                del guards[space, key]
                batch.created.append(row)
            else:
                batch.records.append(row)
        if space in _GROUP_OF:
            if _GROUP_OF[space] == "setup":
                batch.new_setup = _random_number()
            else:
                batch.new_holds = _random_number()
                batch.topics |= _RELEASE if None in records.values() else 0

    def _write(self, space: str, key: str, row: Record | TaskRow | None) -> None:
        written = self.written[space]
        self._undo.append((space, key, written.get(key, _UNSET)))
        written[key] = row
        if row is not None and (expires := row.expires) and expires > NEXT:
            # If this is rolled back, the alarm rings early, which is harmless.
            self._batch.soonest = min(self._batch.soonest, expires - NEXT)
        if space in _GROUP_OF:
            self._tables.pop(space, None)
            self._empty = None

    def _lookup(self, space: str, key: str) -> Any:
        row = self.written[space].get(key, _UNSET)
        if row is _UNSET:
            loaded = self._loaded[space]
            if key not in loaded:
                loaded[key] = self.source.row(space, key)
            row = loaded[key]
            state = state_of(row)
            self._guard(space, key, state, state)
        return row

    def _group(self, space: str) -> Cached:
        name = _GROUP_OF[space]
        if name in self._cached:
            return self._cached[name]
        group = self._cached[name] = self.source.cached(name)
        if not group.busy:
            setattr(self._batch, name, _both(getattr(self._batch, name), group.stamp))
        return group

    def _find_empty(self) -> frozenset[str]:
        known, batch = self.source.known_empty, self._batch
        batch.setup, batch.holds = _both(batch.setup, known.setup), _both(batch.holds, known.holds)
        self._empty = known.spaces
        if not self._empty.isdisjoint(self.written):
            self._empty -= {space for space, rows in self.written.items() if rows}
        return self._empty

    def _guard_cached(self, space: str, key: str) -> None:
        state = state_of(self._group(space).tables[space].get(key))
        self._guard(space, key, state, state)

    def _guard(self, space: str, key: str, low: int, high: int) -> None:
        guard = (space, key, low, high)
        earlier = self._guards.setdefault((space, key), guard)
        if earlier != guard:
            self._guards[space, key] = (space, key, max(earlier[2], low), min(earlier[3], high))

    def _guard_range(self, space: str, path: str, revision: int) -> None:
        self._ranges.add((space, path, paths.successor(path), revision))
        self._ranges.add((space, *paths.below(path), revision))
