"""No hot call may touch more of a large board than of a small one, whatever the statistics say.

The database's own counters are read around each call, so they cover the apply routine too.
"""

from itertools import product

import apsw
import psycopg
import pytest

import swarmboard
from benchmarks.rows.growth import CALLS, add_rare, grow
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries.backlog import Backlogs
from swarmboard.engine.queries.tasks import HasWork, NextKind
from swarmboard.rules.tokens import Grant
from swarmboard.server.log_view import Kinds

SMALL, LARGE = 150, 2400
# Deeper indexes and dead index entries cost a little. A scan costs at least one per added row.
SLACK = (LARGE - SMALL) // 6
TABLES = ("boards", "receipts", "records", "task_rows", "log")


class Meter:
    """`with meter:` leaves what the block cost in `meter.cost`."""

    def __init__(self, board, url):
        self.store, self.url = board._backend.store, url


class SqliteMeter(Meter):
    """Counts steps of SQLite's virtual machine, by the four: no row takes fewer."""

    def __enter__(self):
        self.cost = 0
        self._on_progress(self._count)

    def __exit__(self, *exception):
        self._on_progress(None)

    def analyze(self):
        """Swarmboard never does this, but an application that shares the file may."""
        apsw.Connection(self.url).execute("ANALYZE")
        for slot in self.store._slots():
            with slot.lock:
                slot.open().execute("ANALYZE sqlite_schema")  # loads the statistics

    def _count(self):
        self.cost += 1
        return False

    def _on_progress(self, handler):
        for slot in self.store._slots():
            with slot.lock:
                slot.open().set_progress_handler(handler, 4)


class PostgresMeter(Meter):
    """Counts the pages fetched and the rows returned by scans."""

    def __init__(self, board, url):
        super().__init__(board, url)
        with psycopg.connect(url) as connection:
            for table in TABLES:
                connection.execute(f"ALTER TABLE swarmboard.{table} SET (autovacuum_enabled = off)")

    def __enter__(self):
        self._before = self._total()

    def __exit__(self, *exception):
        self.cost = self._total() - self._before

    def analyze(self):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"VACUUM ANALYZE {', '.join(f'swarmboard.{t}' for t in TABLES)}")

    def _total(self):
        slots = [slot for slot in self.store._pool.slots if slot.connection]
        for slot in slots:
            with slot.lock:
                slot.open().script("SELECT pg_stat_force_next_flush()")
        sql = """
            SELECT sum(pg_stat_get_blocks_fetched(oid) + pg_stat_get_tuples_returned(oid))::bigint
            FROM pg_class WHERE relnamespace = 'swarmboard'::regnamespace
        """
        with slots[0].lock:
            return slots[0].open().query(sql, [])[0][0]


def idle_check(board, size, measured):
    with measured:
        assert not board._backend.call(HasWork(["work"]))
        assert board._backend.call(NextKind(["work", "other"])) == "other"


def renewal(board, size, measured):
    board.post("work")
    with board.claim("work") as step, board.lock("rare") as held, measured:
        board.resume(step.token).detach()
        board.resume_lock(held.token).detach()
        assert board._backend.call(Renew("step", [step.token, "1:gone"])) == ["1:gone"]


def dependencies(board, size, measured):
    tasks = board.post_many("work", range(3))
    with measured:
        dependent = board.post("work", depends_on=[task.id for task in tasks])
        assert len(board.dependencies(dependent.id)) == 3
        for task in tasks:
            board.cancel(task.id, descendants=True)


def refusal(board, size, measured):
    tx = board.transaction()
    tx.scan("notes")
    tx.put("entries/1", {"number": 1})
    board.update("notes/1", lambda count: count + 1, default=0)
    with measured, pytest.raises(swarmboard.Conflict):
        tx.commit()


def lock_handover(board, size, measured):
    task = board.post("work", locks=["entries"])
    with measured:
        with board.lock("entries"):
            assert board.claim("work") is None
        board.claim("work").complete()
    assert board.task(task.id).status == "COMPLETED"


def backlog(board, size, measured):
    with measured:
        assert board._backend.call(Backlogs(["work", "unknown"]))["unknown"].depth == 0


def kinds_for_a_token(board, size, measured):
    ids = [task.id for task in board.post_many("work", range(2))]
    board.claim(id=ids[0]).handoff("other")
    with measured:
        kinds = Kinds(board._backend.reader(), Grant("reader", kinds=["work"]), ids)
    assert [kinds.served(ids[0], at) for at in (0, board.revision() + 1)] == [True, False]
    for task_id in ids:
        board.cancel(task_id)


def among_many_deletes(board, size, measured):
    """The index on types must serve a deep page, and no query that has a better one."""
    if not board.log(path=f"gone/{size}", limit=1):
        for edit in (lambda tx, key: tx.put(key, 1), lambda tx, key: tx.delete(key)):
            with board.transaction() as tx:
                for number in range(size):
                    edit(tx, f"gone/{size}/{number}")
    last = board.log(type="delete", reverse=True, limit=9)[-1]
    board.append("after", [1])
    with measured:
        assert len(board.log(type="delete", after=last.cursor, limit=5)) == 5
        assert board.log(type="delete", after=board.revision() - 1) == []


OWN = (
    idle_check, renewal, dependencies, refusal, lock_handover, backlog, kinds_for_a_token,
    among_many_deletes,
)  # fmt: skip
HOT = CALLS | {call.__name__: call for call in OWN}


def costs(board, size, meter):
    """The lesser of two runs, as the first may load a cache."""
    found = {}
    for name, call in HOT.items():
        runs = []
        for _ in range(2):
            call(board, size, meter)
            runs.append(meter.cost)
        found[name] = min(runs)
    return found


def grown(small, large):
    return {name: (small[name], n) for name, n in large.items() if n > 1.1 * small[name] + SLACK}


@pytest.mark.parametrize(
    ("url", "statistics"),
    [
        *product(["sqlite", "postgres"], ["none", "of a small board"]),
        ("postgres", "of empty tables"),  # SQLite keeps none of those
    ],
    indirect=["url"],
)
def test_hot_calls_touch_no_more_of_a_large_board(url, statistics):
    with swarmboard.connect(url, agent="bench") as board:
        meter = (PostgresMeter if url.startswith("postgres") else SqliteMeter)(board, url)
        if statistics == "of empty tables":
            meter.analyze()
        grow(board, range(SMALL // 2))
        add_rare(board)
        grow(board, range(SMALL // 2, SMALL))
        if statistics == "of a small board":
            meter.analyze()
        # The plans that are made now are kept as the board grows.
        small = costs(board, SMALL, meter)
        assert all(small.values())

        grow(board, range(SMALL, LARGE))

        assert grown(small, costs(board, LARGE, meter)) == {}
        if statistics == "none":
            with meter:
                board.scan("entries")
            assert meter.cost > LARGE, "The meter would not notice a scan"
            meter.analyze()
            assert grown(small, costs(board, LARGE, meter)) == {}
