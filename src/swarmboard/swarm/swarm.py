"""A set of agents, and the ways to run them."""

import asyncio
import signal
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.sync.board import Board
from swarmboard.engine.queries.tasks import NextKind
from swarmboard.model.checks import (
    Duration,
    check_integer,
    check_name,
    check_optional_seconds,
    check_seconds,
)
from swarmboard.model.errors import Invalid
from swarmboard.model.limits import COMMIT_CHANGES
from swarmboard.model.paths import check_path
from swarmboard.model.results import Task
from swarmboard.swarm.handler import Handler, is_async, name_of
from swarmboard.swarm.runner import Runner

T = TypeVar("T")
F = TypeVar("F", bound=Callable[[Any], Any])


class Swarm:
    """Handlers by kind of task.

    A task more than `max_depth` posts, handoffs or subscription runs from its root fails.
    On SIGTERM or Ctrl-C, running steps get `grace` to finish.
    """

    def __init__(self, *, max_depth: int = 50, lease: Duration = 30, grace: Duration = 30) -> None:
        self.max_depth = check_integer(max_depth, "max_depth")
        self.lease = check_seconds(lease, "lease", positive=True)
        self.grace = check_seconds(grace, "grace")
        self._handlers: dict[str, Handler] = {}
        self._subscriptions: list[tuple[str, str, str | None]] = []
        self._runners: set[Runner] = set()
        self._has_run = False
        self._early_stop = False

    def task(
        self,
        kind: str,
        *,
        concurrency: int = 10,
        timeout: Duration | None = None,
        lease: Duration | None = None,
        agent: str | None = None,
    ) -> Callable[[F], F]:
        """Serve a kind with the decorated function, `concurrency` steps at once in each process."""
        kind = check_name(kind, 'kind, as in @swarm.task("scan"),')

        def register(function: F) -> F:
            handler = Handler(
                kind=kind,
                function=function,
                agent=check_name(agent or name_of(function), "agent"),
                concurrency=check_integer(concurrency, "concurrency", 1, COMMIT_CHANGES),
                timeout=check_optional_seconds(timeout, "timeout", positive=True),
                lease=self.lease if lease is None else check_seconds(lease, "lease", positive=True),
                is_async=is_async(function),
            )
            earlier = self._handlers.setdefault(kind, handler)
            if earlier.function is not function:
                raise Invalid(f"The kind {kind!r} already has a handler, {earlier.agent!r}.")
            return function

        return register

    def on(
        self,
        path: str,
        *,
        kind: str | None = None,
        name: str | None = None,
        concurrency: int = 10,
        timeout: Duration | None = None,
        lease: Duration | None = None,
        agent: str | None = None,
    ) -> Callable[[F], F]:
        """Run the decorated function for each change under a path. Its name is the tasks' kind."""
        path = check_path(path)

        def register(function: F) -> F:
            served = kind or name_of(function)
            self.task(served, concurrency=concurrency, timeout=timeout, lease=lease, agent=agent)(
                function
            )
            self._subscriptions.append((path, served, name))
            return function

        return register

    def run(self, board: Board | AsyncBoard, *, until_idle: bool = False) -> Counter[str]:
        """Serve tasks until stopped, or until there is nothing to do. Returns counts by outcome."""
        with self._stopping_on_signals() as interrupt:
            return _run_on_new_loop(self._serve(board, until_idle, interrupt))

    async def run_async(
        self, board: Board | AsyncBoard, *, until_idle: bool = False
    ) -> Counter[str]:
        """`run` on the current event loop. Cancelling it frees the running tasks at once."""
        return await self._serve(board, until_idle, None)

    def run_one(self, board: Board | AsyncBoard) -> Task | None:
        """Run one step of the next ready task. Returns the task as that left it, or None."""
        return _run_on_new_loop(self.run_one_async(board))

    async def run_one_async(self, board: Board | AsyncBoard) -> Task | None:
        await self._subscribe(board.aio())
        while kind := await board._backend.async_call(NextKind(list(self._handlers))):
            runner = self._runner(board, [self._handlers[kind]], most_steps=1)
            await runner.run(until_idle=True)
            if runner.last_task is not None:
                return await board.aio().task(runner.last_task)
        return None

    def stop(self, grace: Duration | None = None) -> None:
        """Claim no more, give running steps `grace` to finish, then free their tasks.

        It returns at once, and works from any thread or handler.
        """
        seconds = self.grace if grace is None else check_seconds(grace, "grace")
        # A thread that was started to run the swarm may not have got there yet.
        self._early_stop = not self._has_run
        for runner in list(self._runners):
            runner.stop(seconds)

    async def _serve(
        self, board: Board | AsyncBoard, until_idle: bool, interrupt: Callable[[], None] | None
    ) -> Counter[str]:
        runner = self._runner(board, list(self._handlers.values()), interrupt_loop=interrupt)
        self._runners.add(runner)
        self._has_run = True
        try:
            if self._early_stop:
                self._early_stop = False
                runner.stop(0)
            await self._subscribe(board.aio())
            return await runner.run(until_idle=until_idle)
        finally:
            self._runners.discard(runner)

    def _runner(self, board: Board | AsyncBoard, handlers: list[Handler], **options: Any) -> Runner:
        self._check_handlers()
        return Runner(board._backend, board.agent, handlers, max_depth=self.max_depth, **options)

    def _check_handlers(self) -> None:
        if not self._handlers:
            raise Invalid("This swarm has no handlers. Add one with @swarm.task or @swarm.on.")

    async def _subscribe(self, board: AsyncBoard) -> None:
        for path, kind, name in self._subscriptions:
            await board.subscribe(path, kind, name=name)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[Callable[[], None]]:
        """The first SIGTERM or Ctrl-C starts the grace period, and the next ends it.

        After it, a signal breaks out of a handler that blocks the loop. This yields what sends one.
        """
        graces = iter([self.grace])
        main_thread = threading.get_ident()
        restoring = threading.Lock()

        def on_signal(number: int, frame: object) -> None:
            late = [runner for runner in list(self._runners) if runner.out_of_grace]
            for runner in late:
                runner.break_out()
            if not late:
                self.stop(next(graces, 0))

        def interrupt() -> None:
            with restoring:
                if signal.SIGTERM in replaced and hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(main_thread, signal.SIGTERM)

        on_main_thread = threading.current_thread() is threading.main_thread()
        # A program's own handlers stay in charge.
        replaced = {
            number: signal.signal(number, on_signal)
            for number in (signal.SIGINT, signal.SIGTERM)
            if on_main_thread
            and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
        }
        try:
            yield interrupt
        finally:
            with restoring:
                while replaced:
                    signal.signal(*replaced.popitem())


def _run_on_new_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it does not wait for a handler that ignores its cancellation."""
    if asyncio._get_running_loop() is not None:  # as in a notebook
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: _run_on_new_loop(coroutine)).result()
    loop = asyncio.new_event_loop()
    main = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(main)
    finally:
        if left := asyncio.all_tasks(loop):
            for task in left:
                task.cancel()
            loop.run_until_complete(asyncio.wait(left, timeout=None if main in left else 0.1))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
