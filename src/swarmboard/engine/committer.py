"""The one write path: load, decide, apply if nothing has changed, answer."""

import random
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from swarmboard.engine.reader import Reader
from swarmboard.engine.source import Source
from swarmboard.model.batch import NEVER, Applied, Batch, Head
from swarmboard.model.errors import Conflict, Error, OutcomeUnknown, Unavailable
from swarmboard.model.rows import NEXT, Space
from swarmboard.rules import holds
from swarmboard.rules.command import SYSTEM, Command, Landed, Then
from swarmboard.rules.draft import Draft
from swarmboard.rules.expiry import Sweep, Tick
from swarmboard.rules.plain_puts import plain_puts
from swarmboard.rules.transactions import Verify
from swarmboard.store.base import Busy, Store

_BATCH_BYTES = 16 * 2**20
_LONGEST_PAUSE = 0.02
# An event loop commits a batch itself only within these limits, and only while the store takes
# less than a fixed time plus a time for each command.
_QUICK_BYTES = 2**17
_QUICK_LOADS = 256
_QUICK_SECONDS, _QUICK_SECONDS_EACH = 0.001, 0.00005
# A checkpoint makes one commit slow, so it takes this many in a row to mark a slow disk.
_SLOW_IN_A_ROW = 2
_limit_of = attrgetter("limit")
_space_and_key = itemgetter(0, 1)
_jitter = random.SystemRandom()


class Committer:
    """For one thread at a time."""

    def __init__(
        self, store: Store, board: int, timeout: float, on_head: Callable[[Head], None]
    ) -> None:
        self._store, self._board, self._timeout, self._on_head = store, board, timeout, on_head
        self._source = Source(Reader(store, board))
        self._slow_commits = _SLOW_IN_A_ROW

    def commit(self, commands: Sequence[Command[Any]], horizon: int = NEVER) -> list[Any]:
        """Commit as one batch. Each command gets a result, an exception or what to run next."""
        deadline = None
        suspects: list[tuple[str, str]] | None = None
        losses = 0
        while True:
            try:
                guarded, decided, applied = (
                    self._store.exclusively(partial(self._attempt, commands, suspects, horizon))
                    if losses
                    else self._attempt(commands, suspects, horizon)
                )
            except OutcomeUnknown as error:
                return [_left_in_doubt(command, error) for command in commands]
            if applied.state == "done":
                return self._answer(commands, decided, applied)
            if applied.state == "overdue":
                # What expires after this did so during the call, and can wait for the next.
                horizon = min(horizon, applied.head.time)
                self._sweep()
                deadline = None
                continue
            deadline = deadline or time.monotonic() + self._timeout
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Other writers kept changing the same rows for {self._timeout:g} s. "
                    "Nothing was written."
                )
            suspects = list(guarded)
            losses += 1
            if losses > 2:
                time.sleep(_jitter.uniform(0, min(_LONGEST_PAUSE, 0.0005 * losses)))

    def is_slow(self) -> bool:
        """Whether the last commits waited long, or nothing is known of the disk yet."""
        return self._slow_commits >= _SLOW_IN_A_ROW

    def commit_quickly(self, commands: Sequence[Command[Any]]) -> list[Any] | None:
        """For an event loop: commit at the first try, with no wait but for a fast disk, or not."""
        if self.is_slow():
            return None
        try:
            _, decisions, applied = self._attempt(commands, None, NEVER, at_once=True)
        except OutcomeUnknown as error:
            return [_left_in_doubt(command, error) for command in commands]
        except Busy:
            return None
        return self._answer(commands, decisions, applied) if applied.state == "done" else None

    def _attempt(
        self,
        commands: Sequence[Command[Any]],
        suspects: list[tuple[str, str]] | None,
        horizon: int,
        at_once: bool = False,
    ) -> tuple[Iterable[tuple[str, str]], list[Any], Applied]:
        """Gives the rows that the batch rested on, each command's decision, and how it ended."""
        guarded: Iterable[tuple[str, str]]
        plain = suspects is None and plain_puts(commands, self._source, horizon, _QUICK_BYTES)
        if plain:
            batch, decisions = plain
            draft, guarded = None, map(_space_and_key, batch.replaced)
        else:
            self._source.allowance = _QUICK_LOADS if at_once else NEVER
            draft = Draft(self._source, suspects is None)
            if suspects:
                draft.preload(suspects)
            decisions = _decide(draft, commands)
            batch, guarded = draft.seal(horizon), draft.guarded
            if at_once and (
                draft.size > _QUICK_BYTES
                or (batch.takes and sum(map(_limit_of, batch.takes)) > _QUICK_LOADS)
            ):
                raise Busy
        started = time.monotonic()
        applied = self._store.apply(self._board, batch, at_once)
        if time.monotonic() - started > _QUICK_SECONDS + _QUICK_SECONDS_EACH * batch.revisions:
            self._slow_commits += 1
        elif self._slow_commits and _waited_for_disk(batch, applied):
            self._slow_commits = 0
        self._source.learn(draft, applied)
        return guarded, decisions, applied

    def _answer(
        self, commands: Sequence[Command[Any]], decisions: list[Any], applied: Applied
    ) -> list[Any]:
        self._on_head(applied.head)
        landed = Landed(applied.base, applied.time, applied.taken)
        for place, decided in enumerate(decisions):
            decisions[place] = (
                _with_revision(decided, landed)
                if isinstance(decided, Exception)
                else commands[place].answer(decided, landed)
            )
        if len(decisions) < len(commands):
            decisions += map(Then, commands[len(decisions) :])
        return decisions

    def _sweep(self) -> None:
        more: Any = True
        while more:
            (more,) = self.commit([Sweep(SYSTEM)], horizon=0)
            if isinstance(more, Exception):
                raise more


def _waited_for_disk(batch: Batch, applied: Applied) -> bool:
    return applied.state == "done" and bool(batch.topics or any(applied.taken))


def _left_in_doubt(command: Command[Any], error: OutcomeUnknown) -> Error:
    """Reads and watches send these three, and have nothing of their own that could have landed."""
    if isinstance(command, Sweep | Tick | Verify):
        return Unavailable("The database failed during the call. Nothing was written.")
    return OutcomeUnknown(str(error))


def _decide(draft: Draft, commands: Sequence[Command[Any]]) -> list[Any]:
    """Decide in order until the batch is full. A refusal spoils no neighbour."""
    wanted: list[tuple[str, str]] = []
    for command in commands:
        wanted += command.wants()
        if command.by.task is not None:
            wanted.append((Space.TASK, command.by.task))
    if len(wanted) > 1:
        draft.preload(wanted)
    decisions = []
    for command in commands:
        by = command.by
        draft.begin(by)
        try:
            if by.claim is not None or by.locks:
                holds.check_leases(draft)
            decisions.append(command.decide(draft))
        except Unavailable:
            raise  # a load failed, and would for the others too
        except Exception as error:
            if len(commands) == 1 and not isinstance(error, Error):
                raise  # perhaps a signal handler's, which deciding again would lose
            draft.rollback()
            decisions.append(error.with_traceback(None) if isinstance(error, Error) else error)
        if draft.size > _BATCH_BYTES:
            break
    return decisions


def _with_revision(error: Exception, landed: Landed) -> Exception:
    """A conflict with an earlier commit of the same batch learns that commit's revision."""
    if not isinstance(error, Conflict) or (error.found or 0) < NEXT:
        return error
    found = landed.revision(error.found or 0)
    if error.task_error:
        error.found = found
        return error
    return Conflict.of_version(
        error.key or "", error.expected or 0, found, error.agent, error.paths
    )
