"""Opening a command's board, without leaving a new one behind by mistake."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from swarmboard.client.connecting import connect, names_a_server
from swarmboard.client.sync.board import Board
from swarmboard.engine.backend import Backend
from swarmboard.engine.engine import Engine
from swarmboard.engine.history.hidden import IS_HIDDEN
from swarmboard.engine.reader import Query
from swarmboard.model.errors import NotFound
from swarmboard.model.history import BoardInfo
from swarmboard.rules.command import Caller, Command, Operation
from swarmboard.store.urls import open_store, resolve_url

R = TypeVar("R")

_TIMEOUT = 30


def open_for_writing(url: str | None, board: str, agent: str) -> Board:
    """If there is no such board, it is made by the first write that it would accept."""
    try:
        return connect(url, board=board, agent=agent, create=False)
    except NotFound:
        planned = _Planned(board, lambda: connect(url, board=board, agent=agent)._backend)
        return Board(planned, Caller(agent), owns_backend=True)


def list_boards(url: str | None) -> list[BoardInfo]:
    """Through whichever board there is."""
    location = resolve_url(url, create=False)
    if names_a_server(location):
        from swarmboard.client.remote.backend import default_board  # slow to import

        name: str | None = default_board(location, _TIMEOUT)
    else:
        store = open_store(location, create=False, timeout=_TIMEOUT)
        try:
            name = store.find_board(f"NOT {IS_HIDDEN}")
        finally:
            store.close()
    if name is None:
        return []
    with connect(location, board=name, create=False) as board:
        return board.boards()


class _Planned(Backend):
    """A board that is not there yet. An empty one in memory tries each write first."""

    def __init__(self, board_name: str, create: Callable[[], Backend]) -> None:
        super().__init__(board_name)
        self._create = create
        self._stand_in = Engine(":memory:", board_name, create=True, timeout=_TIMEOUT)
        self._made: Backend | None = None

    def call(self, operation: Operation[R]) -> R:
        if self._made is None and isinstance(operation, Query | Command):
            result: R = self._stand_in.call(copy.copy(operation))
            if isinstance(operation, Query):
                return result
        return self._real().call(operation)

    async def async_call(self, operation: Operation[R]) -> R:
        return await self._real().async_call(operation)

    async def async_call_many(self, commands: Sequence[Command[Any]]) -> list[Any]:
        return await self._real().async_call_many(commands)

    def open_sibling(self, board_name: str, *, create: bool) -> Backend:
        return self._real().open_sibling(board_name, create=create)

    def close(self) -> None:
        self.keeper.close()
        self._stand_in.close()
        if self._made is not None:
            self._made.close()

    def _real(self) -> Backend:
        self._made = self._made or self._create()
        return self._made
