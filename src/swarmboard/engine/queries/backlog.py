"""How much work is ready, for metrics."""

from msgspec import Struct

from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_name
from swarmboard.store.bulk import Given
from swarmboard.store.tables import READY

_READY = f"board = $1 AND kind = given_kind AND {READY}"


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
        backlogs = dict.fromkeys(self.kinds, Backlog())
        given = Given({"kind": str}, [(kind,) for kind in backlogs])
        source, params = reader.store.bulk.joined(given, "task_rows", _READY, "priority DESC")
        sql = f"SELECT kind, count(*), min(updated) FROM {source} GROUP BY kind"
        for kind, depth, oldest in reader.timely_rows(sql, *params):
            backlogs[kind] = Backlog(depth, (reader.head.now - oldest) / 1e6)
        return backlogs
