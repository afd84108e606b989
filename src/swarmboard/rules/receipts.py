"""Receipts, which let a write be sent again after a lost reply and still happen once.

A receipt is written in the write's own commit, so it survives a crash and every server finds it.
It holds no value of an entry or a task, so a purge has nothing to erase here.
"""

import os
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from swarmboard.model.errors import Conflict, Error, Invalid, Unavailable
from swarmboard.model.rows import KEEP, NEXT, Record, Space, after
from swarmboard.model.values import dumps
from swarmboard.rules import holds
from swarmboard.rules.claims import Claim, ClaimById, _ClaimGated
from swarmboard.rules.command import Command, Landed, Then
from swarmboard.rules.draft import Draft
from swarmboard.rules.posting import Cancel, Post, Retry
from swarmboard.rules.state import Patch, Put, Spend
from swarmboard.rules.tokens import Checked


class Idempotency(Struct, frozen=True, gc=False):
    """What names one request, however often it is sent."""

    key: str
    #: A digest of the request, as a key must not be used for another.
    request: str
    #: How often it has been sent before.
    attempt: int
    #: How long its receipt is kept.
    seconds: float


class Receipt(Struct, frozen=True, omit_defaults=True, gc=False):
    request: str
    #: If set, nothing has happened, and copies from before this attempt must not run.
    void_before: int = 0
    #: The place of the commit in its batch, to which the versions in `outcome` are relative.
    place: int = 0
    outcome: Any = None
    #: The command wrote, and refused as well.
    error: dict[str, Any] | None = None
    #: A claim may take several commits. Only the run named here may go on with them.
    run: str = ""
    #: From the record, once it is loaded.
    revision: int = 0
    time: int = 0

    @property
    def landed(self) -> Landed:
        return Landed(self.revision - self.place, self.time, [])


_decode = msgspec.json.Decoder(Receipt).decode


def _load(record: Record | None, request: Idempotency) -> Receipt | None:
    if record is None:
        return None
    receipt = _decode(record.value or "")
    if receipt.request != request.request:
        raise Invalid("This idempotency key was used for another request. Use a new key.")
    if request.attempt < receipt.void_before:
        raise Invalid("A later attempt of this request has been answered. Nothing was written.")
    if receipt.void_before:
        return None
    return replace(receipt, revision=receipt.revision or record.version, time=record.time)


