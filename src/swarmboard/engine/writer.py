"""Group commit: the callers who are waiting in one process share a database transaction."""

import copy
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from msgspec import Struct

from swarmboard.engine.bell import Bell
from swarmboard.engine.lazy import asyncio
from swarmboard.engine.own_writes import note_sent
from swarmboard.model.errors import Conflict, Error, OutcomeUnknown
from swarmboard.rules.command import Command, Then
from swarmboard.store.reentry import Mark, reentered

#: Jobs join a batch until it has this many commands. Then their callers can work during the next.
BATCH_COMMANDS = 128
_IDLE_SECONDS = 5
_TURNS_ALONE = 7
_GATHERING_TURNS = 4
# Long enough for the thread to wake up and take the GIL.
_HANDOVER_SECONDS = 0.00001
_INTERRUPTED = "The commit was interrupted, and may or may not have landed."


class Committing(Protocol):
    def commit(self, commands: Sequence[Command[Any]]) -> list[Any]:
        """Each command's result, exception or what to run next."""


#: Commits commands and gives their answers, or declines with None.
Commit = Callable[[Sequence[Command[Any]]], list[Any] | None]


class Job(Struct, eq=False):
    """One caller's commands."""

    commands: Sequence[Command[Any]]
    #: What is still to run: the commands at first, and later what their answers ask for.
    todo: Sequence[Command[Any]]
    results: Any = None
    future: "asyncio.Future[None] | None" = None
    done: Bell | None = None
    abandoned: bool = False

    def record(self, answers: list[Any]) -> None:
        if self.results:
            later = iter(answers)
            answers = [next(later) if type(each) is Then else each for each in self.results]
        self.results = answers
        self.todo = [each.command for each in answers if type(each) is Then]


