"""Runs the steps of one kind. Their endings and the next claims travel together."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from swarmboard.client import holding
from swarmboard.client.aio.step import AsyncStep
from swarmboard.client.step_state import StepState, cause_in, outcome_of
from swarmboard.client.sync.step import Step
from swarmboard.engine.backend import Timer
from swarmboard.engine.writer import BATCH_COMMANDS, call_on_loop
from swarmboard.model.errors import Error, Invalid, OutcomeUnknown, Unavailable, will_pass
from swarmboard.rules.claims import Claim, Claimed
from swarmboard.rules.command import Caller, Command
from swarmboard.rules.steps import Fail
from swarmboard.swarm.handler import Handler

if TYPE_CHECKING:
    from swarmboard.swarm.runner import Runner

_PAUSE_WHILE_AWAY = 0.5

logger = logging.getLogger("swarmboard")


class Slot:
    """A step whose handler has not returned."""

    __slots__ = ("task", "timer")

    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self.timer: Timer | None = None


class Lane:
    def __init__(self, runner: "Runner", handler: Handler) -> None:
        self.handler = handler
        #: It has nothing to claim, and no handler runs but those that were cut off.
        self.is_idle = False
        self.slots: dict[StepState, Slot] = {}
        self._runner, self._backend = runner, runner.backend
        self._by = Caller(handler.agent)
        self._function = runner.telemetry.instrument(handler)
        self._loop = asyncio.get_running_loop()
        self._endings: list[tuple[StepState, Command[Any]]] = []
        half = -(-handler.concurrency // 2)
        self._shift_size = half if half >= BATCH_COMMANDS else handler.concurrency
        self._exchanges = self._claiming = 0
        self._wanted = asyncio.Event()
        self.wake()

    def wake(self) -> None:
        #: Tasks may be ready that no claim has looked for.
        self._may_have_more = True
        self._wanted.set()

    def shifts(self) -> list[Coroutine[Any, Any, None]]:
        """With many slots, half of them run their handlers while the other half commit."""
        shifts = 1 if self._shift_size == self.handler.concurrency else 2
        return [self._work_shift() for _ in range(shifts)]

    async def _work_shift(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            self.is_idle = False
            self._exchanges += 1
            await self._exchange()
            # Let the new handlers run, so that those which end at once go back in one batch.
            await asyncio.sleep(0)
            self._exchanges -= 1
            if not (self._exchanges or self._wanted.is_set()) and all(
                step.cancelled for step in self.slots
            ):
                self.is_idle = True
                self._runner.stirred.set()

    async def flush(self) -> None:
        """Send the endings that are left when the shifts have been cancelled."""
        with suppress(Error):
            for _ in range(0, len(self._endings), self._shift_size):
                await self._exchange()

    def cancel_all(self) -> None:
        for step in list(self.slots):
            self._cancel(step)

    @property
    def is_resting(self) -> bool:
        """It has no step, and nothing to send."""
        return not (self.slots or self._exchanges or self._wanted.is_set())

    @property
    def runs_nothing(self) -> bool:
        """It has no step, and no second shift that could start one."""
        return not self.slots and self._shift_size == self.handler.concurrency

    @property
    def _free_slots(self) -> int:
        return self.handler.concurrency - len(self.slots) - len(self._endings) - self._claiming

    async def _exchange(self) -> None:
        size = self._shift_size
        endings, self._endings = self._endings[:size], self._endings[size:]
        commands = [ending for _, ending in endings]
        room = max(0, min(size, self._runner.allowance(self._free_slots)))
        if self._endings:
            self._wanted.set()
        if room > 0:
            self._may_have_more = False
            commands.append(Claim(self._by, [self.handler.kind], room, self.handler.lease))
        if not commands:
            return
        self._claiming += room
        try:
            answers = await self._runner.send(self, commands)
        except (Unavailable, OutcomeUnknown) as error:
            answers = [error] * len(commands)
        except asyncio.CancelledError:
            # They may not have been sent. Sent twice, the second is refused by its fence.
            self._endings += endings
            raise
        finally:
            self._claiming -= room
        for (step, ending), answer in zip(endings, answers, strict=False):
            self._settle(step, ending, answer)
        if room > 0 and isinstance(answers[-1], Exception):
            self._runner.bear(answers[-1])
            self.wake()
        elif room > 0:
            for claimed in answers[-1]:
                self._start(claimed)
            # The other shift may have used up a wake-up while this one held the last room.
            self._may_have_more |= len(answers[-1]) == room
            if self._may_have_more and self._free_slots > 0:
                self._wanted.set()
        if isinstance(answers[-1], Unavailable | OutcomeUnknown):
            await asyncio.sleep(_PAUSE_WHILE_AWAY)

    def _settle(self, step: StepState, ending: Command[Any], answer: Any) -> None:
        outcome = outcome_of(ending, answer)
        if outcome is not None:
            self._record(step, outcome, answer, ending)
        elif will_pass(answer) and not step.cancelled:
            self._send(step, ending)  # nothing was written, and the lease may yet hold
        elif isinstance(answer, Unavailable | OutcomeUnknown) or isinstance(ending, Fail):
            self._record(step, "lost", answer, ending)
        else:
            self._send(step, step._failure(answer, retry=True))

    def _record(
        self, step: StepState, outcome: str, answer: Any = None, ending: Command[Any] | None = None
    ) -> None:
        step._end(outcome)
        self._runner.record(step._claimed.task, outcome, answer, ending)

    def _send(self, step: StepState, ending: Command[Any]) -> None:
        self._endings.append((step, ending))
        self._wanted.set()

    # Starting a step.

    def _start(self, claimed: Claimed) -> None:
        handler = self.handler
        kind = AsyncStep if handler.is_async else Step
        step = kind(self._backend, self._by, claimed, handler.lease)
        self._runner.started += 1
        if claimed.task.depth > self._runner.max_depth:
            self._send(step, step._failure(_too_deep(claimed, self._runner.max_depth), retry=False))
            return
        slot = self.slots[step] = Slot()
        if handler.timeout is not None:
            slot.timer = self._backend.call_later(handler.timeout, partial(self._time_out, step))
            if self._backend.skip_wait is None:  # under a test's clock, only that counts
                step._due = time.monotonic() + handler.timeout
        if isinstance(step, AsyncStep):
            slot.task = self._loop.create_task(self._run_async(step))
            step._lease.on_lost = partial(call_on_loop, self._loop, self._cancel_if_lost, step)
        else:
            self._runner.threads.submit(partial(contextvars.copy_context().run, self._run, step))

    async def _run_async(self, step: AsyncStep) -> None:
        _note_precedence(step)
        try:
            if step._claimed.has_dependencies:
                await step._load_dependencies()
            ending = _completion(step, None if step.cancelled else await self._function(step))
        except BaseException as error:
            ending = _giving_up(step, error)
        self._returned(step, ending)

    def _run(self, step: Step) -> Callable[[], None]:
        _note_precedence(step)
        try:
            step._load_dependencies()
            ending = _completion(step, self._function(step))
        except BaseException as error:
            ending = _giving_up(step, error)
        return partial(self._returned, step, ending)

    # Ending one.

    def _returned(self, step: StepState, ending: Command[Any] | None) -> None:
        slot = self.slots.pop(step)
        step._lease.on_lost = None
        if slot.timer is not None:
            slot.timer.cancel()
        if step._ended is None and ending is not None:
            self._endings.append((step, ending))
        elif step._ended not in ("timed out", "stopped"):  # those are counted where they happen
            self._record(step, step._ended or "lost", step._refusal)
        self._wanted.set()

    def _time_out(self, step: StepState) -> None:
        if step._ended is None:
            step._end("timed out")
            message = f"TimeoutError: the step ran for more than {self.handler.timeout:g} s."
            self._send(step, step._failure(message, retry=True))
        self._cancel(step)

    def _cancel_if_lost(self, step: StepState) -> None:
        if step.cancelled:
            self._cancel(step)

    def _cancel(self, step: StepState) -> None:
        slot = self.slots.get(step)
        if slot is not None and slot.task is not None:
            # Through the loop, so that a task which has yet to start reaches its `try` first.
            self._loop.call_soon(slot.task.cancel)


def _completion(step: StepState, result: Any) -> Command[Any] | None:
    if type(result) is CoroutineType:
        result.close()
        raise Invalid("The handler returned a coroutine. Make it an `async def` that awaits that.")
    return None if step._ended or step.cancelled else step._completion(result)


def _giving_up(step: StepState, error: BaseException) -> Command[Any] | None:
    if step._ended or step.cancelled:
        if step._ended in ("completed", "handed_off") and isinstance(error, Exception):
            logger.error("A handler raised after its step had committed.", exc_info=error)
        return None
    error = cause_in(error)
    if isinstance(error, Exception):
        return step._giving_up(error)
    # The handler exited or cancelled itself. A release would run it again without end.
    return step._failure(error, retry=True)


def _note_precedence(step: StepState) -> None:
    """So that a handler which locks through another handle does not wait for its own turn."""
    if step._claimed.has_precedence:
        holding.note(step._lease)


def _too_deep(claimed: Claimed, max_depth: int) -> str:
    cycle = ", then ".join(claimed.trail)
    return (
        f"The task is {claimed.task.depth} steps deep, past max_depth={max_depth}. "
        f"It looks like a cycle: {cycle}."
    )
