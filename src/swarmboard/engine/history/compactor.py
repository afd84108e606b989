"""Dropping the history below a board's floor.

Raising the floor hides that history at once. It is then removed in order, from where the last
compaction stopped: each write takes the one that it replaced with it, and each truncation the items
that it cut off. What is left below the floor is the state at the floor, which reads at a revision
and streams rest on, and the `task.*` events of the tasks that stay.

Every batch leaves a sound board and can run twice, so compactions may be killed or overlap.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from swarmboard.engine.history import batches
from swarmboard.engine.history.lineage import IS_FINISHED, Lineage
from swarmboard.engine.history.lookups import AT_PLACE, PLACE, last_writes
from swarmboard.engine.reader import Reader
from swarmboard.model import paths
from swarmboard.model.results import FINISHED
from swarmboard.model.rows import Space
from swarmboard.model.values import dumps
from swarmboard.rules.command import SYSTEM
from swarmboard.store.base import NOW, Rows, Statement, Store
from swarmboard.store.bulk import Given
from swarmboard.store.tables import BY_TASK, FILED, LISTED, POSTING

#: The key of the setting that holds the place in the log up to which the work is done.
PROGRESS = "compacted"

_SAVE_PROGRESS = f"""
INSERT INTO swarmboard.records (board, space, key, version, value, agent, time)
VALUES ($1, '{Space.SETTING}', '{PROGRESS}', -1, $2, '{SYSTEM.agent}', {NOW})
ON CONFLICT (board, space, key) DO UPDATE SET value = excluded.value, time = excluded.time
"""
_RAISE_FLOOR = (
    "UPDATE swarmboard.boards SET floor = greatest(floor, $2) WHERE id = $1 RETURNING floor"
)
_EVENTS = """
SELECT revision, seq, type, key, CASE WHEN type = 'truncate' THEN value END FROM swarmboard.log
WHERE board = $1 AND (revision, seq) > ($2, $3) AND revision < $4 ORDER BY revision, seq LIMIT $5
"""
_FINISHED = f"""
SELECT id, kind, position FROM swarmboard.task_rows
WHERE board = $1 AND status = '{{status}}' AND {LISTED} AND (kind, position) > ($2, $3)
    AND version < $4
