"""Callers that keep conflicting take turns on the contested paths.

A ticket is a hint with a short lease. It makes the wait fair; versions still decide.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from swarmboard.model.checks import check_name
from swarmboard.model.paths import check_paths
from swarmboard.model.rows import NEXT, Record, Space, after
from swarmboard.model.values import dumps
from swarmboard.rules import holds
from swarmboard.rules.command import Command, GivingBack
from swarmboard.rules.draft import Draft

#: How long a dead waiter holds the others up.
TICKET_LEASE = 2.0


class Turn(Struct, frozen=True, omit_defaults=True):
    """Marks a write that will be tried again anyway, and so gives way to those who wait."""

    ticket: str | None = None


def place_in(tickets: Iterable[Record], ticket: str | None) -> tuple[int, str]:
    """A ticket's place in the order. Without one, the caller is behind everyone."""
    own = next((record for record in tickets if record.key == ticket), None)
    return holds.place_of(own) if own else (2 * NEXT, "")


def issue(draft: Draft, ticket: str, purpose: str, wanted: list[str]) -> None:
    if ticket not in draft.table(Space.TICKET):
        value = dumps({"for": purpose, "paths": wanted})
        draft.put_quietly(Space.TICKET, ticket, value, after(TICKET_LEASE))


def take_turn(draft: Draft, turn: Turn, written: list[str]) -> None:
    """Give way to earlier tickets, or use up the caller's own."""
    if turn.ticket is not None:
        draft.erase(Space.TICKET, check_name(turn.ticket, "ticket"))
    elif waiting := draft.table(Space.TICKET).values():
        for key, ticket in holds.tickets_before(waiting, "turn", written, place_in(waiting, None)):
            raise holds.out_of_turn(key, key, ticket.agent)


class Queue(Command[None]):
    """Take a ticket for a turn on these paths."""

    ticket: str
    paths: list[str]

    def __post_init__(self) -> None:
        self.ticket = check_name(self.ticket, "ticket")
        self.paths = check_paths(self.paths)

    def decide(self, draft: Draft) -> None:
        issue(draft, self.ticket, "turn", self.paths)

    def undo(self, result: None) -> list[Command[Any]]:
        return [Leave(self.by, self.ticket)]


class Leave(GivingBack[None]):
    """Give a ticket back."""

    ticket: str

    def __post_init__(self) -> None:
        self.ticket = check_name(self.ticket, "ticket")

    def decide(self, draft: Draft) -> None:
        if ticket := draft.get(Space.TICKET, self.ticket):
            holds.drop_ticket(draft, ticket)
