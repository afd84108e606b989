"""Taking, releasing and breaking locks."""

from collections.abc import Iterator
from typing import Any

from swarmboard.model.checks import (
    check_integer,
    check_name,
    check_optional_integer,
    check_reason,
    check_seconds,
)
from swarmboard.model.errors import Invalid, Locked, NotFound
from swarmboard.model.paths import check_path, check_paths
from swarmboard.model.rows import Record, Space, after
from swarmboard.rules import holds, lifecycle, parking, tickets
from swarmboard.rules.command import Caller, Command, GivingBack, Landed
from swarmboard.rules.draft import Draft


class Acquire(Command[int]):
    """Lock all of these paths or none, and give the lock's token.

    With `for_step`, the caller's step holds them until it ends. With a `ticket`, a caller who is
    refused keeps a place in the line.
    """

    paths: list[str]
    lease: float = 30
    for_step: bool = False
    ticket: str | None = None
    #: The caller holds other locks, so it passes those in line who may be waiting for them.
    nested: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        self.paths = check_paths(self.paths)
        if not self.paths:
            raise Invalid("A lock needs at least one path.")
        self.lease = check_seconds(self.lease, "lease", positive=True)
        self.reason = check_reason(self.reason)
        if self.ticket is not None:
            self.ticket = check_name(self.ticket, "ticket")

    def decide(self, draft: Draft) -> int | Locked:
        draft.reason = self.reason
        if refusal := self._obstacle(draft):
            if self.ticket is not None:
                tickets.issue(draft, self.ticket, "lock", self.paths)
            return refusal
        if self.ticket in draft.table(Space.TICKET):
            draft.erase(Space.TICKET, self.ticket or "")
        owned = [path for path in self.paths if path in draft.table(Space.LOCK)]
        if not self.for_step:
            if owned:
                raise Invalid(f"The caller already holds the lock on {owned[0]!r}.")
            holds.grant_locks(draft, self.paths, expires=after(self.lease))
            return draft.version
        task = holds.running_task(draft)
        if new := [path for path in self.paths if path not in owned]:
            holds.grant_locks(draft, new, task=task.id)
            lifecycle.save(draft, lifecycle.with_detail(task, held=(*task.detail.held, *new)))
        return draft.table(Space.LOCK)[self.paths[0]].version

    def _obstacle(self, draft: Draft) -> Locked | None:
        for path in self.paths:
            for lock in draft.overlapping(Space.LOCK, path):
                if not holds.is_callers(draft, lock):
                    return holds.locked(path, lock)
        for path in self.paths:
            for turn in holds.turns_before_locks(draft, path):
                # The step may be waiting for this caller: its own code, or another holder.
                is_own_code = self.by.claim is None and turn.agent == self.by.agent
                if not (is_own_code or self._holds_others(draft)):
                    return Locked(
                        f"{path!r} cannot be locked yet: it is the turn of task {turn.data!r}, "
                        "which locks have blocked before. Wait for its step to end.",
                        key=path,
                        path=turn.key,
                        agent=turn.agent,
                    )
        for path, ticket in self._tickets_ahead(draft):
            if not self._holds_others(draft) or _is_next(draft, ticket):
                task = ticket.data.get("task")
                waiter = repr(ticket.agent) if task is None else f"task {task!r}"
                return Locked(
                    f"{path!r} is about to be locked: {waiter} has waited for it longer.",
                    key=path,
                    path=path,
                    agent=ticket.agent if task is None else None,
                )
        return None

    def _tickets_ahead(self, draft: Draft) -> Iterator[tuple[str, Record]]:
        waiting = draft.table(Space.TICKET).values()
        place = tickets.place_in(waiting, self.ticket)
        if self.by.task is not None:
            place = min(place, tickets.place_in(waiting, parking.ticket_of(self.by.task)))
        yield from holds.tickets_before(waiting, "lock", self.paths, place)
        # No worker may come for a woken task, so a caller who cannot wait may overtake it once.
        for path, ticket in holds.tickets_before(waiting, "task", self.paths, place):
            if self.ticket is not None or ticket.data.get("overtaken"):
                yield path, ticket

    def _holds_others(self, draft: Draft) -> bool:
        if self.nested or self.by.locks:
            return True
        if self.by.claim is None:
            return False
        detail = holds.running_task(draft).detail
        return bool(detail.held) or holds.has_precedence(detail)

    def answer(self, decided: int, landed: Landed) -> int:
        return landed.revision(decided)

    def undo(self, result: int) -> list[Command[Any]]:
        return [] if self.for_step else [Unlock(Caller(self.by.agent), result)]


def _is_next(draft: Draft, ticket: Record) -> bool:
    """Whether nothing holds a waiter up, so that giving way to it cannot be a deadlock."""
    wanted, waiting = ticket.data["paths"], draft.table(Space.TICKET).values()
    if any(holds.is_held(draft, path) for path in wanted):
        return False
    return not any(holds.tickets_before(waiting, "lock", wanted, holds.place_of(ticket)))


class Unlock(GivingBack[bool]):
    """Release a lock by its token. Gives whether it was still held."""

    token: int

    def __post_init__(self) -> None:
        self.token = check_integer(self.token, "lock token")

    def decide(self, draft: Draft) -> bool:
        # A step's locks end with the step.
        held = [lock.key for lock in holds.locks_with_token(draft, self.token) if not lock.data]
        holds.drop_locks(draft, held, "lock.released")
        return bool(held)


class BreakLock(Command[None]):
    """Take the lock on a path from its holder, whose next write is then refused."""

    path: str
    reason: str | None = None
    #: Only the lock with this token, in case it has changed hands.
    token: int | None = None

    def __post_init__(self) -> None:
        self.token = check_optional_integer(self.token, "lock token")
        self.path = check_path(self.path)
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> None:
        draft.reason = self.reason
        lock = next((r for r in draft.covering(Space.LOCK, self.path) if r.key == self.path), None)
        if lock is None:
            raise NotFound(f"There is no lock on {self.path!r}. `locks()` lists those there are.")
        if self.token not in (None, lock.version):
            raise NotFound(f"{lock.agent!r} holds {self.path!r} now, so nothing was broken.")
        if lock.data is None:
            held = [other.key for other in holds.locks_with_token(draft, lock.version)]
            holds.drop_locks(draft, held, "lock.broken")
            return
        # A step cannot go on without its lock, so it ends too, at no cost in attempts.
        task = lifecycle.existing_task(draft, lock.data)
        holds.drop_locks(draft, [self.path], "lock.broken", task.id)
        others = tuple(path for path in task.detail.held if path != self.path)
        task = lifecycle.with_detail(task, held=others)
        lifecycle.requeue(draft, task, "task.released", attempts=task.attempts - 1)
