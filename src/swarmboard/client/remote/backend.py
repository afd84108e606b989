"""The backend that has a server run the rules.

It shares the engine's writer and pulse: the writes that wait in one process travel in one request,
a cancelled claim is given back, and all waiters share one long poll.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from swarmboard.client.remote import paging, transfers
from swarmboard.client.remote.following import Follower
from swarmboard.client.remote.sender import Patience, Reading, Sender
from swarmboard.client.remote.transport import Transport
from swarmboard.engine.backend import WritingBackend
from swarmboard.engine.engine import Procedure
from swarmboard.engine.history.export import Export
from swarmboard.engine.history.importing import Import
from swarmboard.engine.own_writes import note_sent
from swarmboard.engine.pulse import Changed, Pulse
from swarmboard.engine.reader import Query
from swarmboard.engine.writer import Writer
from swarmboard.rules.command import SYSTEM, Command, Operation
from swarmboard.store.base import closed
from swarmboard.store.forks import ForkAware
from swarmboard.store.reentry import Mark

R = TypeVar("R")

_READ_THREADS = 8


def default_board(url: str, timeout: float) -> str:
    """The name of the token's board, or else of the server's."""
    transport = Transport(url, None, Patience(timeout).timeout)
    try:
        return Sender(transport, None, timeout).open(create=False).board
    finally:
        transport.close()


class Remote(WritingBackend, ForkAware):
    def __init__(
        self, url: str, board_name: str, *, token: str | None, create: bool, timeout: float
    ) -> None:
        WritingBackend.__init__(self, board_name)
        self._url, self._token, self._mark = url, token, Mark()
        transport = Transport(url, token, Patience(timeout).timeout)
        self._sender = Sender(transport, board_name, timeout)
        try:
            #: The agent of every write, if the token names one.
            self.agent = self._sender.open(create=create).agent
        except BaseException:
            transport.close()
            raise
        self._start()
        ForkAware.__init__(self)

    def call(self, operation: Operation[R]) -> R:
        if self._closed:
            raise closed()
        result: Any
        if isinstance(operation, Command):
            return self._writer.run(operation)  # type: ignore[no-any-return]
        if isinstance(operation, Changed):
            result = self._pulse.wait(operation)
        elif isinstance(operation, Procedure):
            result = self._perform(operation)
        elif isinstance(operation, paging.Listing) and paging.may_overflow(operation):
            result = paging.in_pages(self._sender.ask, operation)
        else:
            result = self._sender.ask(operation)
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    async def async_call(self, operation: Operation[R]) -> R:
        if self._closed:
            raise closed()
        if isinstance(operation, Command):
            note_sent(operation)
            (result,) = await self._writer.run_async((operation,))
        elif isinstance(operation, Query) and operation.quick:
            (result,) = await self._small_reads.run_async((Reading(SYSTEM, operation),))
        elif isinstance(operation, Changed):
            result = await self._pulse.async_wait(operation)
        else:
            result = await self._call_in_thread(operation, is_long=isinstance(operation, Procedure))
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    def open_sibling(self, board_name: str, *, create: bool) -> "Remote":
        timeout = self._sender.timeout
        return Remote(self._url, board_name, token=self._token, create=create, timeout=timeout)

    def after_fork_in_child(self) -> None:
        self._start()

    def _start(self) -> None:
        self._writer = Writer(self._sender, self._mark)
        self._small_reads = Writer(self._sender, self._mark)
        self._read_threads = ThreadPoolExecutor(_READ_THREADS, "swarmboard-read")
        self._pulse = self._new_pulse()

    def _shut_down(self) -> None:
        self._pulse.close()
        self._writer.drain()
        self._read_threads.shutdown(wait=False)
        self._sender.transport.close()

    def _new_pulse(self) -> Pulse:
        follower = Follower(self._sender)
        return Pulse(
            hints=lambda: follower, read_head=follower.head, settle=lambda: None, mark=self._mark
        )

    def _perform(self, procedure: Procedure[Any]) -> Any:
        if isinstance(procedure, Export):
            return transfers.export_lines(self._sender)
        if not isinstance(procedure, Import):
            return self._sender.perform(procedure)
        revision = transfers.send_import(self._sender, procedure)
        # An import puts another board in this one's place.
        self._sender.open(create=False)
        pulse, self._pulse = self._pulse, self._new_pulse()
        pulse.close()
        return revision
