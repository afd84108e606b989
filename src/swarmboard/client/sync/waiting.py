# Generated from ../aio/waiting.py by `python -m devtools.generate_sync`. Do not edit.
"""Waiting for the board to change: for a task, a lock or a turn."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from swarmboard.client.deadline import Deadline
from swarmboard.engine.backend import Backend
from swarmboard.engine.key_queues import STUCK_SECONDS
from swarmboard.engine.leases import Lease
from swarmboard.engine.own_writes import OwnWrites, is_nested, with_itself
from swarmboard.engine.pulse import Changed
from swarmboard.engine.queries.listings import TicketAhead
from swarmboard.model.batch import Topic
from swarmboard.model.errors import Conflict, Error, Locked
from swarmboard.rules.command import Caller
from swarmboard.rules.locks import Acquire
from swarmboard.rules.posting import new_ids
from swarmboard.rules.steps import CONFLICTS_BEFORE_TURN
from swarmboard.rules.tickets import TICKET_LEASE, Leave, Queue, Turn

T = TypeVar("T")

_LONGEST_NAP = 10.0
# Retrying ends when the same conflict comes back or the attempt keeps causing its own, and
# otherwise after this many, if they took this long.
_SAME_CONFLICTS = 3
_MANY_CONFLICTS = 100
_MANY_SECONDS = 30
_NO_TICKET = Turn()


def looks(backend: Backend, topic: Topic, deadline: Deadline) -> Iterator[None]:
    """Yield at once, then whenever a look at the board may pay, until the deadline."""
    if deadline.passed:
        yield
        return
    seen = backend.call(Changed(topic))
    while True:
        yield
        if deadline.passed:
            return
        seen = backend.call(Changed(topic, seen, deadline.at_most(_LONGEST_NAP)))


class Ticket:
    """A place in a line, kept from `hold` until it is used or the block ends."""

    name: str | None = None
    _lease: Lease | None = None

    def __init__(self, backend: Backend, by: Caller) -> None:
        self._backend, self._agent = backend, by.agent

    def hold(self) -> str:
        if self.name is None or self._lease is None or self._lease.lost:
            self.name = self.name or new_ids(1)[0]
            self._lease = self._backend.keeper.keep("ticket", self.name, TICKET_LEASE)
        return self.name

    def used(self) -> None:
        if self._lease is not None:
            self._backend.keeper.end(self._lease)
        self.name = self._lease = None

    def leave(self) -> None:
        name = self.name
        self.used()
        if name is not None:
            with suppress(Error):  # it runs out by itself
                self._backend.call(Leave(Caller(self._agent), name))

    def wait_for_turn(self, paths: list[str]) -> None:
        self.leave()
        name = self.hold()
        self._backend.call(Queue(Caller(self._agent), name, paths))
        ahead: str | None = ""
        while True:
            moved = False
            for _ in looks(self._backend, Topic.RELEASE, Deadline(STUCK_SECONDS)):
                first = self._backend.call(TicketAhead(name))
                if first is None:
                    return
                moved, ahead = moved or ahead not in ("", first), first
            if not moved:
                return


def acquire(backend: Backend, request: Acquire, deadline: Deadline) -> int:
    """Take a lock, waiting in line for it. Returns its token."""
    ticket = Ticket(backend, request.by)
    refusal = None
    try:
        for _ in looks(backend, Topic.RELEASE, deadline):
            name = None if deadline.passed and ticket.name is None else ticket.hold()
            try:
                token = backend.call(replace(request, ticket=name))
            except Locked as error:
                refusal = error
            else:
                ticket.used()
                return token
    finally:
        ticket.leave()
    assert refusal is not None
    raise refusal


def until_committed(
    backend: Backend, by: Caller, attempt: Callable[[Turn], T], *, conflicts: int = 0
) -> T:
    """Run `attempt` again on each conflict, and after a few, in turn with the other contenders."""
    try:
        return attempt(_NO_TICKET)
    except Conflict as conflict:
        refusal = conflict
    ticket = Ticket(backend, by)
    repeats, own, last, started = 0, 0, "", time.monotonic()
    contested: list[str] = []
    try:
        while True:
            conflicts += 1
            repeats = repeats + 1 if refusal.found is not None and str(refusal) == last else 1
            last = str(refusal)
            too_many = conflicts >= _MANY_CONFLICTS and time.monotonic() > started + _MANY_SECONDS
            if not refusal.paths or repeats >= _SAME_CONFLICTS or too_many:
                raise refusal
            if own >= _SAME_CONFLICTS:
                raise with_itself(refusal)
            wants_turn = not own and (refusal.out_of_turn or conflicts >= CONFLICTS_BEFORE_TURN)
            if wants_turn and is_nested():
                ticket.hold()  # it may be behind the very call that waits for it
            elif wants_turn and not set(refusal.paths) <= set(contested):
                contested = list(dict.fromkeys([*refusal.paths, *contested]))[:100]
                ticket.wait_for_turn(contested)
            turn = Turn(ticket.name)
            try:
                with OwnWrites(turn) as own_writes:
                    result = attempt(turn)
            except Conflict as conflict:
                refusal, own = conflict, own + 1 if own_writes.explain(conflict) else 0
            else:
                ticket.used()
                return result
    finally:
        if ticket.name is not None:
            ticket.leave()
