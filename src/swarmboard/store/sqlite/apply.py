"""Applies a batch, inside a write transaction."""

from operator import add
from typing import Any

import apsw

from swarmboard.model.batch import NEVER, Applied, Batch, Head, Take, Topic
from swarmboard.model.rows import NEXT, Space, TaskRow
from swarmboard.store.base import Rows, board_dropped
from swarmboard.store.sqlite import statements as sql
from swarmboard.store.sqlite.dialect import BOARD_TIME, translate
from swarmboard.store.tables import BLOCK, FIRST_EXPIRY, READY

_WORK, _RELEASE = int(Topic.WORK), int(Topic.RELEASE)
# The puts of this many small commits are `recent` (see `FILED`), up to a multiple of that many.
_MANY_COMMITS, _FILE_EVERY = 8, 2048
_HEAD = f"""
SELECT revision, floor, {BOARD_TIME}, alarm, changes, work, releases, setup, holds, positions,
    posting, ifnull(follower, (
        SELECT agent FROM swarmboard_log
        WHERE board = ?1 AND revision = h.revision - h.revision % {BLOCK} AND seq = 0
    ))
FROM swarmboard_heads h WHERE id = ?1
"""
_SAVE_HEAD = """
UPDATE swarmboard_boards SET revision = ?, time = ?, alarm = ?, changes = ?, work = ?,
    releases = ?, setup = ?, holds = ?, positions = ?, posting = ?
WHERE id = ?
"""
_FILE_RECENT = """
UPDATE OR FAIL swarmboard_log INDEXED BY swarmboard_log_recent SET recent = NULL
WHERE board = ? AND recent = 1
"""
_PICK = f"""
SELECT -priority, position, rowid FROM swarmboard_task_rows INDEXED BY swarmboard_tasks_ready
WHERE board = ? AND kind = ? AND {READY}
ORDER BY priority DESC, position LIMIT ?
"""


def apply(cursor: apsw.Cursor, board: int, batch: Batch) -> Applied:
    found = cursor.execute(_HEAD, (board,)).get
    if found is None:
        raise board_dropped()
    base, floor, now, alarm, changes, work, releases, setup, holds, positions, posting, opener = (
        found
    )
    fixed = (board, base, now, positions, opener)
    # What the log alone would say after one more commit (see `heads`).
    implied = (base + 1, alarm, work + posting, releases, setup, holds, positions + posting)
    revision, state, taken = base, "done", []
    must_save = alarm <= now and alarm <= batch.horizon
    if must_save:
        alarm = cursor.execute(translate(FIRST_EXPIRY), (board,)).get or NEVER
    if must_save and alarm <= min(now, batch.horizon):
        state = "overdue"
    elif (
        floor > batch.oldest
        or setup > batch.setup
        or holds > batch.holds
        or (batch.guards and [*sql.FAILED_GUARD.run(cursor, fixed, batch.guards)])
        or (batch.ranges and [*sql.FAILED_RANGE.run(cursor, fixed, batch.ranges)])
    ):
        state = "stale"
    else:
        _write(cursor, fixed, batch)
        revision += batch.revisions
        soonest = now + batch.soonest
        for take in batch.takes:
            taken.append(_take(cursor, fixed, take, revision + 1 - base))
            if any(not task.gate for task in taken[-1]):
                revision += 1
                soonest = min(soonest, now + take.lease)
                if take.receipt is not None:
                    key, value, lifetime = take.receipt
                    receipt = (Space.RECEIPT, key, revision, value, NEXT + lifetime, take.agent)
                    sql.PUT_RECORDS.run(cursor, fixed, [receipt])
                    soonest = min(soonest, now + lifetime)
        if revision // _FILE_EVERY > base // _FILE_EVERY:
            cursor.execute(_FILE_RECENT, (board,))
        if batch.topics or revision > base:
            changes += 1
            positions += batch.positions
            if soonest < alarm:
                alarm, work = soonest, work + 1
            elif batch.topics & _WORK:
                work += 1
            if batch.topics & _RELEASE:
                releases += 1
            setup += batch.changes_setup
            holds += batch.changes_holds
            must_save = implied != (revision, alarm, work, releases, setup, holds, positions)
    if must_save:
        saved = (revision, now, alarm, changes, work, releases, setup, holds, positions)
        cursor.execute(_SAVE_HEAD, (*saved, batch.positions == 1, board))
    head = Head(revision, floor, now, now, alarm, changes, work, releases, setup, holds)
    return Applied(state, head, base, now, taken)  # type: ignore[arg-type]


def _write(cursor: apsw.Cursor, fixed: tuple[Any, ...], batch: Batch) -> None:
    if batch.replaced:
        _update_all(cursor, sql.REPLACE_RECORDS, fixed, batch.replaced)
    if batch.updated:
        _update_all(cursor, sql.UPDATE_TASKS, fixed, batch.updated)
    if batch.records:
        sql.PUT_RECORDS.run(cursor, fixed, batch.records)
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
        numbered = [*map(add, zip(range(last)), batch.members[first - 1 : last])]
        sql.POST_RUN.run(cursor, shared, numbered)
        sql.LOG_RUN.run(cursor, shared, numbered)


def _update_all(
    cursor: apsw.Cursor, update: sql.Statement, fixed: tuple[Any, ...], rows: Rows
) -> None:
    count = cursor.connection.total_changes
    expected = count() + len(rows)
    update.run(cursor, fixed, rows)
    if count() < expected:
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
    return tasks
