"""All that time does to a board. No other rule looks at a lease, a delay or a ttl.

A store refuses any batch while something is overdue, and the engine then sweeps first. So expiry
is a commit like any other, and needs no clean-up job.
"""

from msgspec.structs import replace

from swarmboard.model.results import Status
from swarmboard.model.rows import NEXT, Record, Space, TaskRow
from swarmboard.rules import holds, lifecycle, memos, state
from swarmboard.rules.command import Command
from swarmboard.rules.draft import Draft

_ROWS_PER_SWEEP = 1000


class Tick(Command[None]):
    """Changes nothing, but like every write it is preceded by the sweeps that are due."""

    def decide(self, draft: Draft) -> None:
        return None


class Sweep(Command[bool]):
    """Act on some of what has expired. Gives whether there may be more."""

    def decide(self, draft: Draft) -> bool:
        draft.reason = "expired"
        # What expired by the last write can no longer be renewed, so this cannot race a renewal.
        until = draft.source.head().time
        expired = draft.source.expired(until, _ROWS_PER_SWEEP)
        draft.preload(expired)
        for space, key in expired:
            row = draft.task(key) if space == Space.TASK else draft.get(space, key)
            if row is None or (row.expires or NEXT) > until:
                continue
            if isinstance(row, TaskRow):
                _expire_task(draft, row, until)
            else:
                _expire_record(draft, space, row)
        return len(expired) >= _ROWS_PER_SWEEP


def _expire_task(draft: Draft, task: TaskRow, now: int) -> None:
    if task.status is Status.RUNNING:
        report = {
            "outcome": "expired",
            "error": f"The lease of {task.agent!r} ran out: its process died, froze or lost touch.",
        }
        waited = (now - task.updated) / 1_000_000
        lifecycle.fail_attempt(draft, task, report, retry=True, waited=waited)
    elif task.detail.question:
        memos.time_out(draft, task, task.detail.question)
    else:
        draft.put_task(replace(task, expires=None))


def _expire_record(draft: Draft, space: str, record: Record) -> None:
    if space == Space.ENTRY:
        state.record_change(draft, record.key, None)
    elif space == Space.LOCK:
        holds.drop_locks(draft, [record.key], "lock.expired")
    elif space == Space.TICKET:
        holds.drop_ticket(draft, record)
    else:
        draft.erase(space, record.key)
