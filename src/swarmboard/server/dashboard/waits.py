"""The paths that tasks are parked on, until a lock is released."""

from msgspec import Struct

from swarmboard.engine.reader import Query, Reader
from swarmboard.model.batch import NEVER
from swarmboard.model.rows import Space

_MOST = 100


class Wait(Struct, frozen=True):
    path: str
    #: A kind stays here until the release, even if its tasks are cancelled.
    kinds: list[str]


class Waits(Query[list[Wait]]):
    def run(self, reader: Reader) -> list[Wait]:
        wanted = reader.under(Space.WANTED, "", newer_than=NEVER, with_live=True, limit=_MOST)
        return [Wait(record.key, record.data) for record in wanted]
