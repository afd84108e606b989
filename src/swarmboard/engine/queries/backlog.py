"""How much work is ready, for metrics."""

from msgspec import Struct

from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_name


class Backlog(Struct, frozen=True):
    depth: int = 0
    #: Seconds since the oldest ready task last changed.
    age: float = 0.0


class Backlogs(Query[dict[str, Backlog]]):
    """The ready tasks of each of these kinds. It reads every one of them."""

    kinds: list[str]

    def __post_init__(self) -> None:
        self.kinds = [check_name(kind, "kind") for kind in self.kinds]

    def run(self, reader: Reader) -> dict[str, Backlog]:
        sql = """
            SELECT kind, count(*), min(updated) FROM swarmboard.task_rows
            WHERE board = $1 AND kind = ANY($2) AND status = 'PENDING' AND expires IS NULL
            GROUP BY kind
        """
        backlogs = dict.fromkeys(self.kinds, Backlog())
        for kind, depth, oldest in reader.timely_rows(sql, self.kinds):
            backlogs[kind] = Backlog(depth, (reader.head.now - oldest) / 1e6)
        return backlogs
