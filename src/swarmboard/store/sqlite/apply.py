"""Applies a batch, inside a write transaction."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain
from operator import add
from typing import Any

import apsw

from swarmboard.model.batch import NEVER, Applied, Batch, Head, Take, Topic
from swarmboard.model.rows import NEXT, Space, TaskRow
from swarmboard.store.base import Rows, board_dropped
from swarmboard.store.sqlite.dialect import BOARD_TIME, translate
from swarmboard.store.tables import BLOCK, FIRST_EXPIRY, READY

# Each statement releases the GIL, and a busy thread may keep it for 5 ms while the file is locked.
# So rows go in by the hundred, as VALUES lists of a few lengths that stay in the statement cache.
_CHUNKS = (256, 64, 16)
_FEW = 16
_WORK, _RELEASE = int(Topic.WORK), int(Topic.RELEASE)


def _revision(column: str) -> str:
    return f"iif({column} > {NEXT}, {column} - {NEXT} + ?2, {column})"


def _expiry(column: str, kept: str) -> str:
    return f"iif({column} > {NEXT}, {column} - {NEXT} + ?3, {column} > 0, {kept})"


def _follows(commit: str, agent: str) -> str:
    return f"iif({agent} = ?5 AND ?2 % {BLOCK} + {commit} < {BLOCK}, 1)"


# In these, ?1 is the board, ?2 its revision, ?3 the time, ?4 its count of positions, and ?5 the
# agent who opened its revision's block.
_FAILED_GUARD = """
SELECT 1 FROM {rows} WHERE coalesce(iif(column1 = 'task',
    (SELECT version FROM swarmboard_task_rows WHERE board = ?1 AND id = column2),
    (SELECT iif(value IS NULL, -version, version) FROM swarmboard_records
        WHERE board = ?1 AND space = column1 AND key = column2)
), 0) NOT BETWEEN column3 AND column4 LIMIT 1
"""
_FAILED_RANGE = """
SELECT 1 FROM {rows} WHERE column4 < ?2 AND EXISTS (
    SELECT 1 FROM swarmboard_records
    WHERE board = ?1 AND space = column1 AND key >= column2 AND key < column3 AND version > column4
) LIMIT 1
"""
_UPSERT = f"""
INSERT OR FAIL INTO swarmboard_records (board, space, key, version, value, expires, agent, time)
SELECT ?1, column1, column2, {_revision("column3")}, column4, {_expiry("column5", "NULL")},
    column6, ?3
FROM {{rows}} WHERE true
ON CONFLICT DO UPDATE SET
    version = excluded.version, value = excluded.value, agent = excluded.agent, time = ?3
"""
_PUT_RECORDS = f"{_UPSERT}, expires = excluded.expires"
_ERASE_RECORDS = """
DELETE FROM swarmboard_records WHERE rowid IN (
    SELECT (SELECT rowid FROM swarmboard_records
        WHERE board = ?1 AND space = column1 AND key = column2) FROM {rows}
)
"""
_POST_TASKS = f"""
INSERT OR FAIL INTO swarmboard_task_rows (board, id, kind, status, version, claim, expires, agent,
    attempts, gate, context, result, detail, priority, position, root, created, updated)
SELECT ?1, column1, column2, column3, column4 - {NEXT} + ?2, column5 - {NEXT} + ?2,
    column6 - {NEXT} + ?3, column7, column8, column9, column10, column11, column12, column13,
    column14 - {NEXT} + ?4, column15, ?3, ?3
FROM {{rows}}
"""
# From ?6 on come a run's columns. The rows are its members' numbers, ids and contexts.
_POST_RUN = f"""
INSERT OR FAIL INTO swarmboard_task_rows (board, id, kind, status, priority, position, version,
    expires, attempts, gate, root, context, detail, created, updated, posted, posted_seq)
SELECT ?1, column2, ?7, 'PENDING', ?8, ?4 + ?9 + column1, ?2 + ?6, ?10 - {NEXT} + ?3, 0, ?11, ?12,
    column3, ?13, ?3, ?3, ?2 + ?6, column1
FROM {{rows}}
"""
_LOG_RUN = f"""
INSERT OR FAIL INTO swarmboard_log
    (board, revision, seq, type, task, agent, value, reason, time, follows, in_run)
