"""The one write path: load, decide, apply if nothing has changed, answer."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from swarmboard.engine.reader import Reader
from swarmboard.engine.source import Source
from swarmboard.model.batch import NEVER, Applied, Head
from swarmboard.model.errors import Conflict, Error, OutcomeUnknown, Unavailable
from swarmboard.model.rows import NEXT, Space
from swarmboard.rules import holds
from swarmboard.rules.command import SYSTEM, Command, Landed, Then
from swarmboard.rules.draft import Draft
from swarmboard.rules.expiry import Sweep, Tick
from swarmboard.rules.transactions import Verify
from swarmboard.store.base import Store

_BATCH_BYTES = 16 * 2**20
_LONGEST_PAUSE = 0.02
_jitter = random.SystemRandom()


class Committer:
    """For one thread at a time."""

    def __init__(
        self, store: Store, board: int, timeout: float, on_head: Callable[[Head], None]
    ) -> None:
        self._store, self._board, self._timeout, self._on_head = store, board, timeout, on_head
        self._source = Source(Reader(store, board))

    def commit(self, commands: Sequence[Command[Any]], horizon: int = NEVER) -> list[Any]:
        """Commit as one batch. Each command gets a result, an exception or what to run next."""
        deadline = time.monotonic() + self._timeout
        suspects: list[tuple[str, str]] | None = None
        losses = 0
        while True:
            attempt = partial(self._attempt, commands, suspects, horizon)
            try:
                draft, decided, applied = self._store.exclusively(attempt) if losses else attempt()
            except OutcomeUnknown as error:
                return [_left_in_doubt(command, error) for command in commands]
            self._source.learn(draft, applied)
            if applied.state == "done":
                self._on_head(applied.head)
                return _answer(commands, decided, applied)
            if applied.state == "overdue":
                # What expires after this did so during the call, and can wait for the next.
                horizon = min(horizon, applied.head.time)
                self._sweep()
                deadline = time.monotonic() + self._timeout
                continue
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Other writers kept changing the same rows for {self._timeout:g} s. "
                    "Nothing was written."
                )
            suspects = list(draft.guarded)
            losses += 1
            if losses > 2:
                time.sleep(_jitter.uniform(0, min(_LONGEST_PAUSE, 0.0005 * losses)))

    def _attempt(
        self, commands: Sequence[Command[Any]], suspects: list[tuple[str, str]] | None, horizon: int
    ) -> tuple[Draft, list[Any], Applied]:
        draft = Draft(self._source, hopeful=suspects is None)
        draft.preload(suspects or ())
        decisions = _decide(draft, commands)
        return draft, decisions, self._store.apply(self._board, draft.seal(horizon))

    def _sweep(self) -> None:
        more: Any = True
        while more:
            (more,) = self.commit([Sweep(SYSTEM)], horizon=0)
            if isinstance(more, Exception):
                raise more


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
            draft.rollback()
            decisions.append(error.with_traceback(None) if isinstance(error, Error) else error)
        if draft.size > _BATCH_BYTES:
            break
    return decisions


def _answer(commands: Sequence[Command[Any]], decisions: list[Any], applied: Applied) -> list[Any]:
    landed = Landed(applied.base, applied.time, applied.taken)
    answers = [
        _settled(decided, landed)
        if isinstance(decided, Exception)
        else command.answer(decided, landed)
        for command, decided in zip(commands, decisions, strict=False)
    ]
    return answers + [Then(command) for command in commands[len(decisions) :]]


def _settled(error: Exception, landed: Landed) -> Exception:
    """A conflict with an earlier commit of the same batch learns that commit's revision."""
    if not isinstance(error, Conflict) or (error.found or 0) < NEXT:
        return error
    found = landed.revision(error.found or 0)
    return Conflict.of_version(
        error.key or "", error.expected or 0, found, error.agent, error.paths
    )
