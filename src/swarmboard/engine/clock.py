"""Stopping a board's clock and moving it by hand, for tests."""

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_integer, check_name
from swarmboard.rules.command import SYSTEM, step_token
from swarmboard.rules.expiry import Tick
from swarmboard.store.tables import UNDER_WAY

# The counters move, so that whoever waits looks again.
_SET = """
UPDATE swarmboard.boards SET time = greatest(time, $2), manual_clock = $3,
    changes = changes + 1, work = work + 1, releases = releases + 1
WHERE id = $1 RETURNING time
"""


class Now(Query[int]):
    """The board's time, in microseconds since 1970."""

    def run(self, reader: Reader) -> int:
        reader.rows()
        return reader.head.now


class Waits(Query[dict[str, int]]):
    """When the leases and backoffs of these kinds end, by the token of each task's last claim."""

    kinds: list[str]

    def __post_init__(self) -> None:
        self.kinds = [check_name(kind, "kind") for kind in self.kinds]

    def run(self, reader: Reader) -> dict[str, int]:
        sql = f"""
            SELECT id, claim, expires FROM swarmboard.task_rows
            WHERE board = $1 AND expires IS NOT NULL AND (kind || '') = ANY($2)
                AND status <> 'WAITING' AND {UNDER_WAY} = 1
        """
        rows = reader.timely_rows(sql, self.kinds)
        return {step_token(task_id, claim or 0): expires for task_id, claim, expires in rows}


class SetClock(Procedure[int]):
    """Move the board's clock on to `time`, and commit what has expired by then. Gives the time.

    The clock never goes back, and stands still until it is set without `frozen`.
    """

    time: int = 0
    frozen: bool = True

    def __post_init__(self) -> None:
        self.time = check_integer(self.time, "time in microseconds", 0, 2**52)

    def perform(self, engine: Engine) -> int:
        ((row,),) = engine.store.run(engine.board, [(_SET, [self.time, int(self.frozen)])])
        engine.call(Tick(SYSTEM))
        engine.look()
        return int(row[0])
