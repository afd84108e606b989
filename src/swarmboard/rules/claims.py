"""Claiming tasks."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from swarmboard.model import limits
from swarmboard.model.batch import Take
from swarmboard.model.checks import check_id, check_integer, check_name, check_seconds
from swarmboard.model.results import Status, Task
from swarmboard.model.rows import NEXT, PLAIN, Gate, Space, TaskRow, after
from swarmboard.model.values import dumps
from swarmboard.rules import holds, lifecycle, parking
from swarmboard.rules.command import Caller, Command, Landed, Then
from swarmboard.rules.draft import Draft
from swarmboard.rules.steps import Release


class Claimed(Struct, frozen=True, omit_defaults=True):
    """A task that was won, with what its step needs to know."""

    task: Task
    #: The revision of the claim: the step's fence and first snapshot.
    claim: int
    #: For a subscription's task, the key that changed.
    key: str | None = None
    has_dependencies: bool = False
    has_memos: bool = False
    has_locks: bool = False
    has_precedence: bool = False
    trail: tuple[str, ...] = ()
    trace: str | None = None

    @staticmethod
    def of(task: TaskRow, claim: int, now: int = 0) -> "Claimed":
        detail = task.detail
        if detail is PLAIN:
            return Claimed(task.public(now), claim)
        return Claimed(
            task.public(now),
            claim,
            detail.key,
            detail.has_dependencies,
            detail.has_memos,
            bool(detail.held),
            holds.has_precedence(detail),
            detail.trail,
            detail.trace,
        )


class _Claiming(Command[list[Claimed]]):
    def undo(self, result: list[Claimed]) -> list[Command[Any]]:
        return [Release(Caller(self.by.agent, won.task.id, won.claim)) for won in result]


class Claim(_Claiming):
    """Claim up to `limit` ready tasks of these kinds, or of any kind."""

    kinds: list[str] | None = None
    limit: int = 1
    lease: float = 30

    def __post_init__(self) -> None:
        if self.kinds is not None:
            self.kinds = list(dict.fromkeys(check_name(kind, "kind") for kind in self.kinds))
        self.limit = check_integer(self.limit, "limit", 1, limits.COMMIT_CHANGES)
        self.lease = check_seconds(self.lease, "lease", positive=True)

    def decide(self, draft: Draft) -> int:
        kinds = draft.source.ready_kinds() if self.kinds is None else self.kinds
        return draft.take(Take(kinds, self.limit, after(self.lease) - NEXT, self.by.agent))

    def answer(self, decided: int, landed: Landed) -> list[Claimed] | Then:
        return self.go_on([], landed.taken[decided])

    def go_on(self, won: list[Claimed], picked: list[TaskRow]) -> list[Claimed] | Then:
        won = won + [Claimed.of(task, task.claim or 0) for task in picked if not task.gate]
        gated = [task.id for task in picked if task.gate]
        return Then(_ClaimGated(self.by, self, won, gated)) if gated else won


class _ClaimGated(_Claiming):
    """Claim or park the tasks that the store picked but could not claim by itself."""

    request: Claim
    won: list[Claimed]
    ids: list[str]

    def undo_unsent(self) -> list[Command[Any]]:
        return self.undo(self.won)

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.TASK, task_id) for task_id in self.ids]

    def decide(self, draft: Draft) -> tuple[list[TaskRow], int | None]:
        found = [draft.task(task_id) for task_id in self.ids]
        kinds = self.request.kinds
        wanted = [task.id for task in found if task and (kinds is None or task.kind in kinds)]
        claimed = [task for each in wanted if (task := _try_claim(draft, each, self.request.lease))]
        room = self.request.limit - len(self.won) - len(claimed)
        return claimed, replace(self.request, limit=room).decide(draft) if room else None

    def answer(
        self, decided: tuple[list[TaskRow], int | None], landed: Landed
    ) -> list[Claimed] | Then:
        claimed, take = decided
        won = self.won + [_landed_claim(task, landed) for task in claimed]
        return self.request.go_on(won, [] if take is None else landed.taken[take])


class ClaimById(_Claiming):
    """Claim one task if it is ready, and of `kind` if that is given."""

    id: str
    kind: str | None = None
    lease: float = 30

    def __post_init__(self) -> None:
        self.id = check_id(self.id)
        self.kind = None if self.kind is None else check_name(self.kind, "kind")
        self.lease = check_seconds(self.lease, "lease", positive=True)

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.TASK, self.id)]

    def decide(self, draft: Draft) -> TaskRow | None:
        if self.kind not in (None, lifecycle.existing_task(draft, self.id).kind):
            return None
        return _try_claim(draft, self.id, self.lease)

    def answer(self, decided: TaskRow | None, landed: Landed) -> list[Claimed]:
        return [_landed_claim(decided, landed)] if decided else []


def _landed_claim(task: TaskRow, landed: Landed) -> Claimed:
    return Claimed.of(task, landed.revision(task.claim or 0), landed.time)


def _try_claim(draft: Draft, task_id: str, lease: float) -> TaskRow | None:
    """Claim a ready task with its locks and turns, or park it behind the first that is taken."""
    task = lifecycle.existing_task(draft, task_id)
    if task.status is not Status.PENDING or (task.expires and task.gate != Gate.PARKED):
        return None
    detail = task.detail
    wanted = sorted({*detail.locks, *detail.contested})
    since = detail.parked_since
    if taken := [p for p in wanted if _is_taken(draft, p, p in detail.contested, since)]:
        if task.gate != Gate.PARKED or not task.expires:
            parking.park(draft, task, detail.parked_on if detail.parked_on in taken else taken[0])
            # If a release woke it, the next in line takes the chance that it could not. A path that
            # is taken for anyone is left to its own release, or two tasks could wake each other.
            parking.wake(draft, (path for path in wanted if not _is_taken(draft, path, True, None)))
        return None
    draft.emit("task.claimed", task=task.id)
    if wanted:
        holds.grant_locks(draft, detail.locks, task=task.id)
        for path in detail.contested:
            draft.put(Space.TURN, path, dumps(task.id))
        task = lifecycle.with_detail(
            task, held=detail.locks, turns=detail.contested, parked_on=None, parked_since=None
        )
    return lifecycle.save(
        draft,
        task,
        status=Status.RUNNING,
        claim=draft.version,
        expires=after(lease),
        agent=draft.by.agent,
        attempts=task.attempts + 1,
        gate=lifecycle.gate_of(detail),
    )


def _is_taken(draft: Draft, path: str, needs_turn: bool, parked_since: int | None) -> bool:
    if holds.is_held(draft, path):
        return True
    if needs_turn and draft.overlapping(Space.TURN, path):
        return True
    place = (parked_since or 2 * NEXT, "")
    earlier = holds.tickets_before(draft.table(Space.TICKET).values(), "lock", [path], place)
    # Loading the ticket guards it, so its owner cannot leave unseen while this task parks.
    return any(draft.get(Space.TICKET, ticket.key) for _, ticket in earlier)
