"""Reading the small spaces: locks, tickets, questions, subscriptions, schemas and workers."""

from typing import Any, ClassVar

from swarmboard.engine.reader import RECORDS, Query, Reader
from swarmboard.model.checks import check_name
from swarmboard.model.results import (
    Lock,
    Question,
    Subscription,
    Worker,
    as_datetime,
    as_optional_datetime,
)
from swarmboard.model.rows import Record, Space
from swarmboard.rules import holds, tickets
from swarmboard.rules.memos import question_in
from swarmboard.rules.subscriptions import subscriptions_in
from swarmboard.rules.workers import worker_in


def _space(reader: Reader, space: str) -> list[Record]:
    rows = reader.timely_rows(f"{RECORDS} AND space = $2 ORDER BY key", space)
    return [Record(*row) for row in rows]


class Locks(Query[list[Lock]]):
    """The locks that are held, by path."""

    def run(self, reader: Reader) -> list[Lock]:
        locks = _space(reader, Space.LOCK)
        holders = list({lock.data for lock in locks if lock.data})
        leases = {task.id: task.expires for task in reader.tasks(holders)} if holders else {}
        return [
            Lock(
                path=lock.key,
                agent=lock.agent,
                token=lock.version,
                since=as_datetime(lock.time),
                expires=as_optional_datetime(lock.expires or leases.get(lock.data)),
                task=lock.data,
            )
            for lock in locks
        ]


class TicketAhead(Query[str | None]):
    """The oldest ticket that one waits behind, or null when it is its turn."""

    quick: ClassVar[bool] = True
    ticket: str

    def __post_init__(self) -> None:
        self.ticket = check_name(self.ticket, "ticket")

    def run(self, reader: Reader) -> str | None:
        waiting = _space(reader, Space.TICKET)
        wanted = [path for own in waiting if own.key == self.ticket for path in own.data["paths"]]
        ahead = holds.tickets_before(
            waiting, "turn", wanted, tickets.place_in(waiting, self.ticket)
        )
        return next((ticket.key for _, ticket in ahead), None)


class Questions(Query[list[Question]]):
    """The questions that wait for an answer, oldest first."""

    def run(self, reader: Reader) -> list[Question]:
        asked = sorted(_space(reader, Space.QUESTION), key=lambda record: record.version)
        return [question_in(record) for record in asked]


class Subscriptions(Query[list[Subscription]]):
    """The subscriptions, by path."""

    def run(self, reader: Reader) -> list[Subscription]:
        records = _space(reader, Space.SUBSCRIPTION)
        return [each for record in records for each in subscriptions_in(record)]


class Schemas(Query[dict[str, Any]]):
    """The schema of each path that has one."""

    def run(self, reader: Reader) -> dict[str, Any]:
        return {record.key: record.data for record in _space(reader, Space.SCHEMA)}


class Workers(Query[list[Worker]]):
    """The swarms that are running."""

    def run(self, reader: Reader) -> list[Worker]:
        return [worker_in(record) for record in _space(reader, Space.WORKER)]