class Receipted(Command[Any]):
    """Run a command and leave a receipt, or give the `Receipt` that an earlier copy left.

    Its own `by` carries no lease, as the earlier copy may have ended those of the command.
    """

    command: Command[Any]
    request: Idempotency
    #: Set in the follow-ups of a claim.
    run: str = ""

    def wants(self) -> Iterable[tuple[str, str]]:
        task = self.command.by.task
        wanted = self.command.wants()
        return wanted if task is None else (*wanted, (Space.TASK, task))

    def decide(self, draft: Draft) -> Any:
        request = self.request
        if draft.may_leave_receipt(request.key):
            return Then(self)  # a copy in this batch may be claiming, which only the store knows
        # A first copy hopes that there is no receipt, and leaves it to the guard.
        if request.attempt or self.run or not draft.within(Space.RECEIPT, request.key, 0, 0):
            receipt = _load(draft.get(Space.RECEIPT, request.key), request)
            if receipt is not None and not (self.run and self.run == receipt.run):
                return self._found(draft, receipt)
        draft.by = by = self.command.by
        try:
            if (by.claim is not None or by.locks) and type(self.command) is not Checked:
                holds.check_leases(draft)
            decided = self.command.decide(draft)
        except Error as refusal:
            if not request.attempt or isinstance(refusal, Unavailable):
                raise
            draft.rollback()
            decided = refusal
        return self._record(draft, decided)

    def answer(self, decided: Any, landed: Landed) -> Any:
        if type(decided) is Then:
            return decided
        if type(decided) is Receipt:
            revision, time = landed.revision(decided.revision), min(decided.time, landed.time)
            return replace(decided, revision=revision, time=time)
        run, decided = decided
        answer = self.command.answer(decided, landed)
        if run and type(answer) is Then:
            return Then(Receipted(self.by, answer.command, self.request, run))
        return answer

    def undo(self, result: Any) -> Iterable[Command[Any]]:
        return () if type(result) is Receipt else self.command.undo(result)

    def undo_unsent(self) -> Iterable[Command[Any]]:
        return self.command.undo_unsent()

    def _found(self, draft: Draft, receipt: Receipt) -> Receipt:
        if receipt.run and receipt.revision < NEXT:
            # What the earlier copy went on to claim now, nobody would hear of.
            draft.put_quietly(
                Space.RECEIPT, self.request.key, dumps(replace(receipt, run="")), KEEP
            )
        return receipt

    def _record(self, draft: Draft, decided: Any) -> Any:
        command = self.command.command if type(self.command) is Checked else self.command
        if isinstance(decided, Error):
            if draft.latest == draft.version:
                self._write(draft, error=_storable(decided))
            else:
                self._void_earlier_copies(draft)
            return decided
        if isinstance(command, Claim | _ClaimGated):
            return self._record_claims(draft, command, decided), decided
        if draft.latest == draft.version:
            self._write(draft, outcome=_without_values(command, decided))
        else:
            self._void_earlier_copies(draft)
        return "", decided

    def _record_claims(self, draft: Draft, command: Claim | _ClaimGated, decided: Any) -> str:
        """The receipt lists what rules have claimed. The store's take is known by its revision."""
        run = self.run or os.urandom(8).hex()
        claimed, take = ([], decided) if isinstance(command, Claim) else decided
        ids = [] if isinstance(command, Claim) else [won.task.id for won in command.won]
        ids += [task.id for task in claimed]
        if claimed:
            self._write(draft, outcome=ids, run=run)
        elif not ids:
            self._void_earlier_copies(draft)
        if take is not None:
            request = self.request
            receipt = dumps(Receipt(request.request, outcome=ids, run=run))
            draft.leave_receipt(take, request.key, receipt, after(request.seconds) - NEXT)
        return run

    def _write(self, draft: Draft, **fields: Any) -> None:
        request = self.request
        receipt = Receipt(request.request, place=draft.version - NEXT, **fields)
        draft.put(Space.RECEIPT, request.key, dumps(receipt), after(request.seconds))

    def _void_earlier_copies(self, draft: Draft) -> None:
        """The caller will hear that nothing happened, and an earlier copy may still be coming."""
        request = self.request
        if request.attempt:
            receipt = Receipt(request.request, void_before=request.attempt)
            draft.put_quietly(Space.RECEIPT, request.key, dumps(receipt), after(request.seconds))


def _without_values(command: Command[Any], decided: Any) -> Any:
    if isinstance(command, Put | Patch | Cancel | Retry):
        return None
    if isinstance(command, Spend):
        return decided[2]
    if isinstance(command, Post):
        return command.tasks.ids
    return [decided.id] if isinstance(command, ClaimById) and decided else decided


def _storable(error: Error) -> dict[str, Any]:
    """A version written in the same batch has no number yet, so it is left out."""
    if isinstance(error, Conflict) and (error.found or 0) >= NEXT:
        message = f"Conflict on {error.key!r}: {error.agent!r} wrote it first."
        return {**error.to_dict(), "message": message, "found": None}
    return error.to_dict()


class Begin(Command[Receipt | None]):
    """Note that work of several commits begins, unless an earlier copy has: give its receipt.

    That receipt's `outcome` is empty while the work is unfinished, and then holds the result.
    """

    request: Idempotency

    def decide(self, draft: Draft) -> Receipt | None:
        earlier = _load(draft.get(Space.RECEIPT, self.request.key), self.request)
        if earlier is None:
            End(self.by, self.request, []).decide(draft)
        return earlier


class End(Command[None]):
    """Record the outcome of such work, or with None that it was refused."""

    request: Idempotency
    outcome: list[Any] | None

    def decide(self, draft: Draft) -> None:
        request = self.request
        if self.outcome is None:
            receipt = Receipt(request.request, void_before=request.attempt)
        else:
            receipt = Receipt(request.request, outcome=self.outcome)
        if self.outcome is None and not request.attempt:
            draft.erase(Space.RECEIPT, request.key)
        else:
            draft.put_quietly(Space.RECEIPT, request.key, dumps(receipt), after(request.seconds))
