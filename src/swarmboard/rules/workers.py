"""The list of running swarms. It is bookkeeping, so it takes no revision."""

from swarmboard.model.checks import check_name, check_seconds
from swarmboard.model.results import Worker, as_datetime
from swarmboard.model.rows import Record, Space, after
from swarmboard.model.values import dumps
from swarmboard.rules.command import Command, GivingBack
from swarmboard.rules.draft import Draft


def worker_in(record: Record) -> Worker:
    return Worker(id=record.key, agent=record.agent, since=as_datetime(record.time), **record.data)


class Enlist(Command[None]):
    """List a worker for as long as its lease is renewed."""

    id: str
    host: str
    pid: int
    kinds: dict[str, int]
    lease: float

    def __post_init__(self) -> None:
        self.id = check_name(self.id, "worker id")
        self.lease = check_seconds(self.lease, "lease", positive=True)

    def decide(self, draft: Draft) -> None:
        value = dumps({"host": self.host, "pid": self.pid, "kinds": self.kinds})
        draft.put_quietly(Space.WORKER, self.id, value, after(self.lease))


class Delist(GivingBack[None]):
    """Take a worker off the list."""

    id: str

    def __post_init__(self) -> None:
        self.id = check_name(self.id, "worker id")

    def decide(self, draft: Draft) -> None:
        draft.erase(Space.WORKER, self.id)
