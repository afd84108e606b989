"""Taking, releasing and breaking locks."""

from typing import Any

from swarmboard.model.checks import check_integer, check_name, check_reason, check_seconds
from swarmboard.model.errors import Invalid, Locked, NotFound
from swarmboard.model.paths import check_path, check_paths
from swarmboard.model.rows import Space, after
from swarmboard.rules import holds, lifecycle, tickets
from swarmboard.rules.command import Caller, Command, Landed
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
    #: The caller holds other locks. It skips the line, where someone may be waiting for those.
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
        if self.nested or self.by.locks:
            return None
        if ahead := tickets.ticket_ahead(draft, "lock", self.paths, self.ticket):
            path, ticket = ahead
            return Locked(
                f"{path!r} is about to be locked: {ticket.agent!r} has waited for it longer.",
                key=path,
                path=path,
                agent=ticket.agent,
            )
        return None

    def answer(self, decided: int, landed: Landed) -> int:
        return landed.revision(decided)

    def undo(self, result: int) -> list[Command[Any]]:
        return [] if self.for_step else [Unlock(Caller(self.by.agent), result)]


class Unlock(Command[bool]):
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

    def __post_init__(self) -> None:
        self.path = check_path(self.path)
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> None:
        draft.reason = self.reason
        lock = next((r for r in draft.covering(Space.LOCK, self.path) if r.key == self.path), None)
        if lock is None:
            raise NotFound(f"There is no lock on {self.path!r}. `locks()` lists those there are.")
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
