"""What the engine asks a store to apply, and what the store answers."""

from collections.abc import Iterable, Sequence
from enum import IntFlag
from typing import Any, Literal

from msgspec import Struct

from swarmboard.model.results import Status
from swarmboard.model.rows import TaskRow, load_detail

#: The alarm of a board on which nothing will expire.
NEVER = 2**53 - 1
#: As the stamp that a batch rests on: it rests on none.
ANY_STAMP = -1


class Topic(IntFlag):
    """What a waiter wants to hear of."""

    CHANGE = 1  # anything
    WORK = 2  # a task may be ready, or the alarm has moved
    RELEASE = 4  # a lock, turn or ticket is gone


class Head(Struct, frozen=True, gc=False):
    """A board's own row."""

    revision: int
    #: The oldest revision whose events and state are kept.
    floor: int
    #: The time of the last write. Only what expired by then can no longer be renewed.
    time: int
    now: int
    #: No row expires before this.
    alarm: int
    #: One counter per topic.
    changes: int
    work: int
    releases: int
    #: One stamp per group of cached spaces, replaced whenever the group changes. They are random,
    #: as a counter could be rolled back by a crash and reach a cached value again.
    setup: int = 0
    holds: int = 0


class Take(Struct, frozen=True, gc=False):
    """Claim ready tasks inside the apply: higher priority first, then oldest."""

    kinds: list[str]
    limit: int
    lease: int
    agent: str
    #: (key, value, lifetime) of a receipt to write with the claims, if there are any.
    receipt: tuple[str, str, int] | None = None

    def picked(self, rows: Iterable[Sequence[Any]], now: int) -> list[TaskRow]:
        """The tasks that a store picked, in order, from the columns that it did not set itself.

        Contexts and details are bytes. Of a task behind a gate, only the id and the gate count.
        """
        status, agent, expires = Status.RUNNING, self.agent, now + self.lease
        return [
            TaskRow(
                id, kind, status, priority, position, claim, claim, expires, agent, attempts,
                gate, root, str(context, "utf-8"), None, load_detail(detail), created, now,
            )
            for id, kind, priority, position, claim, attempts, gate, root, created, context, detail
            in sorted(rows, key=lambda row: (-row[2], row[3]))
        ]  # fmt: skip


class Batch(Struct):
    """Several commits, to be applied together if every guard holds."""

    #: (space, key, low, high): the row's state is in that range. The state of a row is its version,
    #: that of a tombstone minus its version, and that of no row 0.
    guards: list[tuple[str, str, int, int]] = []
    #: (space, low key, high key, revision): no row in that half-open range is newer.
    ranges: list[tuple[str, str, str, int]] = []
    #: The cached groups still have these stamps.
    setup: int = ANY_STAMP
    holds: int = ANY_STAMP
    #: The board is not compacted past this revision.
    oldest: int = NEVER
    #: Nothing that expired by this time, or by now if that is earlier, is still there.
    horizon: int = NEVER
    #: (space, key, version, value, expires, agent)
    records: list[tuple[str, str, int, str | None, int | None, str]] = []
    #: The same, for records that must not exist yet. If one does, the batch is stale.
    created: list[tuple[str, str, int, str | None, int | None, str]] = []
    #: The same, for records that keep the expiry that they have.
    rewritten: list[tuple[str, str, int, str | None, int | None, str]] = []
    #: The same, with or without a new expiry, and then the version that the record must still have.
    replaced: list[tuple[Any, ...]] = []
    #: (space, key)
    erased: list[tuple[str, str]] = []
    #: From `TaskRow.dump`. A posted task's row goes on with its priority, position and root, and an
    #: updated one's with the version that it must still have.
    posted: list[tuple[Any, ...]] = []
    updated: list[tuple[Any, ...]] = []
    #: Many plain tasks with their `task.posted` events, as a commit of their own: (revision in the
    #: batch, kind, priority, first position, expires, gate, root, detail, agent, the events' value
    #: up to the context, reason, first member, last member). Members are (id, context), from 1,
    #: and their ids hold only letters and digits.
    runs: list[tuple[Any, ...]] = []
    members: list[tuple[str, str]] = []
    #: (revision in the batch, seq, type, key, task, agent, value, reason, reads)
    events: list[tuple[Any, ...]] = []
    takes: list[Take] = []
    #: How many revisions and task positions the batch uses.
    revisions: int = 0
    positions: int = 0
    #: How long from now until the first of the new expiries.
    soonest: int = NEVER
    #: `Topic` flags, or 0 if the batch writes nothing.
    topics: int = 0
    #: It makes a task ready that was posted before.
    reopens: bool = False
    #: The new stamps of the cached groups that it changes.
    new_setup: int = 0
    new_holds: int = 0


class Applied(Struct, frozen=True):
    #: "stale" if a guard failed, "overdue" if something has expired. Neither writes anything.
    state: Literal["done", "stale", "overdue"]
    head: Head
    #: The revision before the batch's first, and the time of its commits.
    base: int = 0
    time: int = 0
    #: For each take, the tasks that it picked. Those behind a gate were not claimed.
    taken: list[list[TaskRow]] = []
