"""The statements that check and write each part of a batch.

Each runs over rows, whose columns it calls `{1}`, `{2}` and so on. Before those come a few fixed
parameters. Unless said otherwise, ?1 is the board, ?2 its revision, ?3 the time, ?4 its count of
positions, and ?5 the agent who opened its revision's block.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import apsw

from swarmboard.model.rows import NEXT, Space
from swarmboard.store.base import Rows
from swarmboard.store.tables import BLOCK

# Each statement releases the GIL, and a busy thread may keep it for 5 ms while the file is locked.
# So rows go in by the hundred, as VALUES lists of a few lengths that stay in the statement cache.
_CHUNKS = (256, 64, 16)
_FEW = 16
_MOST_COLUMNS = 16
# A recent event's row is written again when it is filed, which pays only if it is small.
_SMALL_VALUE = 600


class Statement:
    def __init__(self, sql: str, *, for_one: str | None = None, fixed: int = 5) -> None:
        """`sql` says `FROM {rows}`. For one row, that is left out and the columns are bound."""
        self._sql, self._fixed = " ".join(sql.split()), fixed
        for_one = " ".join(for_one.split()) if for_one else self._sql.replace("FROM {rows}", "")
        self._for_one = for_one.format(*(f"?{fixed + n}" for n in range(_MOST_COLUMNS)))

    def run(
        self, cursor: apsw.Cursor, fixed: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]
    ) -> Iterable[Any]:
        """Gives what it selects, which must be read before the cursor is used again."""
        if len(rows) == 1:
            return cursor.execute(self._for_one, fixed + rows[0])
        selected: Rows = []
        done = 0
        while left := len(rows) - done:
            count = left if left <= _FEW else next(size for size in _CHUNKS if size <= left)
            sql = _over_values(self._sql, self._fixed, len(rows[0]), count)
            selected += cursor.execute(sql, (*fixed, *chain(*rows[done : done + count])))
            done += count
        return selected


@cache
def _over_values(sql: str, fixed: int, width: int, count: int) -> str:
    rows = ",".join([f"({','.join('?' * width)})"] * count)
    columns = (f"column{number}" for number in range(_MOST_COLUMNS))
    # Naming the last fixed parameter first makes the plain placeholders count on from it.
    return f"WITH fixed AS (SELECT ?{fixed}) {sql.format(*columns, rows=f'(VALUES {rows})')}"


def _insert(table: str, values: str, then: str = "", *, fixed: int = 5) -> Statement:
    head = f"INSERT OR FAIL INTO swarmboard_{table}"
    return Statement(
        f"{head} SELECT {values} FROM {{rows}} WHERE true {then}",
        for_one=f"{head} VALUES ({values}) {then}",
        fixed=fixed,
    )


def _revision(column: int) -> str:
    return f"iif({{{column}}} > {NEXT}, {{{column}}} - {NEXT} + ?2, {{{column}}})"


def _expiry(column: int, kept: str) -> str:
    return f"iif({{{column}}} > {NEXT}, {{{column}}} - {NEXT} + ?3, {{{column}}} > 0, {kept})"


def _follows(commit: str, agent: str) -> str:
    return f"iif({agent} = ?5 AND ?2 % {BLOCK} + {commit} < {BLOCK}, 1)"


def _put(then: str = "") -> Statement:
    return _insert(
        "records (board, space, key, version, value, expires, agent, time)",
        f"?1, {{1}}, {{2}}, {_revision(3)}, {{4}}, {_expiry(5, 'NULL')}, {{6}}, ?3",
        then,
    )


def _log(recent: str) -> Statement:
    return _insert(
        """log (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows,
            recent)""",
        f"""?1, ?2 + {{1}}, {{2}}, {{3}}, {{4}}, {{5}}, {{6}}, {{7}}, {{8}}, {{9}}, ?3,
            {_follows("{1}", "{6}")}, {recent}""",
    )


_RECORD = "swarmboard_records WHERE board = ?1 AND space = {1}"

FAILED_GUARD = Statement(f"""
SELECT 1 FROM {{rows}} WHERE coalesce(iif({{1}} = '{Space.TASK}',
    (SELECT version FROM swarmboard_task_rows WHERE board = ?1 AND id = {{2}}),
    (SELECT iif(value IS NULL, -version, version) FROM {_RECORD} AND key = {{2}})
), 0) NOT BETWEEN {{3}} AND {{4}} LIMIT 1
""")
FAILED_RANGE = Statement(f"""
SELECT 1 FROM {{rows}} WHERE {{4}} < ?2 AND EXISTS (
    SELECT 1 FROM {_RECORD} AND key >= {{2}} AND key < {{3}} AND version > {{4}}
) LIMIT 1
""")
_REPLACING = """ON CONFLICT DO UPDATE SET version = excluded.version, value = excluded.value,
    agent = excluded.agent, time = ?3"""
CREATE_RECORDS = _put()
PUT_RECORDS = _put(f"{_REPLACING}, expires = excluded.expires")
REWRITE_RECORDS = _put(_REPLACING)
REPLACE_RECORDS = Statement(f"""
UPDATE OR FAIL swarmboard_records SET
    version = {_revision(3)}, value = {{4}}, expires = {_expiry(5, "expires")}, agent = {{6}},
    time = ?3
