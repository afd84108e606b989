"""Group commit: the callers who are waiting in one process share a database transaction."""

import copy
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from swarmboard.engine.bell import Bell
from swarmboard.engine.lazy import asyncio
from swarmboard.model.errors import Error, OutcomeUnknown
from swarmboard.rules.command import Command, Then

#: Jobs join a batch until it has this many commands. Then their callers can work during the next.
BATCH_COMMANDS = 128
_IDLE_SECONDS = 5
_INTERRUPTED = "The commit was interrupted, and may or may not have landed."


class Committing(Protocol):
    def commit(self, commands: Sequence[Command[Any]]) -> list[Any]:
        """Each command's result, exception or what to run next."""


#: Commits commands and gives their answers, or declines with None.
Commit = Callable[[Sequence[Command[Any]]], list[Any] | None]


class Job:
    """One caller's commands. A place in `results` holds what to run next, until it is answered."""

    __slots__ = ("abandoned", "commands", "done", "future", "open", "results")

    def __init__(self, commands: Sequence[Command[Any]]) -> None:
        self.commands = commands
        self.results: list[Any] = list(commands)
        self.open: Sequence[int] = range(len(commands))
        self.future: asyncio.Future[None] | None = None
        self.done: Bell | None = None
        self.abandoned = False


class Writer:
    def __init__(self, committer: Committing, on_loop: Commit | None = None) -> None:
        """With `on_loop`, an event loop tries that before it hands a batch to the thread."""
        self._committer, self._on_loop = committer, on_loop
        #: The loop that will dispatch the queue when its ready callers have all joined.
        self._gathering: asyncio.AbstractEventLoop | None = None
        self._committing = threading.Lock()
        self._queue: deque[Job] = deque()
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None

    def run(self, command: Command[Any]) -> Any:
        """A lone caller commits on its own thread, as a hop to another costs more than the rules.

        It never commits for others, so Ctrl-C leaves only its own outcome in doubt.
        """
        result: Any = Then(command)
        while isinstance(result, Then) and not (self._queue or self._committing.locked()):
            with self._committing:
                (result,) = self._committer.commit([result.command])
        if not isinstance(result, Then):
            return result
        return self._wait_for(Job([result.command]))[0]

    async def run_async(
        self, commands: Sequence[Command[Any]], *, at_once: bool = False, may_block: bool = False
    ) -> list[Any]:
        """`at_once` waits for no other caller to join. With `may_block` too, the loop commits."""
        job = Job(commands)
        loop = asyncio.get_running_loop()
        job.future = loop.create_future()
        try:
            self._queue.append(job)
            if at_once:
                self._dispatch(loop, self._committer.commit if may_block else self._on_loop)
            elif self._gathering is not loop:
                loop.call_soon(self._dispatch, loop, self._on_loop)
                self._gathering = loop
            await job.future
        except BaseException:
            self._abandon(job)
            raise
        return job.results

    def drain(self) -> None:
        """Wait for what has been submitted, such as the release of an abandoned claim."""
        while self._thread is not None or self._queue:
            self._wait_for(Job([]))
            if not self._queue:
                return

    def _wait_for(self, job: Job) -> list[Any]:
        job.done = Bell()
        try:
            self._submit(job)
            job.done.wait()
        except BaseException:
            self._abandon(job)
            raise
        return job.results

    def _submit(self, job: Job) -> None:
        self._queue.append(job)
        self._nudge()

    def _dispatch(self, loop: "asyncio.AbstractEventLoop", commit: Commit | None) -> None:
        self._gathering = None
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
            with self._starting:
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
        # Jobs change only under the lock, as a loop and the thread both take batches.
        with self._committing:
            jobs, commands = self._next_batch()
            try:
                answers = commit(commands) if commands else []
            except Exception as error:
                # Callers on different threads must not share a traceback.
                answers = [
                    copy.copy(error) if isinstance(error, Error) else error for _ in commands
                ]
            except BaseException:
                # Ctrl-C has struck a loop's commit, and some callers may be on other threads.
                _wake(self._hand_out(jobs, map(OutcomeUnknown, repeat(_INTERRUPTED))), here)
                raise
            if answers is None:
                self._queue.extendleft(reversed(jobs))
                return
            finished = self._hand_out(jobs, iter(answers))
        _wake(finished, here)

    def _next_batch(self) -> tuple[list[Job], list[Command[Any]]]:
        jobs: dict[Job, None] = {}
        commands: list[Command[Any]] = []
        # Jobs that arrive meanwhile wait, so that none is in one batch twice.
        for _ in range(len(self._queue)):
            job = self._queue.popleft()
            if job.abandoned:
                if job in jobs:
                    self._queue.append(job)
                    continue
                job = _clean_up(job)
            jobs[job] = None
            commands += map(job.results.__getitem__, job.open)
            if len(commands) >= BATCH_COMMANDS:
                break
        return list(jobs), commands

    def _hand_out(self, jobs: list[Job], answers: Iterator[Any]) -> list[Job]:
        """Returns the jobs that are finished. The others queue again."""
        finished = []
        for job in jobs:
            still_open = []
            for place in job.open:
                job.results[place] = answer = next(answers)
                if type(answer) is Then:
                    job.results[place] = answer.command
                    still_open.append(place)
            job.open = still_open
            if still_open:
                self._queue.append(job)
            else:
                finished.append(job)
        return finished


def _clean_up(job: Job) -> Job:
    """A job that gives back what an abandoned one has won. The rest of that one never runs."""
    undoing: list[Command[Any]] = []
    for place, (command, result) in enumerate(zip(job.commands, job.results, strict=True)):
        if place in job.open:
            undoing += result.undo_unsent()
        elif not isinstance(result, Exception):
            undoing += command.undo(result)
    job.commands, job.results, job.open = (), [], ()
    return Job(undoing)


def _wake(jobs: list[Job], here: "asyncio.AbstractEventLoop | None") -> None:
    by_loop: dict[Any, list[asyncio.Future[None]]] = defaultdict(list)
    for job in jobs:
        if job.future is not None:
            by_loop[job.future.get_loop()].append(job.future)
        elif job.done is not None:
            job.done.ring()
    _resolve(by_loop.pop(here, []))
    for loop, futures in by_loop.items():
        call_on_loop(loop, _resolve, futures)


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