class Writer:
    def __init__(self, committer: Committing, mark: Mark, on_loop: Commit | None = None) -> None:
        """With `on_loop`, an event loop tries that before it hands a batch to the thread."""
        self._committer, self._mark, self._on_loop = committer, mark, on_loop
        #: The loop on which a caller waits for the other ready ones to join, and then dispatches.
        self._gathering: asyncio.AbstractEventLoop | None = None
        #: The task whose last write nobody joined, and how many it may make before it asks again.
        self._loner: Callable[[], object] = lambda: None
        self._turns_alone = self._last_gathered = 0
        self._committing = threading.Lock()
        self._in_flight = 0
        self._queue: deque[Job] = deque()
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def load(self) -> int:
        """The callers who wait. Those in a commit count twice, as a new one cannot join them."""
        return len(self._queue) + 2 * self._in_flight

    def hand_over(self) -> None:
        """From a loop: have an idle thread start on the queue, before the loop's turn ends."""
        if self._queue and not self._committing.locked():
            self._nudge()
            time.sleep(_HANDOVER_SECONDS)

    def run(self, command: Command[Any]) -> Any:
        """A lone caller commits on its own thread, as a hop to another costs more than the rules.

        It never commits for others, so Ctrl-C leaves only its own outcome in doubt.
        """
        if self._mark.is_held():
            raise reentered()
        note_sent(command)
        try:
            while not (self._queue or self._committing.locked()):
                with self._mark.held, self._committing:
                    (result,) = self._committer.commit((command,))
                if type(result) is not Then:
                    break
                command = result.command
            else:
                (result,) = self._wait_for([command])
            if not isinstance(result, Exception):
                return result
        except Conflict as of_a_signal_handler:  # refusals of this command are returned
            of_a_signal_handler.paths = ()  # it may have landed, so nobody may send it again
            raise
        try:
            raise result
        finally:
            del result  # or a cycle through its traceback would keep the caller's leases alive

    def run_alone(self, command: Command[Any]) -> list[Any] | None:
        """Commit on the spot for a task that has had the writer to itself, or else decline.

        Every few commits it has to use `run_async`, which lets other tasks run and join it.
        """
        if (
            not (self._turns_alone and self._on_loop)
            or self._loner() is not asyncio.current_task()
            or self._queue
            or self._committing.locked()
        ):
            return None
        self._turns_alone -= 1
        with self._mark.held, self._committing:
            answers = self._on_loop((command,))
        if answers is None:
            self._turns_alone = 0
        return answers

    async def run_async(
        self, commands: Sequence[Command[Any]], *, at_once: bool = False, may_block: bool = False
    ) -> list[Any]:
        """`at_once` waits for no other caller to join. With `may_block` too, the loop commits."""
        job = Job(commands, commands)
        loop = asyncio.get_running_loop()
        try:
            self._queue.append(job)
            if at_once:
                self._dispatch(loop, self._committer.commit if may_block else self._on_loop)
            elif self._gathering is not loop:
                await self._gather(loop)
            job.future = loop.create_future()
            if job.todo:  # one that finishes from here on finds the future
                await job.future
        except BaseException:
            self._abandon(job)
            raise
        return job.results or []

    def drain(self) -> None:
        """Wait for what has been submitted, such as the release of an abandoned claim."""
        while self._thread is not None or self._queue:
            self._wait_for([])
            if not self._queue:
                return

    async def _gather(self, loop: "asyncio.AbstractEventLoop") -> None:
        """Let the loop's other ready callers join the queue, and then dispatch it."""
        try:
            self._gathering = loop
            # A loop that commits keeps callers from coming, who would need a flush of their own.
            for _ in range(_GATHERING_TURNS if self._on_loop else 1):
                await asyncio.sleep(0)
                if len(self._queue) >= self._last_gathered:
                    break
        finally:
            self._gathering = None
        self._turns_alone, self._last_gathered = 0, len(self._queue)
        if len(self._queue) == 1 and (task := asyncio.current_task(loop)):
            self._loner, self._turns_alone = weakref.ref(task), _TURNS_ALONE
        self._dispatch(loop, self._on_loop)

    def _wait_for(self, commands: list[Command[Any]]) -> Any:
        done = Bell()
        job = Job(commands, commands, done=done)
        try:
            self._submit(job)
            done.wait()
        except BaseException:
            self._abandon(job)
            raise
        return job.results

    def _submit(self, job: Job) -> None:
        self._queue.append(job)
        self._nudge()

    def _dispatch(self, loop: "asyncio.AbstractEventLoop", commit: Commit | None) -> None:
        try:
            is_small = 0 < len(self._queue) <= BATCH_COMMANDS
            if commit and is_small and not self._committing.locked():
                self._commit_next(commit, loop)
        finally:
            if self._queue:
                self._nudge()

    def _nudge(self) -> None:
        if self._nudges.empty():
            self._nudges.put(None)
        if self._thread is None:
            with self._mark.held, self._starting:
                if self._thread is None:
                    thread = threading.Thread(target=self._serve, name="swarmboard", daemon=True)
                    thread.start()
                    self._thread = thread

    def _abandon(self, job: Job) -> None:
        # Passing through the queue again puts the clean-up after any batch that holds the job.
        job.abandoned = True
        self._submit(job)

    def _serve(self) -> None:
        while True:
            try:
                self._nudges.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._starting:
                    # Cleared before the last look, so that a job is seen by one side or the other.
                    thread, self._thread = self._thread, None
                    if not self._queue:
                        return
                    self._thread = thread
            while self._queue:
                self._commit_next(self._committer.commit)

    def _commit_next(self, commit: Commit, here: "asyncio.AbstractEventLoop | None" = None) -> None:
        """On a loop, a signal's handler may raise anywhere in this, and no job may be forgotten."""
        jobs: list[Job] = []
        finished: list[Job] = []
        try:
            # Jobs change only under the lock, as a loop and the thread both take batches.
            with self._mark.held, self._committing:
                try:
                    finished = self._commit_batch(commit, jobs, Error if here else Exception)
                except BaseException:
                    finished = [job for job in jobs if job not in self._queue]
                    for job in finished:
                        if job.todo:
                            job.record([OutcomeUnknown(_INTERRUPTED) for _ in job.todo])
                    raise
                finally:
                    self._in_flight = 0
            _wake(finished, here)
        except BaseException:
            _wake(finished, here)
            raise

    def _commit_batch(
        self, commit: Commit, jobs: list[Job], passed_on: type[Exception]
    ) -> list[Job]:
        """Move jobs from the queue to `jobs`, commit them, and return those that are finished."""
        commands: list[Command[Any]] = []
        # Jobs that arrive meanwhile wait, so that none is in one batch with its own clean-up.
        left = len(self._queue)
        while left and len(commands) < BATCH_COMMANDS:
            left -= 1
            job = self._queue[0]
            if job.abandoned:
                job = _clean_up(job)
            jobs.append(job)
            del self._queue[0]
            commands += job.todo
        self._in_flight = len(jobs)
        try:
            answers = commit(commands) if commands else []
        except passed_on as error:
            # Callers on different threads must not share a traceback.
            answers = [copy.copy(error) if isinstance(error, Error) else error for _ in commands]
        if answers is None:
            self._queue.extendleft(reversed(jobs))
            return []
        return self._hand_out(jobs, answers)

    def _hand_out(self, jobs: list[Job], answers: list[Any]) -> list[Job]:
        """Returns the jobs that are finished. The others queue again."""
        finished: list[Job] = []
        start, are_final = 0, Then not in map(type, answers)
        for job in jobs:
            end = start + len(job.todo)
            if are_final and job.results is None:
                job.results, job.todo = answers[start:end], ()
            else:
                job.record(answers[start:end])
            start = end
            (self._queue if job.todo else finished).append(job)
        return finished


def _clean_up(job: Job) -> Job:
    """A job that gives back what an abandoned one has won. The rest of that one never runs."""
    undoing: list[Command[Any]] = []
    for command, result in zip(job.commands, job.results or (), strict=False):
        if not isinstance(result, Exception | Then):
            undoing += command.undo(result)
    for command in job.todo:
        undoing += command.undo_unsent()
    job.commands = job.todo = ()
    return Job(undoing, undoing)


def _wake(jobs: list[Job], here: "asyncio.AbstractEventLoop | None") -> None:
    elsewhere: dict[Any, list[asyncio.Future[None]]] = {}
    for job in jobs:
        future = job.future
        if future is None:
            if job.done is not None:
                job.done.ring()
        elif (loop := future.get_loop()) is not here:
            elsewhere.setdefault(loop, []).append(future)
        elif not future.done():
            future.set_result(None)
    for loop in elsewhere:
        call_on_loop(loop, _resolve, elsewhere[loop])


def _resolve(futures: list["asyncio.Future[None]"]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def wake_future(future: "asyncio.Future[None]") -> None:
    call_on_loop(future.get_loop(), _resolve, [future])


def call_on_loop(
    loop: "asyncio.AbstractEventLoop", callback: Callable[..., Any], *args: Any
) -> None:
    with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
        loop.call_soon_threadsafe(callback, *args)
