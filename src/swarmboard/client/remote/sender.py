"""Sends operations until they are answered. A write keeps its key, so it happens once."""

import math
import os
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Raw

from swarmboard.client.remote.encoding import declared_for, request_of, result_of, to_json
from swarmboard.client.remote.operations import BY_NAME
from swarmboard.client.remote.requests import LONGEST_KEPT, Call, Open, Opened, Reply
from swarmboard.client.remote.transport import Transport, Unanswered
from swarmboard.engine.engine import Procedure
from swarmboard.engine.history.boards import Drop
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.reader import Query
from swarmboard.model import errors
from swarmboard.model.errors import Denied, Error, NotFound, OutcomeUnknown, Rewound, Unavailable
from swarmboard.rules.command import Command, Operation, Then
from swarmboard.store.backoff import back_off

_BATCH_BYTES = 8 * 2**20
_BATCH_CALLS = 2000
# A wrong address should not take the whole timeout to show.
_OPENING_SECONDS = 3.0
_decode_replies = msgspec.json.Decoder(list[Reply]).decode


class Patience:
    """The attempts of one call. The first gets a third of the time, in case it hangs."""

    def __init__(self, seconds: float) -> None:
        self.timeout = max(seconds / 3, min(seconds, 1))
        self._end = time.monotonic() + seconds
        self._pause = 0.0

    def outlasts(self, error: Error) -> bool:
        """Whether to try again after this error. If so, it has paused."""
        left = self._end - time.monotonic()
        if left <= 0 or not _may_pass(error):
            return False
        self._pause = back_off(self._pause, left)
        self.timeout = max(self.timeout, left / 2)
        return True


def _may_pass(error: Error) -> bool:
    is_unanswered = isinstance(error, OutcomeUnknown) and not hasattr(error, "landed")
    return is_unanswered or errors.will_pass(error)


def _leaves_doubt(error: Error) -> bool:
    return isinstance(error, Unanswered | OutcomeUnknown)


def _final(error: Error, *, in_doubt: bool) -> Error:
    if in_doubt and not isinstance(error, OutcomeUnknown):
        return errors.in_doubt(error, "The write may or may not have landed.")
    return Error.from_dict(error.to_dict())  # each caller's own, and of a public class


class Reading(Command[Any]):
    """A small read in the shape of a write, so that a writer can send many together."""

    query: Query[Any]


class Sender:
    def __init__(self, transport: Transport, board_name: str | None, timeout: float) -> None:
        self.transport, self.timeout = transport, timeout
        self._board_name = board_name
        self.query = ""
        # A receipt outlasts the last attempt, and any copy that was held up on its way.
        self._kept = {"Idempotency-Seconds": str(min(math.ceil(2 * timeout) + 60, LONGEST_KEPT))}

    def open(self, *, create: bool) -> Opened:
        """From now on, requests are for this very board, and not for a later one of its name."""
        self.query = "" if self._board_name is None else urlencode({"board": self._board_name})
        try:
            opened: Opened = self.ask(Open(create), min(self.timeout, _OPENING_SECONDS))
        except Unavailable as error:
            # A server that took the request is only slow, and gets the rest of the time.
            if not getattr(error, "timed_out", False) or self.timeout <= _OPENING_SECONDS:
                raise
            opened = self.ask(Open(create), self.timeout - _OPENING_SECONDS)
        self.query += f"&board_id={opened.board_id}"
        return opened

    def ask(self, operation: Operation[Any], seconds: float | None = None) -> Any:
        """An operation that is harmless to repeat."""
        declared = declared_for(operation)
        path, body = f"{declared.name}?{self.query}", request_of(declared, operation)
        patience = Patience(self.timeout if seconds is None else seconds)
        while True:
            try:
                return result_of(declared, self.transport.post(path, body, patience.timeout))
            except Error as error:
                if not patience.outlasts(error):
                    raise _final(error, in_doubt=False) from None

    def perform(self, procedure: Procedure[Any]) -> Any:
        """It may take any time, so it is asked for again for as long as the server is alive."""
        declared = declared_for(procedure)
        path, body = f"{declared.name}?{self.query}", request_of(declared, procedure)
        key, attempt, patience = os.urandom(16).hex(), 0, Patience(self.timeout)
        while True:
            headers = {**self._kept, "Idempotency-Key": key, "Idempotency-Attempt": str(attempt)}
            try:
                return result_of(declared, self.transport.post(path, body, self.timeout, headers))
            except Error as error:
                failure = error
            attempt += _leaves_doubt(failure)
            if isinstance(failure, Unanswered) and failure.timed_out:
                try:
                    self.ask(Revision())
                    patience = Patience(self.timeout)
                except Error as error:
                    failure = error
            if attempt and isinstance(procedure, Drop) and isinstance(failure, NotFound):
                return None  # its receipt went with the board
            if not patience.outlasts(failure):
                hides_outcome = isinstance(failure, Unavailable | Rewound | Denied | NotFound)
                raise _final(failure, in_doubt=attempt > 0 and hides_outcome)

    def commit(self, commands: Sequence[Command[Any]]) -> list[Any]:
        """Each command's result or error. Those that do not fit in one request are for the next."""
        answers: list[Any] = [Then(command) for command in commands]
        calls = _calls(commands, answers)
        patience = Patience(self.timeout)
        while calls:
            failures = self._send(calls, answers, patience.timeout)
            for place, error in failures.items():
                calls[place].attempt += _leaves_doubt(error) and calls[place].key is not None
                answers[place] = _final(error, in_doubt=calls[place].attempt > 0)
            calls = {place: calls[place] for place, error in failures.items() if _may_pass(error)}
            if calls and not patience.outlasts(failures[next(iter(calls))]):
                break
        return answers

    def _send(self, calls: dict[int, Call], answers: list[Any], timeout: float) -> dict[int, Error]:
        """Fill in what the board has decided. Returns the errors that came before it could."""
        try:
            path, body = f"batch?{self.query}", to_json(list(calls.values()))
            replies = _decode_replies(self.transport.post(path, body, timeout, self._kept))
        except Error as error:
            return dict.fromkeys(calls, error)
        failures: dict[int, Error] = {}
        for (place, call), reply in zip(calls.items(), replies, strict=True):
            if reply.error is None:
                answers[place] = result_of(BY_NAME[call.op], reply.result)
                continue
            answers[place] = refusal = Error.from_dict(reply.error)
            if isinstance(refusal, Unavailable | OutcomeUnknown | Rewound):
                failures[place] = refusal
        return failures


def _calls(commands: Sequence[Command[Any]], answers: list[Any]) -> dict[int, Call]:
    calls: dict[int, Call] = {}
    batch, size = os.urandom(16).hex(), 0
    for place, command in enumerate(commands):
        try:
            operation = command.query if isinstance(command, Reading) else command
            declared = declared_for(operation)
            body = request_of(declared, operation)
        except Error as error:
            answers[place] = error
            continue
        size += len(body)
        if calls and (size > _BATCH_BYTES or len(calls) == _BATCH_CALLS):
            break
        key = f"{batch}.{place}" if operation is command else None
        calls[place] = Call(declared.name, Raw(body), key)
    return calls
