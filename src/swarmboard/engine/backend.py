"""The seam between clients and a board: the engine is one backend, and HTTP is another."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from swarmboard.engine.key_queues import KeyQueues
from swarmboard.engine.lazy import asyncio
from swarmboard.engine.leases import Keeper
from swarmboard.engine.writer import Writer
from swarmboard.rules.command import Command, Operation
from swarmboard.store.base import closed
from swarmboard.store.reentry import Mark

R = TypeVar("R")


class Timer(Protocol):
    def cancel(self) -> None: ...


def _on_running_loop(seconds: float, callback: Callable[[], None]) -> Timer:
    return asyncio.get_running_loop().call_later(seconds, callback)


class Backend(ABC):
    def __init__(self, board_name: str) -> None:
        self.board_name = board_name
        self.keeper = Keeper(self.call)
        self.key_queues = KeyQueues()
        #: Times handlers out. A test's clock replaces it.
        self.call_later: Callable[[float, Callable[[], None]], Timer] = _on_running_loop
        #: Set by a test's clock. A run calls it instead of waiting for a retry of these kinds.
        self.skip_wait: Callable[[list[str]], None] | None = None

    @abstractmethod
    def call(self, operation: Operation[R]) -> R: ...

    @abstractmethod
    async def async_call(self, operation: Operation[R]) -> R:
        """If this is cancelled, whatever the operation won is given back."""

    @abstractmethod
    async def async_call_many(self, commands: Sequence[Command[Any]]) -> list[Any]:
        """Send commands together. Each gets its result or its exception."""

    @abstractmethod
    def open_sibling(self, board_name: str, *, create: bool) -> "Backend":
        """Another board of the same database, on connections of its own."""

    @abstractmethod
    def close(self) -> None: ...


class WritingBackend(Backend):
    """One whose commands go through a writer of its own."""

    _writer: Writer
    _mark: Mark
    _read_threads: ThreadPoolExecutor
    _closed = False

    async def async_call_many(self, commands: Sequence[Command[Any]]) -> list[Any]:
        if self._closed:
            raise closed()
        return await self._writer.run_async(commands)

    async def async_call_alone(
        self, commands: Sequence[Command[Any]], *, may_block: bool
    ) -> list[Any]:
        """`async_call_many` for a caller who knows that nobody on its loop would join it."""
        if self._closed:
            raise closed()
        return await self._writer.run_async(commands, at_once=True, may_block=may_block)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.keeper.close()
        if self._mark.is_held():  # the call that this has interrupted must end first
            threading.Thread(target=self._shut_down, name="swarmboard-close").start()
        else:
            self._shut_down()

    def _call_in_thread(self, operation: Operation[R], *, is_long: bool) -> "asyncio.Future[R]":
        pool = None if is_long else self._read_threads
        try:
            with self._mark.held:  # the pool has a lock, which closing takes too
                return asyncio.get_running_loop().run_in_executor(pool, self.call, operation)
        except RuntimeError:
            if self._closed:
                raise closed() from None
            raise

    @abstractmethod
    def _shut_down(self) -> None: ...
