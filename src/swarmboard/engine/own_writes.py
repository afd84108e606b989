"""Notices a function that writes through a board while `update` or `transact` runs it again."""

from contextvars import ContextVar
from typing import Any, Self

from swarmboard.model import paths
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
        self._turn, self._keys, self._is_open = turn, set[str](), True

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False  # a task that the block has started still finds this
        _current.reset(self._token)

    def explain(self, conflict: Conflict) -> bool:
        return any(paths.covers(path, key) for path in conflict.paths for key in self._keys)

    def add(self, command: Command[Any]) -> None:
        if not self._is_open or getattr(command, "turn", None) is self._turn:
            return
        match command:
            case Put() | Patch() | Delete() | Spend():
                self._keys.add(command.key)
            case EditStream():
                self._keys.add(command.edit.stream)
            case Commit():
                self._keys.update(command.changes.written)


def note_sent(command: Command[Any]) -> None:
    if (own_writes := _current.get()) is not None:
        own_writes.add(command)


def with_itself(last: Conflict) -> Conflict:
    return Conflict(
        f"The function keeps changing {last.paths[0]!r} itself, through the board, so its result "
        "conflicts every time. Those writes have landed, and its result has not. Have it only "
        "return the new value, or write through its transaction.",
        key=last.key,
        agent=last.agent,
    )
