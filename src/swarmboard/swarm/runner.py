"""One run of a swarm on a board, from its start to idleness or a stop."""

import asyncio
import logging
import os
import socket
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from swarmboard.engine.backend import Backend, WritingBackend
from swarmboard.engine.pulse import Changed
from swarmboard.engine.queries.listings import Workers
from swarmboard.engine.queries.tasks import HasWork, PendingKinds
from swarmboard.engine.writer import call_on_loop
from swarmboard.model.batch import Topic
from swarmboard.model.errors import Error, OutcomeUnknown, task_error_in, will_pass
from swarmboard.model.printing import printable, printable_lines
from swarmboard.model.results import Task
from swarmboard.rules.claims import Claim
from swarmboard.rules.command import Caller, Command, Operation, R
from swarmboard.rules.posting import new_ids
from swarmboard.rules.steps import Fail, Release
from swarmboard.rules.workers import Delist, Enlist
from swarmboard.swarm.handler import Handler
from swarmboard.swarm.lane import Lane
from swarmboard.swarm.telemetry import telemetry_for
from swarmboard.swarm.threads import HandlerThreads

_WORKER_LEASE = 15.0
_LONGEST_NAP = 20.0
# Cancelled handlers get this long for their `finally` blocks.
_CLEAN_UP_SECONDS = 1.0
_BLOCKED_SECONDS = 0.25

logger = logging.getLogger("swarmboard")


