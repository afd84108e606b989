"""Applies a batch, inside a write transaction."""

from typing import Any

import apsw
from msgspec import Struct
from msgspec.structs import astuple

from swarmboard.model.batch import ANY_STAMP, NEVER, Applied, Batch, Head, Take, Topic
from swarmboard.model.rows import NEXT, Space, TaskRow
from swarmboard.store.base import Rows, board_dropped
from swarmboard.store.sqlite import statements as sql
from swarmboard.store.sqlite.dialect import CLOCK, translate
from swarmboard.store.tables import BLOCK, FIRST_EXPIRY, READY


class BoardRow(Struct, gc=False):
    revision: int
    floor: int
    time: int
    alarm: int
    changes: int
    work: int
    releases: int
    setup: int
    holds: int
    positions: int
    posting: bool
    manual_clock: bool
    #: The agent who opened the revision's block. It comes from the log.
    opener: str | None


_CHANGE, _WORK, _RELEASE = int(Topic.CHANGE), int(Topic.WORK), int(Topic.RELEASE)
# The puts of this many small commits are `recent` (see `FILED`), up to a multiple of that many.
_MANY_COMMITS, _FILE_EVERY = 8, 1024
_STORED = BoardRow.__struct_fields__[:-1]
_LOAD = f"""
SELECT {", ".join(_STORED)}, ifnull(follower, (
    SELECT agent FROM swarmboard_log
    WHERE board = ?1 AND revision = h.revision - h.revision % {BLOCK} AND seq = 0
)) FROM swarmboard_heads h WHERE id = ?1
"""
_SAVE = f"UPDATE swarmboard_boards SET {' = ?, '.join(_STORED)} = ? WHERE id = ?"
_NOW = f"SELECT {CLOCK}"
_FILE_RECENT = """
UPDATE OR FAIL swarmboard_log INDEXED BY swarmboard_log_recent SET recent = NULL
WHERE board = ? AND recent = 1
"""
_PICK = f"""
SELECT -priority, position, rowid FROM swarmboard_task_rows INDEXED BY swarmboard_tasks_ready
WHERE board = ? AND kind = ? AND {READY}
ORDER BY priority DESC, position LIMIT ?
"""


def apply(cursor: apsw.Cursor, board: int, batch: Batch, known: dict[int, BoardRow]) -> Applied:
    """`known` has boards' rows as earlier batches left them, if nothing else was written since."""
    row = known.pop(board, None) or _load(cursor, board)
    if not row.manual_clock and (clock := cursor.execute(_NOW).get) > row.time:
        row.time = clock
    base, now = row.revision, row.time
    fixed = (board, base, now, row.positions, row.opener)
    state, taken = "done", []
    must_save = has_rung = row.alarm <= now and row.alarm <= batch.horizon
    if has_rung:
        row.alarm = cursor.execute(translate(FIRST_EXPIRY), (board,)).get or NEVER
    if has_rung and row.alarm <= min(now, batch.horizon):
        state = "overdue"
    elif (
        row.floor > batch.oldest
        or batch.setup not in (row.setup, ANY_STAMP)
        or batch.holds not in (row.holds, ANY_STAMP)
        or (batch.guards and [*sql.FAILED_GUARD.run(cursor, fixed, batch.guards)])
        or (batch.ranges and [*sql.FAILED_RANGE.run(cursor, fixed, batch.ranges)])
    ):
        state = "stale"
    else:
        _write(cursor, fixed, batch)
        row.revision += batch.revisions
        soonest = batch.soonest
        for take in batch.takes:
            taken.append(_take(cursor, fixed, take, row.revision + 1 - base))
            if any(not task.gate for task in taken[-1]):
                row.revision += 1
                soonest = min(soonest, take.lease, take.receipt[2] if take.receipt else NEVER)
        if batch.topics or row.revision > base:
            is_sooner = now + soonest < row.alarm
            if is_sooner or row.revision != base + 1 or not _only_counts_on(row, batch):
                must_save = True
                _note_changes(row, batch, now + soonest)
            row.changes += 1
            row.work += is_sooner or batch.topics & _WORK > 0
            row.positions += batch.positions
    if must_save:
        cursor.execute(_SAVE, (*astuple(row)[:-1], board))
    if row.revision // BLOCK == base // BLOCK:
        known[board] = row
    elif row.revision // _FILE_EVERY > base // _FILE_EVERY:
        cursor.execute(_FILE_RECENT, (board,))
    elif row.revision == base + 1 and batch.events:  # or else the next load finds the new opener
        row.opener, known[board] = batch.events[0][5], row
    head = Head(
        row.revision, row.floor, now, now, row.alarm, row.changes, row.work, row.releases,
        row.setup, row.holds,
    )  # fmt: skip
    return Applied(state, head, base, now, taken)  # type: ignore[arg-type]