SELECT ?1, ?2 + ?6, column1, 'task.posted', column2, ?14, ?15 || column3 || '}}', ?16, ?3,
    {_follows("?6", "?14")}, 1
FROM {{rows}}
"""
_UPDATE_TASKS = f"""
UPDATE OR FAIL swarmboard_task_rows AS t SET
    kind = column2, status = column3, version = {_revision("column4")},
    claim = {_revision("column5")}, expires = {_expiry("column6", "expires")}, agent = column7,
    attempts = column8, gate = column9, context = coalesce(column10, context), result = column11,
    detail = column12, updated = iif(column4 > {NEXT}, ?3, updated)
FROM {{rows}} WHERE t.board = ?1 AND t.id = column1 AND t.version = column13
"""
_LOG_EVENTS = f"""
INSERT OR FAIL INTO swarmboard_log
    (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
SELECT ?1, ?2 + column1, column2, column3, column4, column5, column6, column7, column8, column9, ?3,
    {_follows("column1", "column6")}
FROM {{rows}}
"""
_HEAD = f"""
SELECT revision, floor, {BOARD_TIME}, alarm, changes, work, releases, positions, (
    SELECT agent FROM swarmboard_log
    WHERE board = ?1 AND revision = b.revision - b.revision % {BLOCK} AND seq = 0
) FROM swarmboard_boards b WHERE id = ?1
"""
_SAVE_HEAD = """
UPDATE swarmboard_boards
SET revision = ?, time = ?, alarm = ?, changes = ?, work = ?, releases = ?, positions = ?
WHERE id = ?
"""
_PICK = f"""
SELECT -priority, position, rowid FROM swarmboard_task_rows INDEXED BY swarmboard_tasks_ready
WHERE board = ? AND kind = ? AND {READY}
ORDER BY priority DESC, position LIMIT ?
"""
# In these two, the rows are rowids. A claim's ?2 is its revision, ?3 its expiry and ?4 the time.
_CLAIM = """
UPDATE OR FAIL swarmboard_task_rows AS t
SET status = 'RUNNING', version = ?2, claim = ?2, expires = ?3, agent = ?1,
    attempts = attempts + 1, updated = ?4
FROM {rows} WHERE t.rowid = column1 AND gate = 0
"""
_PICKED = """
SELECT id, kind, priority, position, version, attempts, gate, root, created,
    CAST(context AS BLOB), detail
FROM {rows} CROSS JOIN swarmboard_task_rows t WHERE t.rowid = column1
"""


def apply(cursor: apsw.Cursor, board: int, batch: Batch) -> Applied:
    found: Rows = cursor.execute(_HEAD, (board,)).fetchall()
    if not found:
        raise board_dropped()
    base, floor, now, old_alarm, changes, work, releases, positions, opener = found[0]
    alarm, revision, state, taken = old_alarm, base, "done", []
    fixed = (board, base, now, positions, opener)
    horizon = min(now, batch.horizon)
    if alarm <= horizon:
        alarm = cursor.execute(translate(FIRST_EXPIRY), (board,)).get or NEVER
    rearmed = alarm
    if alarm <= horizon:
        state = "overdue"
    elif (
        floor > batch.oldest
        or (batch.guards and _each(cursor, _FAILED_GUARD, fixed, batch.guards))
        or (batch.ranges and _each(cursor, _FAILED_RANGE, fixed, batch.ranges))
    ):
        state = "stale"
    else:
        if batch.updated:
            _update_tasks(cursor, fixed, batch.updated)
        if batch.records:
            _each(cursor, _PUT_RECORDS, fixed, batch.records)
        if batch.rewritten:
            _each(cursor, _UPSERT, fixed, batch.rewritten)
        if batch.erased:
            _each(cursor, _ERASE_RECORDS, fixed, batch.erased)
        if batch.posted:
            _each(cursor, _POST_TASKS, fixed, batch.posted)
        if batch.events:
            _each(cursor, _LOG_EVENTS, fixed, batch.events)
        for run in batch.runs:
            _post_run(cursor, fixed, run, batch.members)
        revision += batch.revisions
        positions += batch.positions
        alarm = min(alarm, now + batch.soonest)
        for take in batch.takes:
            taken.append(_take(cursor, fixed, take, revision + 1 - base))
            if any(not task.gate for task in taken[-1]):
                revision += 1
                alarm = min(alarm, now + take.lease)
                if take.receipt is not None:
                    key, value, lifetime = take.receipt
                    receipt = (Space.RECEIPT, key, revision, value, NEXT + lifetime, take.agent)
                    _each(cursor, _PUT_RECORDS, fixed, [receipt])
                    alarm = min(alarm, now + lifetime)
    wrote = state == "done" and (batch.topics or revision > base)
    if wrote:
        changes += 1
        work += bool(batch.topics & _WORK) or alarm < rearmed
        releases += bool(batch.topics & _RELEASE)
    if wrote or old_alarm <= horizon:
        cursor.execute(
            _SAVE_HEAD, (revision, now, alarm, changes, work, releases, positions, board)
        )
    head = Head(revision, floor, now, now, alarm, changes, work, releases)
    return Applied(state, head, base, now, taken)  # type: ignore[arg-type]


def _update_tasks(cursor: apsw.Cursor, fixed: tuple[Any, ...], rows: Rows) -> None:
    before = cursor.connection.total_changes()
    _each(cursor, _UPDATE_TASKS, fixed, rows)
    if cursor.connection.total_changes() - before < len(rows):
        raise apsw.ConstraintError("A task has changed.")  # rolls back, like an id that exists


def _post_run(
    cursor: apsw.Cursor,
    fixed: tuple[Any, ...],
    run: tuple[Any, ...],
    members: list[tuple[str, str]],
) -> None:
    fixed, (first, last) = fixed + run[:-2], run[-2:]
    numbered = [*map(add, zip(range(last)), members[first - 1 : last])]
    _each(cursor, _POST_RUN, fixed, numbered)
    _each(cursor, _LOG_RUN, fixed, numbered)


def _take(cursor: apsw.Cursor, fixed: tuple[Any, ...], take: Take, commit: int) -> list[TaskRow]:
    """Claim tasks as the batch's commit of this number."""
    board, base, now = fixed[:3]
    ready: list[Any] = []
    for kind in take.kinds:
        ready += cursor.execute(_PICK, (board, kind, take.limit)).fetchall()
    if not ready:
        return []
    picked = [row[2:] for row in sorted(ready)[: take.limit]]
    _each(cursor, _CLAIM, (take.agent, base + commit, now + take.lease, now), picked)
    tasks = take.picked(_each(cursor, _PICKED, (board,), picked), now)
    claimed = (task for task in tasks if not task.gate)
    events = [
        (commit, seq, "task.claimed", None, task.id, take.agent, None, None, None)
        for seq, task in enumerate(claimed)
    ]
    _each(cursor, _LOG_EVENTS, fixed, events)
    return tasks


def _each(
    cursor: apsw.Cursor, sql: str, fixed: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]
) -> Rows:
    """Run a statement over rows, and give what it selects."""
    if len(rows) == 1:
        values = fixed + rows[0]
        return cursor.execute(_for_one_row(sql, len(fixed), len(values)), values).fetchall()
    selected: Rows = []
    done = 0
    while left := len(rows) - done:
        count = left if left <= _FEW else next(size for size in _CHUNKS if size <= left)
        values = (*fixed, *chain.from_iterable(rows[done : done + count]))
        selected += cursor.execute(_over_values(sql, len(fixed), len(rows[0]), count), values)
        done += count
    return selected


@cache
def _for_one_row(sql: str, fixed: int, total: int) -> str:
    """Spares SQLite a table: `INSERT … SELECT column1 FROM {rows}` becomes `… VALUES (?6)`."""
    sql = re.sub(r"column(\d+)", lambda column: f"?{fixed + int(column[1])}", sql)
    sql = re.sub(r"(?s)(INSERT .*?)SELECT (.*)FROM {rows}( WHERE true)?", r"\1 VALUES (\2)", sql)
    return f"WITH fixed AS (SELECT ?{total}) " + re.sub(
        r"{rows} CROSS JOIN|FROM {rows}(?! CROSS)", "", sql
    )


@cache
def _over_values(sql: str, fixed: int, width: int, count: int) -> str:
    row = f"({','.join('?' * width)})"
    # Naming the last fixed parameter first makes the plain placeholders count on from it.
    return f"WITH fixed AS (SELECT ?{fixed}) " + sql.replace(
        "{rows}", f"(VALUES {','.join([row] * count)})"
    )
