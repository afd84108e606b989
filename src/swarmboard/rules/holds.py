"""Who holds what: a step its task, a lock its paths, and who waits for them."""

from collections.abc import Iterable, Iterator

from swarmboard.model import paths
from swarmboard.model.errors import Conflict, LeaseLost, Locked
from swarmboard.model.results import Status
from swarmboard.model.rows import Detail, Record, Space, TaskRow
from swarmboard.model.values import dumps
from swarmboard.rules import parking
from swarmboard.rules.draft import Draft

_BLOCKS_BEFORE_PRECEDENCE = 2


def running_task(draft: Draft) -> TaskRow:
    """The caller's task, if its claim still stands."""
    by = draft.by
    task = draft.task(by.task) if by.task else None
    if task is None or task.status is not Status.RUNNING or task.claim != by.claim:
        raise lease_lost(by.task, task)
    return task


def lease_lost(task_id: str | None, task: TaskRow | None) -> LeaseLost:
    if task is None:
        fate = "it no longer exists"
    elif task.status is Status.RUNNING:
        fate = f"{task.agent!r} has taken it over"
    else:
        fate = f"it is {task.status} now"
    return LeaseLost(
        f"This step no longer holds task {task_id!r}: {fate}. Nothing was written.", task=task_id
    )


def locks_with_token(draft: Draft, token: int) -> list[Record]:
    locks = [lock for lock in draft.table(Space.LOCK).values() if lock.version == token]
    for lock in locks:
        draft.covering(Space.LOCK, lock.key)
    return locks


def check_leases(draft: Draft) -> None:
    """Refuse any write by a caller who has lost a lease that it carries."""
    if draft.by.claim is not None:
        running_task(draft)
    for token in draft.by.locks:
        if not locks_with_token(draft, token):
            raise lock_lost(token)


def lock_lost(token: int) -> LeaseLost:
    return LeaseLost(
        f"The lock with token {token} is no longer held: it was released, broken or its lease ran "
        "out. Nothing was written. Take the lock and read again."
    )


def is_callers(draft: Draft, hold: Record) -> bool:
    """Whether a lock or a turn is the caller's own. Its value names the task that holds it."""
    by = draft.by
    return hold.version in by.locks or (by.claim is not None and hold.data == by.task)


def check_unlocked(draft: Draft, key: str) -> None:
    for lock in draft.covering(Space.LOCK, key):
        if not is_callers(draft, lock):
            raise locked(key, lock)


def check_all_unlocked(draft: Draft, path: str) -> None:
    """Refuse a change to a whole path while another agent has locked any part of it."""
    for lock in draft.overlapping(Space.LOCK, path):
        if not is_callers(draft, lock):
            raise locked(path, lock)


def locked(key: str, lock: Record) -> Locked:
    return Locked(
        f"{key!r} is locked: {lock.agent!r} holds {lock.key!r}. Wait for the lock and try again.",
        key=key,
        path=lock.key,
        agent=lock.agent,
    )


def out_of_turn(key: str, path: str, agent: str) -> Conflict:
    return Conflict(
        f"{key!r} is contested, and it is the turn of {agent!r}. Read it again and retry.",
        key=key,
        agent=agent,
        paths=[path],
        out_of_turn=True,
    )


def has_precedence(detail: Detail) -> bool:
    """Whether locks have kept a task from committing so often that new ones wait for its turn."""
    return detail.blocks >= _BLOCKS_BEFORE_PRECEDENCE


def turns_before_locks(draft: Draft, path: str) -> Iterator[Record]:
    """The turns on a path, of steps with precedence."""
    for turn in draft.overlapping(Space.TURN, path):
        if (task := draft.task(turn.data)) and has_precedence(task.detail):
            yield turn


def is_held(draft: Draft, path: str) -> bool:
    """Whether a new lock on the path has to wait for a holder."""
    return bool(draft.overlapping(Space.LOCK, path)) or any(turns_before_locks(draft, path))


def tickets_before(
    tickets: Iterable[Record], purpose: str, wanted: Iterable[str], place: tuple[int, str]
) -> Iterator[tuple[str, Record]]:
    """Each wanted path with a ticket for it that is older than `place`, oldest first."""
    for ticket in sorted(tickets, key=place_of):
        data = ticket.data
        if place_of(ticket) < place and data["for"] == purpose:
            for path in wanted:
                if any(paths.overlap(path, other) for other in data["paths"]):
                    yield path, ticket


def place_of(ticket: Record) -> tuple[int, str]:
    return ticket.data.get("since", ticket.time), ticket.key


def grant_locks(
    draft: Draft, wanted: Iterable[str], *, task: str | None = None, expires: int | None = None
) -> None:
    """A task's locks need no expiry, as they end with its step."""
    for path in wanted:
        draft.put(Space.LOCK, path, dumps(task), expires)
        draft.emit("lock.acquired", path, task=task)


def drop_locks(draft: Draft, held: Iterable[str], event: str, task: str | None = None) -> None:
    if task is not None:
        parking.end_head_start(draft, task)
    released = list(held)
    for path in released:
        draft.erase(Space.LOCK, path)
        draft.emit(event, path, task=task)
    if released:
        parking.wake_overlapping(draft, released)


def drop_ticket(draft: Draft, ticket: Record) -> None:
    draft.erase(Space.TICKET, ticket.key)
    if ticket.data["for"] == "lock":
        parking.wake_overlapping(draft, ticket.data["paths"])
