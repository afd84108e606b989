"""Reading a board's rows, and the shape of every read."""

from typing import Any, ClassVar

from swarmboard.model import paths
from swarmboard.model.batch import NEVER, Head
from swarmboard.model.errors import Compacted, Invalid
from swarmboard.model.results import Status
from swarmboard.model.rows import RECORD_COLUMNS, TASK_COLUMNS, Record, TaskRow
from swarmboard.rules.command import Operation, R
from swarmboard.store.base import Rows, Store
from swarmboard.store.bulk import Given
from swarmboard.store.tables import LISTED, READY

RECORDS = f"SELECT {RECORD_COLUMNS} FROM swarmboard.records WHERE board = $1"
TASKS = f"SELECT {TASK_COLUMNS} FROM swarmboard.task_rows WHERE board = $1"
# With `key = given_key`, a planner could get this order from the primary key, and scan.
_LATEST = """(revision, seq) = (SELECT revision, seq FROM (
    SELECT key, revision, seq FROM swarmboard.keyed_log
    WHERE board = $1 AND key >= given_key AND (key, revision) <= (given_key, $3) AND {}
    ORDER BY key DESC, revision DESC, seq DESC LIMIT 1
) AS latest)"""


class Overdue(Exception):
    """The read met something that has expired. The engine commits that, then reads again."""


class Reader:
    """Each call reads one snapshot, and leaves its head in `head`."""

    __slots__ = ("board", "head", "horizon", "store")
    head: Head

    def __init__(self, store: Store, board: int, horizon: int = NEVER) -> None:
        self.store, self.board, self.horizon = store, board, horizon

    def rows(self, sql: str = "", *params: Any) -> Rows:
        self.head, rows = self.store.read(self.board, sql, params)
        return rows

    def timely_rows(self, sql: str = "", *params: Any) -> Rows:
        """Rows from a board on which nothing has expired unnoticed."""
        rows = self.rows(sql, *params)
        self.check_unexpired(self.head.alarm)
        return rows

    def check_unexpired(self, expires: int | None) -> None:
        if expires is not None and expires <= min(self.head.now, self.horizon):
            raise Overdue

    def check_kept(self, revision: int) -> None:
        """Refuse a revision that the last snapshot does not hold."""
        if revision > self.head.revision:
            raise Invalid(f"The board is at revision {self.head.revision}, not yet at {revision}.")
        if revision < self.head.floor:
            raise self.compacted(f"Revision {revision}")

    def compacted(self, what: str) -> Compacted:
        floor = self.head.floor
        return Compacted(
            f"{what} has been compacted away; history starts at revision {floor}. "
            "Read the current state, and go on from its revision.",
            floor=floor,
        )

    def records(self, space: str, keys: list[str]) -> list[Record]:
        if len(keys) == 1:
            rows = self.rows(f"{RECORDS} AND space = $2 AND key = $3", space, keys[0])
        else:
            rows = self.each(
                keys, RECORD_COLUMNS, "records", "space = $3 AND key = given_key", space
            )
        return [Record(*row) for row in rows]

    def tasks(self, ids: list[str]) -> list[TaskRow]:
        if len(ids) == 1:
            rows = self.rows(f"{TASKS} AND id = $2", ids[0])
        else:
            rows = self.each(ids, TASK_COLUMNS, "task_rows", "id = given_key")
        return [TaskRow.load(row) for row in rows]

    def under(
        self,
        space: str,
        path: str,
        *,
        newer_than: int,
        with_live: bool = False,
        after: str | None = None,
        limit: int = NEVER,
        reverse: bool = False,
    ) -> list[Record]:
        """Records under a path that are newer than a revision, and `with_live` all that exist."""
        own: str | None = path
        low, high = paths.below(path)
        if after is not None:
            own = path if (path < after if reverse else path > after) else None
            low, high = (
                (low, min(high, after)) if reverse else (max(low, paths.successor(after)), high)
            )
        wanted = f"space = $2 AND (version > $3{' OR value IS NOT NULL' if with_live else ''})"
        order = f"ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT $7"
        sql = f"""
            SELECT * FROM ({RECORDS} AND {wanted} AND key >= $5 AND key < $6 {order}) AS below
            UNION ALL {RECORDS} AND {wanted} AND key = $4
        """
        rows = self.rows(sql, space, newer_than, own, low, high, limit)
        return [Record(*row) for row in sorted(rows, reverse=reverse)[:limit]]

    def past(self, keys: list[str], at: int) -> dict[str, Record]:
        """The entries that existed at a revision, as they were, from the log."""
        rows = self.last_events(keys, at, "type IN ('put', 'delete')")
        return {
            key: Record(key, revision, value, None, agent, time)
            for key, revision, value, agent, time in rows
            if value is not None
        }

    def last_events(self, keys: list[str], at: int, condition: str) -> Rows:
        """For each key, its last event by a revision that meets a condition."""
        columns = "key, revision, value, agent, time"
        return self.each(keys, columns, "log", _LATEST.format(condition), at)

    def each(self, keys: list[str], columns: str, table: str, match: str, *params: Any) -> Rows:
        """The rows that match each `given_key`, at one index probe each. `params` start at `$3`.

        Under a plan that was made for a small table, `= ANY(...)` would scan the whole board.
        """
        given = Given({"key": str}, [(key,) for key in dict.fromkeys(keys)])
        source, first = self.store.bulk.joined(given, table, f"board = $1 AND {match}")
        return self.rows(f"SELECT {columns} FROM {source}", *first, *params)

    def kinds(self, statuses: list[Status]) -> list[str]:
        """The kinds with a task of these statuses, at one index probe each. Not for RUNNING."""
        select = "SELECT kind FROM swarmboard.task_rows WHERE board = $1 AND kind > name AND"
        listed = f"({select} status = state AND {LISTED} ORDER BY kind LIMIT 1)"
        ready = f"({select} {READY} ORDER BY kind, priority DESC LIMIT 1)"
        states = [status.value for status in statuses]
        if Status.PENDING in statuses:
            states.append("READY")
        starts = " UNION ALL ".join(
            f"SELECT '{state}', substr(name, 1, 0) FROM swarmboard.boards WHERE id = $1"
            for state in states
        )
        sql = f"""
            WITH RECURSIVE found (state, name) AS (
                SELECT * FROM ({starts}) AS starts UNION ALL
                SELECT state, CASE WHEN state = 'READY' THEN {ready} ELSE {listed} END
                FROM found WHERE name IS NOT NULL
            )
            SELECT name FROM found WHERE name <> ''
        """
        return sorted({kind for (kind,) in self.rows(sql)})


class Query(Operation[R]):
    """A read."""

    #: It reads a few rows by key, so on a local store it may run on an event loop.
    quick: ClassVar[bool] = False

    def run(self, reader: Reader) -> R:
        raise NotImplementedError