ORDER BY kind, position LIMIT $5
"""
_TASK = {"id": str, "low": str, "high": str, "floor": int}
_OWNED = "key >= given_low AND key < given_high"
# A failed or cancelled dependent can be retried, and then needs its dependencies again.
_IS_UNNEEDED = f"""
id = given_id AND version < given_floor AND {IS_FINISHED}
AND NOT EXISTS (
    SELECT 1 FROM swarmboard.records WHERE board = $1 AND space = '{Space.DEPENDENT}' AND {_OWNED}
    AND (
        SELECT status FROM swarmboard.task_rows
        WHERE board = $1 AND id = substr(key, length(given_low) + 1)
    ) <> 'COMPLETED' LIMIT 1 OFFSET 0
)"""
_ITS_EVENTS = f"""task >= given_id AND (task, revision) < (given_id, given_floor)
    AND {BY_TASK} AND type LIKE 'task.%'"""
_IS_GONE = "(SELECT 1 FROM swarmboard.task_rows WHERE board = $1 AND id = given_id) IS NULL"


class Compactor:
    def __init__(self, store: Store, board: int) -> None:
        self._store, self._board, self._bulk = store, board, store.bulk
        self._reader = Reader(store, board)
        self.floor = self.events = self.tasks = 0

    def steps(self, before: int) -> Iterator[None]:
        """Compact up to a revision that the board has reached, and yield between batches."""
        saved = self._reader.records(Space.SETTING, [PROGRESS])
        place: tuple[int, int] = tuple(saved[0].data) if saved else (0, -1)
        self.floor = self._run([(_RAISE_FLOOR, [before]), _progress(place)])[0][0][0]
        while events := self._reader.rows(_EVENTS, *place, self.floor, batches.ROWS):
            yield from self._drop_cut_items(events)
            place = events[-1][:2]
            self.events += len(self._run([*self._dropping(events), _progress(place)])[0])
            yield
        lineage = Lineage(self._reader, self.floor)
        for status in sorted(FINISHED):
            sql, after = _FINISHED.format(status=status.value), ("", 0)
            while tasks := self._reader.rows(sql, *after, self.floor, batches.ROWS):
                yield from self._drop_tasks([task[0] for task in tasks], lineage)
                after = tasks[-1][1:]
        self._run([_progress((self.floor, -1))])

    def _run(self, statements: Sequence[Statement]) -> list[Rows]:
        return batches.run_batch(self._store, self._board, statements)

    def _dropping(self, events: Rows) -> list[Statement]:
        """Drop the events that leave no state, what they replaced, and their tombstones."""
        places: list[tuple[int, int]] = []
        written: list[tuple[str, int]] = []
        tombstones: list[tuple[str, str, int]] = []
        for revision, seq, kind, key, _ in events:
            if kind not in ("put", "append") and not kind.startswith("task."):
                places.append((revision, seq))
            if kind in ("put", "delete"):
                written.append((key, revision - 1))
            if kind in ("delete", "truncate"):
                tombstones.append(
                    (Space.ENTRY if kind == "delete" else Space.STREAM, key, revision)
                )
        places += [(old.revision, old.seq) for old in last_writes(self._reader, written).values()]
        return [
            self._bulk.delete(Given(PLACE, places), "log", AT_PLACE),
            self._bulk.delete(
                Given({"space": str, "key": str, "version": int}, tombstones),
                "records",
                "space = given_space AND key = given_key AND version = given_version"
                " AND value IS NULL",
            ),
        ]

    def _drop_cut_items(self, events: Rows) -> Iterator[None]:
        """From the last item down, so that a compaction that stops midway leaves no gap."""
        cut: list[tuple[str, int, int]] = []
        for revision, seq, kind, stream, kept in events:
            if kind == "truncate":
                for position in range(self._end_of(stream, int(kept), revision), int(kept), -1):
                    cut.append((paths.item_key(stream, position), revision, seq))
                    if len(cut) == batches.ROWS:
                        self._drop_items(cut)
                        cut = []
                        yield
        if cut:
            self._drop_items(cut)

    def _end_of(self, stream: str, kept: int, revision: int) -> int:
        """A position beyond which the stream had no item by that revision."""
        reach = 1
        while last_writes(self._reader, [(paths.item_key(stream, kept + reach + 1), revision)]):
            reach *= 2
        return kept + reach

    def _drop_items(self, cut: list[tuple[str, int, int]]) -> None:
        match = f"""key >= given_key AND (key, revision) <= (given_key, given_revision)
            AND (revision + 0, seq) < (given_revision, given_seq) AND {FILED}"""
        statement = self._bulk.delete(
            Given({"key": str, **PLACE}, cut), "log", match, "key, revision"
        )
        self.events += len(self._run([statement])[0])

    def _drop_tasks(self, ids: list[str], lineage: Lineage) -> Iterator[None]:
        """Drop those that nothing needs, and then the tasks that only they needed."""
        waiting = set(ids)
        while waiting:
            batch = [waiting.pop() for _ in range(min(len(waiting), batches.ROWS))]
            batch = lineage.without_links(batch)
            needs = self._reader.records(Space.NEEDS, batch)
            edges = [(need.key, needed) for need in needs for needed in need.data]
            postings, tasks, events, *_ = self._run(self._dropping_tasks(batch, edges))
            self.tasks += len(tasks)
            self.events += len(postings) + len(events)
            if tasks:
                waiting.update(needed for _, needed in edges)
            yield

    def _dropping_tasks(self, ids: list[str], edges: list[tuple[str, str]]) -> list[Statement]:
        def delete(given: Given, table: str, match: str, order: str = "") -> Statement:
            return self._bulk.delete(given, table, f"{match} AND {_IS_GONE}", order)

        rows: list[Any] = [(each, *paths.below(paths.owned(each)), self.floor) for each in ids]
        tasks = Given(_TASK, rows)
        keys = [(task, paths.owned(needed, task)) for task, needed in edges]
        return [
            self._bulk.delete(tasks, "log", POSTING.format(_IS_UNNEEDED)),
            self._bulk.delete(tasks, "task_rows", _IS_UNNEEDED),
            delete(tasks, "log", _ITS_EVENTS, "task, revision"),
            delete(tasks, "records", f"space = '{Space.MEMO}' AND {_OWNED}"),
            delete(tasks, "records", f"space = '{Space.DEPENDENT}' AND {_OWNED}"),
            delete(tasks, "records", f"space = '{Space.NEEDS}' AND key = given_id"),
            delete(
                Given({"id": str, "key": str}, keys),
                "records",
                f"space = '{Space.DEPENDENT}' AND key = given_key",
            ),
        ]


def _progress(place: tuple[int, int]) -> Statement:
    return _SAVE_PROGRESS, [dumps(place)]
