"""A step: one run of a task, which ends in one commit."""

from collections.abc import Awaitable, Callable, Iterable
from decimal import Decimal
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from msgspec.structs import replace

from swarmboard.client.aio.transaction import AsyncTransaction
from swarmboard.client.aio.waiting import async_acquire
from swarmboard.client.buffered import memoizing
from swarmboard.client.deadline import Deadline
from swarmboard.client.shapes import schema_of, shaped
from swarmboard.client.step_state import StepState, Suspended, cause_in, outcome_of
from swarmboard.client.tracing import traced
from swarmboard.client.twins import async_resolved
from swarmboard.engine.queries.tasks import Dependencies
from swarmboard.model.checks import Duration, check_name, check_text
from swarmboard.model.errors import Conflict, Error, Invalid, LeaseLost, Locked, OutcomeUnknown
from swarmboard.model.limits import VALUE_BYTES
from swarmboard.model.values import NULL, decode, digest, encode
from swarmboard.rules.command import Caller, Command
from swarmboard.rules.locks import Acquire
from swarmboard.rules.memos import Ask, Purpose, Recall, Remember
from swarmboard.rules.state import Spend, Spent
from swarmboard.rules.steps import Note, Release
from swarmboard.rules.transactions import Reads, Verify

if TYPE_CHECKING:
    from swarmboard.client.aio.board import AsyncBoard

T = TypeVar("T")