class Runner:
    def __init__(
        self,
        backend: Backend,
        agent: str,
        handlers: list[Handler],
        *,
        max_depth: int,
        most_steps: int | None = None,
        interrupt_loop: Callable[[], None] | None = None,
    ) -> None:
        """A loop made for this run has `interrupt_loop`, which makes it call `break_out`."""
        self.backend, self.max_depth = backend, max_depth
        self.counts: Counter[str] = Counter()
        self.started = 0
        self.last_task: str | None = None
        self.threads = HandlerThreads()
        self.telemetry = telemetry_for(backend, handlers)
        #: Set when there may be reason to end the run.
        self.stirred = asyncio.Event()
        self._by = Caller(agent)
        self._most_steps = most_steps
        self._loop = asyncio.get_running_loop()
        self._lanes = [Lane(self, handler) for handler in handlers]
        self._stopping = self.out_of_grace = False
        self._interrupt_loop = interrupt_loop
        self._releasing = threading.Lock()
        self._over = threading.Event()
        self._grace_timers: list[threading.Timer] = []
        self._failure: BaseException | None = None

    async def run(self, *, until_idle: bool) -> Counter[str]:
        duties = [shift for lane in self._lanes for shift in lane.shifts()]
        if self._most_steps is None:
            # Listed first, so that whoever runs a task is on the list.
            duties = [self._stay_listed(), self._relay_wake_ups(), *duties]
        background = [self._in_background(duty) for duty in duties]
        try:
            await self._supervise(until_idle=until_idle)
        finally:
            self._stopping = True
            for timer in self._grace_timers:
                timer.cancel()
            for task in background:
                task.cancel()
            try:
                await self._wind_up(background)
            finally:
                self._over.set()
        return self.counts

    def stop(self, grace: float) -> None:
        """From any thread or signal handler. The timer works even if a handler blocks the loop."""
        self._stopping = True
        timer = threading.Timer(grace, self._end_grace)
        timer.daemon = True
        self._grace_timers.append(timer)
        timer.start()
        call_on_loop(self._loop, self.stirred.set)

    def break_out(self) -> None:
        """In a signal handler: cancel the handler that the signal found blocking the loop."""
        if asyncio._get_running_loop() is self._loop and (current := asyncio.current_task()):
            slots = (slot for lane in self._lanes for slot in lane.slots.values())
            if any(slot.task is current for slot in slots):
                raise asyncio.CancelledError

    # For the lanes.

    def allowance(self, free_slots: int) -> int:
        """How many tasks a lane may claim."""
        if self._stopping:
            return 0
        return free_slots if self._most_steps is None else self._most_steps - self.started

    async def send(self, lane: Lane, commands: list[Command[Any]]) -> list[Any]:
        """The run's own loop saves two thread hops by committing itself, when it has no other work.

        It waits for the database only with a step's ending, which a stop would wait for too.
        """
        is_alone = all(
            each.runs_nothing if each is lane else each.is_resting for each in self._lanes
        )
        owns_loop = self._interrupt_loop is not None
        if is_alone and owns_loop and isinstance(self.backend, WritingBackend):
            has_ending = not isinstance(commands[0], Claim)
            return await self.backend.async_call_alone(commands, may_block=has_ending)
        return await self.backend.async_call_many(commands)

    def bear(self, error: Exception) -> None:
        """Workers outlast an outage. Any other error of the board ends the run."""
        if not (isinstance(error, OutcomeUnknown) or will_pass(error)):
            raise error
        logger.warning("The swarm is waiting for the database: %s", error)

    def record(self, task: Task, outcome: str, answer: Any, ending: Command[Any] | None) -> None:
        self.counts[outcome] += 1
        self.last_task = task.id
        self.telemetry.record(task, outcome, answer, ending)
        error = (ending.traceback or ending.error) if isinstance(ending, Fail) else None
        if error is None:
            error = task_error_in(answer)
        if error is not None:
            level = logging.WARNING if outcome == "retried" else logging.ERROR
            fate = "will be tried again" if outcome == "retried" else "failed"
            report = printable_lines(error.rstrip())
            logger.log(level, "Task %r (%s) %s: %s", task.id, printable(task.kind), fate, report)
        elif isinstance(answer, Exception):
            level = logging.WARNING if outcome == "lost" else logging.INFO
            logger.log(level, "Task %r (%s): %s", task.id, printable(task.kind), answer)
        elif logger.isEnabledFor(logging.DEBUG):
            logger.debug("Task %r (%s): %s", task.id, printable(task.kind), outcome)

    # Duties.

    def _in_background(self, duty: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        def report(task: "asyncio.Task[None]") -> None:
            if not task.cancelled():
                self._failure = self._failure or task.exception()
                self.stirred.set()

        task = self._loop.create_task(duty)
        task.add_done_callback(report)
        return task

    async def patiently(self, operation: Operation[R]) -> R:
        while True:
            try:
                return await self.backend.async_call(operation)
            except Error as error:
                self.bear(error)
                await asyncio.sleep(0.5)

    async def _relay_wake_ups(self) -> None:
        seen = None
        while True:
            seen = await self.patiently(Changed(Topic.WORK, seen, _LONGEST_NAP))
            for lane in self._lanes:
                lane.wake()
            await asyncio.sleep(0)  # their claims come first
            await asyncio.sleep(0)  # and then the handlers that those start

    async def _stay_listed(self) -> None:
        (worker,) = new_ids(1)
        kinds = {lane.handler.kind: lane.handler.concurrency for lane in self._lanes}
        enlist = Enlist(self._by, worker, socket.gethostname(), os.getpid(), kinds, _WORKER_LEASE)
        lease = None
        try:
            while True:
                lease = self.backend.keeper.keep("worker", worker, _WORKER_LEASE)
                lost = asyncio.Event()
                lease.on_lost = lambda lost=lost: call_on_loop(self._loop, lost.set)
                await self.patiently(enlist)
                await lost.wait()
        finally:
            if lease is not None:
                self.backend.keeper.end(lease)
            with suppress(Error, TimeoutError):  # the listing runs out by itself
                async with asyncio.timeout(_CLEAN_UP_SECONDS):
                    await self.backend.async_call(Delist(self._by, worker))

    async def _supervise(self, *, until_idle: bool) -> None:
        kinds = [lane.handler.kind for lane in self._lanes]
        while not self.out_of_grace:
            self.stirred.clear()
            if self._failure is not None:
                raise self._failure
            at_rest = self._is_at_rest()
            if at_rest and (self._stopping or self._most_steps is not None):
                return
            if at_rest and until_idle:
                started = self.started
                busy = await self.patiently(HasWork(kinds))
                if started == self.started and self._is_at_rest():
                    if not busy:
                        await self._warn_of_unserved(kinds)
                        return
                    if self.backend.skip_wait is not None:
                        # It blocks the loop, so that nothing is claimed while the clock jumps.
                        self.backend.skip_wait(kinds)
            # Another process's work can end without a word to this one, so look again soon.
            with suppress(TimeoutError):
                async with asyncio.timeout(0.05 if at_rest and until_idle else None):
                    await self.stirred.wait()

    def _is_at_rest(self) -> bool:
        return all(lane.is_idle for lane in self._lanes)

    async def _warn_of_unserved(self, own: list[str]) -> None:
        if pending := set(await self.patiently(PendingKinds())) - set(own):
            served = {kind for worker in await self.patiently(Workers()) for kind in worker.kinds}
            if unserved := sorted(pending - served):
                logger.warning("Nobody serves these kinds of pending task: %s", unserved)

    # Stopping.

    def _end_grace(self) -> None:
        """On the timer's thread, as a handler may be blocking the loop."""
        asyncio.run(self._release_running())
        self.out_of_grace = True
        call_on_loop(self._loop, self.stirred.set)
        while self._interrupt_loop and not self._over.wait(_BLOCKED_SECONDS):
            self._interrupt_loop()

    async def _release_running(self) -> None:
        """Returns when the tasks are free, whether this thread or another has freed them."""
        while not self._releasing.acquire(blocking=False):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        try:
            steps = [step for lane in self._lanes for step in list(lane.slots) if not step._ended]
            for step in steps:
                step._end("stopped")
            releases = [Release(step._by, reason="the worker stopped") for step in steps]
            with suppress(Error):  # their leases run out by themselves
                answers = await self.backend.async_call_many(releases) if steps else []
                for step, answer in zip(steps, answers, strict=True):
                    outcome = "lost" if isinstance(answer, Exception) else "released"
                    self.record(step._claimed.task, outcome, answer, None)
        finally:
            self._releasing.release()

    async def _wind_up(self, background: list["asyncio.Task[None]"]) -> None:
        await self._release_running()
        handlers = [slot.task for lane in self._lanes for slot in lane.slots.values() if slot.task]
        for lane in self._lanes:
            lane.cancel_all()
        await asyncio.wait(background)
        for lane in self._lanes:
            await lane.flush()
        if handlers:
            await asyncio.wait(handlers, timeout=_CLEAN_UP_SECONDS)
        self.threads.close()
        self.telemetry.close()