def _load(cursor: apsw.Cursor, board: int) -> BoardRow:
    found = cursor.execute(_LOAD, (board,)).get
    if found is None:
        raise board_dropped()
    return BoardRow(*found)


def _only_counts_on(row: BoardRow, batch: Batch) -> bool:
    """Whether `heads` can tell from the log what this commit does to the board's row."""
    usual = (1, _CHANGE | _WORK) if row.posting else (0, _CHANGE)
    return (batch.positions, batch.topics) == usual and not (batch.new_setup or batch.new_holds)


def _note_changes(row: BoardRow, batch: Batch, soonest: int) -> None:
    row.posting = batch.positions == 1
    row.alarm = min(row.alarm, soonest)
    row.releases += batch.topics & _RELEASE > 0
    row.setup = batch.new_setup or row.setup
    row.holds = batch.new_holds or row.holds


def _write(cursor: apsw.Cursor, fixed: tuple[Any, ...], batch: Batch) -> None:
    if batch.replaced:
        _update_all(cursor, sql.REPLACE_RECORDS, fixed, batch.replaced)
    if batch.updated:
        _update_all(cursor, sql.UPDATE_TASKS, fixed, batch.updated)
    if batch.records:
        sql.PUT_RECORDS.run(cursor, fixed, batch.records)
    if batch.created:
        sql.CREATE_RECORDS.run(cursor, fixed, batch.created)
    if batch.rewritten:
        sql.REWRITE_RECORDS.run(cursor, fixed, batch.rewritten)
    if batch.erased:
        sql.ERASE_RECORDS.run(cursor, fixed, batch.erased)
    if batch.posted:
        sql.POST_TASKS.run(cursor, fixed, batch.posted)
    if batch.events:
        many = batch.revisions >= _MANY_COMMITS and len(batch.events) <= 4 * batch.revisions
        (sql.LOG_AS_RECENT if many else sql.LOG_EVENTS).run(cursor, fixed, batch.events)
    for run in batch.runs:
        shared, (first, last) = fixed + run[:-2], run[-2:]
        numbered = [(seq, *member) for seq, member in enumerate(batch.members[first - 1 : last])]
        sql.POST_RUN.run(cursor, shared, numbered)
        sql.LOG_RUN.run(cursor, shared, numbered)


def _update_all(
    cursor: apsw.Cursor, update: sql.Statement, fixed: tuple[Any, ...], rows: Rows
) -> None:
    connection = cursor.connection
    expected = connection.total_changes() + len(rows)
    update.run(cursor, fixed, rows)
    if connection.total_changes() < expected:
        raise apsw.ConstraintError("A row has changed.")  # rolls back, like an id that exists


def _take(cursor: apsw.Cursor, fixed: tuple[Any, ...], take: Take, commit: int) -> list[TaskRow]:
    """Claim tasks as the batch's commit of this number."""
    board, base, now = fixed[:3]
    ready: list[Any] = []
    for kind in take.kinds:
        ready += cursor.execute(_PICK, (board, kind, take.limit)).fetchall()
    if not ready:
        return []
    picked = [row[2:] for row in sorted(ready)[: take.limit]]
    sql.CLAIM.run(cursor, (take.agent, base + commit, now + take.lease, now), picked)
    tasks = take.picked(sql.PICKED.run(cursor, (board,), picked), now)
    claimed = (task for task in tasks if not task.gate)
    events = [
        (commit, seq, "task.claimed", None, task.id, take.agent, None, None, None)
        for seq, task in enumerate(claimed)
    ]
    sql.LOG_EVENTS.run(cursor, fixed, events)
    if events and take.receipt is not None:
        key, value, lifetime = take.receipt
        receipt = (Space.RECEIPT, key, base + commit, value, NEXT + lifetime, take.agent)
        sql.PUT_RECORDS.run(cursor, fixed, [receipt])
    return tasks