class AsyncStep(StepState, AsyncTransaction):
    """A claimed task, and a transaction that commits together with the task's end.

    In a `with` block, leaving completes the task and an exception fails it.
    """

    #: Its snapshot may move forward, until something that it has read changes.
    _can_move = True
    _questions = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._ended is not None:
            return
        try:
            if error is None:
                await self.complete()
        except BaseException as failure:  # a cancellation too, which may have dropped the commit
            error = failure
            raise
        finally:
            if error is not None and self._ended is None:
                await self._give_up(error)

    @property
    def board(self) -> "AsyncBoard":
        """The board, for calls that commit at once and outside the step, as part of its task."""
        from swarmboard.client.aio.board import AsyncBoard

        under_locks = self._has_locks and self._ended in (None, "lost", "timed out")
        return AsyncBoard(self._backend, self._by if under_locks else self._unfenced())

    async def complete(self, result: Any = None) -> None:
        """Commit the writes and complete the task."""
        await self._finish(self._completion(result))

    async def handoff(self, kind: str, context: Any = None) -> None:
        """Commit the writes and pass the task to another kind, with `context` merged in."""
        await self._finish(self._handing_off(kind, context))

    async def fail(self, error: BaseException | str, *, retry: bool = True) -> None:
        """Drop the writes and use up an attempt, or without `retry` all of them."""
        await self._finish(self._failure(error, retry=retry))

    async def release(self, *, delay: Duration = 0) -> None:
        """Drop the writes and give the task back, with no attempt used."""
        await self._finish(Release(self._by, delay, self.reason))  # type: ignore[arg-type]

    async def commit(self) -> int:
        raise Invalid("A step commits by `complete` or `handoff`.")

    async def rollback(self) -> None:
        """The same as `release`."""
        if self._ended is None:
            await self.release()

    async def note(self, value: Any) -> None:
        """Log a value at once. It stays if the step fails."""
        await self._call(Note(self._by, encode(value, "note")))

    async def lock(self, path: str | Iterable[str], *, wait: Duration | None = 30) -> None:
        """Lock paths until the step ends."""
        self._check_open()
        request = Acquire(self._by, path, for_step=True, nested=self._has_locks)  # type: ignore[arg-type]
        await async_acquire(self._backend, request, Deadline(wait, "wait"))
        self._has_locks = True
        await self._move_on()

    async def spend(
        self, key: str, amount: float | Decimal, *, limit: float | Decimal | None = None
    ) -> float:
        """Add to the number at `key` at once, or raise `OverBudget`. Returns the new total."""
        spend = Spend(traced(self._by), key, amount, limit)  # type: ignore[arg-type]
        try:
            spent: Spent = await self._call(spend)
        except LeaseLost:
            if spend.amount >= 0:
                raise
            # A refund is owed even by a step that has lost its task.
            spent = await self._backend.async_call(replace(spend, by=self._bare()))
        if self._ended is None:
            self._open_work().note_spend(spend.key, spent, self._snapshot or 0)
        return spent.total

    async def once(self, name: str, fn: Callable[[], Awaitable[Any] | Any]) -> Any:
        """Call `fn` and store its result. Reruns reuse it while the step's reads are unchanged."""
        work, basis = self._open_work(), self._basis()
        self._use_name("once", check_name(name, "name"))
        if self._claimed.has_memos and (
            memo := await self._call(Recall(self._by, "once", name, basis))
        ):
            if memo.reads is not None:
                work.adopt(memo.reads)
            return decode(memo.value)
        value = encode(await self._run("once", name, fn), f"result of once({name!r})")
        await self._call(Remember(self._by, "once", name, value, basis, self._reads()))
        return decode(value)

    async def effect(self, name: str, fn: Callable[[str], Awaitable[Any] | Any]) -> Any:
        """Call `fn(idempotency_key)`, if the step stands and no run of this task has done so."""
        self._use_name("effect", check_name(name, "name"))
        if memo := await self._call(Recall(self._by, "effect", name, reads=self._reads())):
            return decode(memo.value)
        task = self._claimed.task
        key = digest([self._backend.board_name, task.id, task.created.isoformat(), name])
        result = await self._run("effect", name, lambda: fn(key))
        value = NULL
        try:
            value = encode(result, f"result of effect({name!r})")
        finally:
            # It has happened, even if its result cannot be stored.
            done = Remember(self._bare(), "effect", name, value, claim=self._claimed.claim)
            await self._backend.async_call(done)
        return decode(value)

    @overload
    async def ask(
        self, question: str, *, details: Any = None, timeout: Duration | None = None
    ) -> bool: ...

    @overload
    async def ask(
        self,
        question: str,
        *,
        details: Any = None,
        schema: type[T],
        timeout: Duration | None = None,
    ) -> T: ...

    @overload
    async def ask(
        self, question: str, *, details: Any = None, schema: Any, timeout: Duration | None = None
    ) -> Any: ...

    async def ask(
        self,
        question: str,
        *,
        details: Any = None,
        schema: Any = bool,
        timeout: Duration | None = None,
    ) -> Any:
        """Return a person's answer. Until there is one, this ends the step and the task waits.

        Raises `TimeoutError` if nobody answered within `timeout`.
        """
        if memoizing.get() is self:
            raise Invalid(
                "A function given to `once` or `effect` cannot ask, as a rerun would skip it. "
                "Ask before or after."
            )
        request = Ask(
            self._by,
            self._questions,
            check_text(question, "question", VALUE_BYTES),
            schema_of(schema),
            self._reads(),
            encode(details, "details"),
            self._basis(),
            timeout,  # type: ignore[arg-type]
        )
        self._questions += 1
        memo = await self._call_to_end(request)
        if memo is None:
            self._end("asked")
            raise Suspended(question)
        if memo.reads is not None:
            self._open_work().adopt(memo.reads)
        self._answers += ((decode(memo.value), memo.timed_out),)
        if memo.timed_out is not None:
            raise TimeoutError(f"Nobody answered {question!r} in time.")
        return shaped(memo.value, schema)

    async def _load_dependencies(self) -> None:
        if self._claimed.has_dependencies:
            self._needed = await self._backend.async_call(Dependencies(self._claimed.task.id))

    def _unfenced(self) -> Caller:
        return Caller(self._by.agent, self._by.task, None, self._by.locks, self._by.trace)

    def _bare(self) -> Caller:
        """The caller without any lease, for what must be recorded whatever has been lost."""
        return Caller(self._by.agent, self._by.task, trace=self._by.trace)

    def _reads(self) -> Reads:
        return self._open_work().reads(self._snapshot or 0)

    async def _run(self, purpose: Purpose, name: str, fn: Callable[[], Any]) -> Any:
        previous = memoizing.set(self)
        try:
            return await async_resolved(fn())
        except BaseException:
            self._free_name(purpose, name)  # so that the handler can try again
            raise
        finally:
            memoizing.reset(previous)

    async def _call(self, command: Command[Any]) -> Any:
        self._check_open()
        try:
            return await self._backend.async_call(command)
        except LeaseLost:
            self._end("lost")
            raise

    async def _call_to_end(self, command: Command[Any]) -> Any:
        self._is_ending = True
        try:
            return await self._call(command)
        finally:
            self._is_ending = False

    async def _give_up(self, error: BaseException) -> None:
        try:
            await self._finish(self._giving_up(error))
        except LeaseLost:
            pass
        except (Conflict, Locked) as last:  # it was one too many, and the task has failed
            vars(cause_in(error)).update(task_error=last.task_error)
            error.add_note(str(last))

    async def _finish(self, ending: Command[Any]) -> None:
        ending.by = traced(ending.by)
        try:
            answer = await self._call_to_end(ending)
        except Error as refusal:
            outcome = (
                "unknown" if isinstance(refusal, OutcomeUnknown) else outcome_of(ending, refusal)
            )
            if outcome is not None:
                self._end(outcome, refusal)
            raise
        self._end(outcome_of(ending, answer) or "")

    async def _move_on(self) -> bool:
        work = self._open_work()
        while self._can_move:
            generation = work.generation
            try:
                check = Verify(Caller(self._by.agent), self._reads(), work.unversioned)
                revision = await self._backend.async_call(check)
            except Conflict:
                self._can_move = False
                break
            if generation == work.generation:
                self._snapshot = max(self._snapshot or 0, revision)
                work.move_on(revision)
                return True
        return False
