"""The backend that runs the rules in this process."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, TypeVar

from swarmboard.engine.backend import WritingBackend
from swarmboard.engine.committer import Committer
from swarmboard.engine.history.janitor import Janitor
from swarmboard.engine.lazy import asyncio
from swarmboard.engine.overlap import Overlap
from swarmboard.engine.own_writes import note_sent
from swarmboard.engine.pulse import Changed, Pulse
from swarmboard.engine.reader import Overdue, Query, Reader
from swarmboard.engine.writer import Writer
from swarmboard.model.batch import Head
from swarmboard.model.errors import Unavailable, in_doubt
from swarmboard.rules.command import SYSTEM, Command, Operation, Then
from swarmboard.rules.expiry import Tick
from swarmboard.store import base
from swarmboard.store.forks import ForkAware
from swarmboard.store.reentry import reentered
from swarmboard.store.urls import open_store

R = TypeVar("R")

_READ_THREADS = 4
_READS_BETWEEN_YIELDS = 16


class Procedure(Operation[R]):
    """An operation of several reads and writes, which runs on the caller's thread or a pool's."""

    writes: ClassVar[bool] = True

    def perform(self, engine: "Engine") -> R:
        raise NotImplementedError


class Engine(WritingBackend, ForkAware):
    #: Whether its async callers have much to do besides writing, as a server's have.
    callers_are_busy = False

    def __init__(
        self,
        url: str,
        board_name: str,
        *,
        create: bool,
        timeout: float,
        beside: "Engine | None" = None,
    ) -> None:
        """With `beside`, it shares that engine's store."""
        WritingBackend.__init__(self, board_name)
        self._url, self._timeout = url, timeout
        self.store: base.Store = (
            beside.store if beside else open_store(url, create=create, timeout=timeout)
        )
        self._mark = self.store.mark
        self._sharers: set[int] = beside._sharers if beside else set()
        self._sharers.add(id(self))
        try:
            self.board = self.store.open_board(board_name, create=create)
            self.janitor = Janitor(self.store, self.board)
            self.janitor.load()
        except BaseException:
            self._leave_store()
            raise
        self._quick_reads = 0
        self._start()
        ForkAware.__init__(self)

    def call(self, operation: Operation[R]) -> R:
        if isinstance(operation, Query):
            return self._query(operation)  # type: ignore[no-any-return]
        if self._closed:
            raise base.closed()
        if isinstance(operation, Command):
            return self._writer.run(operation)  # type: ignore[no-any-return]
        if isinstance(operation, Changed):
            return self._pulse.wait(operation)  # type: ignore[return-value]
        assert isinstance(operation, Procedure)
        return self._perform(operation)  # type: ignore[no-any-return]

    async def async_call(self, operation: Operation[R]) -> R:
        if self._closed:
            raise base.closed()
        result: Any
        if isinstance(operation, Command):
            note_sent(operation)
            overlap, writer = self._overlap, self._writer
            if overlap is not None:
                writer = overlap.writer_for(operation, self.callers_are_busy)
            (result,) = writer.run_alone(operation) or await writer.run_async((operation,))
            if type(result) is Then:
                (result,) = await writer.run_async((result.command,))
            if isinstance(result, Exception):
                raise result
            return result  # type: ignore[no-any-return]
        if isinstance(operation, Changed):
            return await self._pulse.async_wait(operation)  # type: ignore[return-value]
        if isinstance(operation, Query) and operation.quick and self.store.is_local:
            self._quick_reads += 1
            if not self._quick_reads % _READS_BETWEEN_YIELDS:
                await asyncio.sleep(0)  # so that a loop of reads cannot starve other tasks
            try:
                return operation.run(self.reader())  # type: ignore[no-any-return]
            except Overdue:
                pass
        return await self._call_in_thread(operation, is_long=isinstance(operation, Procedure))

    def reader(self) -> Reader:
        return Reader(self.store, self.board)

    def look(self) -> Head:
        """Read the board's head, and wake whoever waits for what it shows."""
        head = self.store.read(self.board, "", ())[0]
        self._pulse.publish(head)
        return head

    def open_sibling(self, board_name: str, *, create: bool) -> "Engine":
        # A second connection to `:memory:` would find another database.
        beside = self if self.store.is_private else None
        return Engine(self._url, board_name, create=create, timeout=self._timeout, beside=beside)

    def follow(self, board: int) -> None:
        """Go on with the board that has this id, and have every waiter look again."""
        pulse, janitor = self._pulse, self.janitor
        self.board, self.janitor = board, Janitor(self.store, board)
        self._start()
        pulse.close()
        janitor.close()

    def after_fork_in_child(self) -> None:
        self.janitor.after_fork_in_child()
        self._start()

    def _shut_down(self) -> None:
        self._pulse.close()
        self._writer.drain()
        if self._overlap is not None:
            self._overlap.second.drain()
        self._read_threads.shutdown(wait=False)
        self.janitor.close()
        self._leave_store()

    def _leave_store(self) -> None:
        self._sharers.discard(id(self))
        if not self._sharers:
            self.store.close()

    def _on_commit(self, head: Head) -> None:
        self._pulse.publish(head)
        self.janitor.notice(head)

    def _start(self) -> None:
        store, board = self.store, self.board
        self._pulse = Pulse(
            hints=lambda: store.hints(board),
            read_head=lambda: store.read(board, "", ())[0],
            settle=lambda: self.call(Tick(SYSTEM)),
            mark=self._mark,
        )
        committer = Committer(store, board, self._timeout, self._on_commit)
        self._writer = Writer(
            committer, self._mark, committer.commit_quickly if store.is_local else None
        )
        self._overlap = None
        if not store.is_local:
            second = Writer(Committer(store, board, self._timeout, self._on_commit), self._mark)
            self._overlap = Overlap(self._writer, second, committer.is_slow)
        self._read_threads = ThreadPoolExecutor(_READ_THREADS, "swarmboard-read")

    def _perform(self, procedure: Procedure[R]) -> R:
        """A failure that wrote nothing says nothing of the procedure's earlier transactions."""
        if self._mark.is_held():
            raise reentered()
        try:
            return procedure.perform(self)
        except Unavailable as error:
            if not procedure.writes:
                raise
            raise in_doubt(error, "The call may be partly or wholly done.") from None

    def _query(self, query: Query[R]) -> R:
        if self._mark.is_held() and not self.store.has_free_connection():
            raise reentered()
        reader = Reader(self.store, self.board)
        while True:
            try:
                return query.run(reader)
            except Overdue:
                reader.horizon = min(reader.horizon, reader.head.now)
                self.call(Tick(SYSTEM))