FROM {{rows}}
WHERE board = ?1 AND space = {{1}} AND key = {{2}} AND version = {{7}} AND value IS NOT NULL
""")
ERASE_RECORDS = Statement(f"""
DELETE FROM swarmboard_records
WHERE rowid IN (SELECT (SELECT rowid FROM {_RECORD} AND key = {{2}}) FROM {{rows}})
""")
POST_TASKS = _insert(
    """task_rows (board, id, kind, status, version, claim, expires, agent, attempts, gate, context,
        result, detail, priority, position, root, created, updated)""",
    f"""?1, {{1}}, {{2}}, {{3}}, {{4}} - {NEXT} + ?2, {{5}} - {NEXT} + ?2, {{6}} - {NEXT} + ?3,
        {{7}}, {{8}}, {{9}}, {{10}}, {{11}}, {{12}}, {{13}}, {{14}} - {NEXT} + ?4, {{15}},
        ?3, ?3""",
)
UPDATE_TASKS = Statement(f"""
UPDATE OR FAIL swarmboard_task_rows SET
    kind = {{2}}, status = {{3}}, version = {_revision(4)}, claim = {_revision(5)},
    expires = {_expiry(6, "expires")}, agent = {{7}}, attempts = {{8}}, gate = {{9}},
    context = coalesce({{10}}, context), result = {{11}}, detail = {{12}},
    updated = iif({{4}} > {NEXT}, ?3, updated)
FROM {{rows}} WHERE board = ?1 AND id = {{1}} AND version = {{13}}
""")
LOG_EVENTS = _log("NULL")
LOG_AS_RECENT = _log(f"iif({{3}} = 'put' AND octet_length({{7}}) < {_SMALL_VALUE}, 1)")

# In these two, ?6 to ?16 are a run's columns. The rows are its members' numbers, ids and contexts.
POST_RUN = _insert(
    """task_rows (board, id, kind, status, priority, position, version, expires, attempts, gate,
        root, context, detail, created, updated, posted, posted_seq)""",
    f"""?1, {{2}}, ?7, 'PENDING', ?8, ?4 + ?9 + {{1}}, ?2 + ?6, ?10 - {NEXT} + ?3, 0, ?11, ?12,
        {{3}}, ?13, ?3, ?3, ?2 + ?6, {{1}}""",
    fixed=16,
)
LOG_RUN = _insert(
    "log (board, revision, seq, type, task, agent, value, reason, time, in_run, follows)",
    "?1, ?2 + ?6, {1}, 'task.posted', {2}, ?14, ?15 || {3} || '}}', ?16, ?3, 1, "
    + _follows("?6", "?14"),
    fixed=16,
)

# In these two, the rows are rowids. A claim's are the agent, its revision, its expiry and the time.
CLAIM = Statement(
    """UPDATE OR FAIL swarmboard_task_rows AS t
    SET status = 'RUNNING', version = ?2, claim = ?2, expires = ?3, agent = ?1,
        attempts = attempts + 1, updated = ?4
    FROM {rows} WHERE t.rowid = {1} AND gate = 0""",
    fixed=4,
)
PICKED = Statement(
    """SELECT id, kind, priority, position, version, attempts, gate, root, created,
        CAST(context AS BLOB), detail
    FROM swarmboard_task_rows WHERE board + 0 = ?1 AND rowid IN (SELECT {1} FROM {rows})""",
    fixed=1,
)
