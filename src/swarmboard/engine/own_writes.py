"""Notices a function that writes through a board while `update` or `transact` runs it again."""

from contextvars import ContextVar
from typing import Any, Self

from swarmboard.model.errors import Conflict
from swarmboard.rules.command import Command
from swarmboard.rules.state import Delete, Patch, Put, Spend
from swarmboard.rules.streams import EditStream
from swarmboard.rules.tickets import Turn
from swarmboard.rules.transactions import Commit

_current: ContextVar["OwnWrites | None"] = ContextVar("own_writes", default=None)


class OwnWrites:
    """What a block sends besides its last write, which is the one with this turn."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self.is_open = turn, True
        #: Agents and keys.
        self._sent: set[tuple[str | None, str | None]] = set()

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_open = False  # a task that the block has started still finds this
        _current.reset(self._token)

    def explain(self, conflict: Conflict) -> bool:
        return (conflict.agent, conflict.key) in self._sent

    def add(self, command: Command[Any]) -> None:
        if self.is_open and getattr(command, "turn", None) is not self._turn:
            self._sent.update((command.by.agent, key) for key in _keys_of(command))


def _keys_of(command: Command[Any]) -> list[str]:
    match command:
        case Put() | Patch() | Delete() | Spend():
            return [command.key]
        case EditStream():
            return [command.edit.stream]
        case Commit():
            return command.changes.written
    return []


def is_nested() -> bool:
    """Whether the caller is inside such a function."""
    return (own_writes := _current.get()) is not None and own_writes.is_open


def note_sent(command: Command[Any]) -> None:
    if (own_writes := _current.get()) is not None:
        own_writes.add(command)


def with_itself(last: Conflict) -> Conflict:
    return Conflict(
        f"The function keeps changing {last.key!r} itself, through the board, so its result "
        "conflicts every time. Those writes have landed, and its result has not. Have it only "
        "return the new value, or write through its transaction.",
        key=last.key,
        agent=last.agent,
    )
