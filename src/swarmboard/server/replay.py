"""The answer to a write that has landed before, from its receipt and the board."""

from typing import Any

from swarmboard.engine.queries.listings import Subscriptions
from swarmboard.engine.queries.state import Get
from swarmboard.engine.reader import TASKS, Query, Reader
from swarmboard.model.errors import Compacted, OutcomeUnknown
from swarmboard.model.results import Entry, Status, Subscription, Task, as_datetime
from swarmboard.model.rows import TaskRow
from swarmboard.model.values import decode
from swarmboard.rules.claims import Claim, ClaimById, Claimed
from swarmboard.rules.command import Command
from swarmboard.rules.posting import Cancel, Post, Retry
from swarmboard.rules.receipts import Receipt
from swarmboard.rules.state import Patch, Put, Spend, Spent
from swarmboard.rules.subscriptions import Subscribe

_CLAIMED_AT = f"{TASKS} AND expires IS NOT NULL AND status || '' = 'RUNNING' AND claim = $2"


class Replay(Query[Any]):
    """Tasks are given as they stand now, and claims only if they still hold."""

    command: Command[Any]
    receipt: Receipt
    agent: str

    def run(self, reader: Reader) -> Any:
        receipt = self.receipt
        match self.command:
            case Put(key=key, value=value):
                time = as_datetime(receipt.time)
                return Entry(key, decode(value), receipt.revision, self.agent, time)
            case Patch(key=key):
                return self._written(reader, key)
            case Spend(key=key):
                replaced = receipt.landed.revision(receipt.outcome)
                return Spent(self._written(reader, key).value, receipt.revision, replaced)
            case Post():
                return self._tasks(reader, receipt.outcome)
            case Cancel(id=task_id) | Retry(id=task_id):
                return self._tasks(reader, [task_id])[0]
            case Claim() | ClaimById():
                return self._claims(reader)
            case Subscribe(name=name, path=path, kind=kind):
                made = Subscription(name or "", path, kind)
                return self.command if made in Subscriptions().run(reader) else made
        return self.command.answer(receipt.outcome, receipt.landed)

    def _written(self, reader: Reader, key: str) -> Entry:
        entry = Get(key).run(reader)
        if entry is None or entry.version != self.receipt.revision:
            try:
                entry = Get(key, self.receipt.revision).run(reader)
            except Compacted:
                entry = None
        if entry is None:
            raise self._gone()
        return entry

    def _tasks(self, reader: Reader, ids: list[str]) -> list[Task]:
        found = {task.id: task.public() for task in reader.tasks(ids)}
        if len(found) < len(set(ids)):
            raise self._gone()
        return [found[task_id] for task_id in ids]

    def _claims(self, reader: Reader) -> list[Claimed]:
        revision = self.receipt.revision
        rows = [TaskRow.load(row) for row in reader.timely_rows(_CLAIMED_AT, revision)]
        rows += reader.tasks(self.receipt.outcome) if self.receipt.outcome else []
        held = {
            task.id: Claimed.of(task, task.claim)
            for task in sorted(
                rows, key=lambda task: (task.claim or 0, -task.priority, task.position)
            )
            if task.status is Status.RUNNING and task.claim and task.claim <= revision
        }
        return list(held.values())

    def _gone(self) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"This write landed at revision {self.receipt.revision}, but what it wrote has since "
            "been purged or compacted away. Do not send it again.",
            landed=self.receipt.revision,
        )
