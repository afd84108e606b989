"""Writing entries."""

from collections.abc import Iterable
from decimal import Context, Decimal, Inexact
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

from msgspec import Raw, Struct

from swarmboard.model.checks import (
    check_integer,
    check_optional_integer,
    check_optional_seconds,
    check_reason,
    shown,
)
from swarmboard.model.errors import Conflict, Invalid, OverBudget
from swarmboard.model.paths import check_key
from swarmboard.model.results import Entry, as_datetime
from swarmboard.model.rows import KEEP, NEXT, Space, after
from swarmboard.model.values import NULL, decode, text_of
from swarmboard.rules import holds, patches, schemas, subscriptions, tickets
from swarmboard.rules.command import Command, Landed
from swarmboard.rules.draft import Draft

#: All that can refuse the write of an entry, or be fired by it. Most boards have none of these.
CONSULTED = frozenset((Space.LOCK, Space.SCHEMA, Space.TRIAL, Space.SUBSCRIPTION))


def check_version(draft: Draft, key: str, expected: int) -> None:
    if not draft.within(Space.ENTRY, key, expected or -2 * NEXT, expected):
        raise version_conflict(draft, key, expected)


def version_conflict(draft: Draft, key: str, expected: int) -> Conflict:
    row = draft.row(Space.ENTRY, key)
    found = row.version if row and row.value is not None else 0
    return Conflict.of_version(key, expected, found, row.agent if row else None)


def current_value(draft: Draft, key: str) -> str | None:
    entry = draft.get(Space.ENTRY, key)
    return entry.value if entry else None


def write_entry(draft: Draft, key: str, value: str | None, expires: int | None = None) -> None:
    """Put or delete an entry whose version has been checked, if locks and schemas allow."""
    if draft.lacks(CONSULTED):
        _store(draft, key, value, expires)
        return
    holds.check_unlocked(draft, key)
    if value is not None:
        schemas.check_fits(draft, key, value)
    record_change(draft, key, value, expires)


def record_change(draft: Draft, key: str, value: str | None, expires: int | None = None) -> None:
    fired = subscriptions.subscribers(draft, key)
    if fired and current_value(draft, key) == value:
        fired = []
    _store(draft, key, value, expires)
    for subscription in fired:
        subscriptions.fire(draft, subscription, key)


def _store(draft: Draft, key: str, value: str | None, expires: int | None) -> None:
    if expires == KEEP and draft.is_written(Space.ENTRY, key):
        earlier = draft.row(Space.ENTRY, key)
        expires = earlier.expires if earlier else None
    draft.put(Space.ENTRY, key, value, expires)
    draft.emit("delete" if value is None else "put", key, value)


class Edit(Struct, omit_defaults=True):
    """One buffered write of a transaction."""

    op: Literal["put", "merge", "patch", "delete"]
    key: str
    value: Raw = NULL
    ttl: float | None = None
    #: The version that was read elsewhere. Without it, the transaction's snapshot decides.
    version: int | None = None

    def __post_init__(self) -> None:
        self.key = check_key(self.key)
        self.ttl = check_optional_seconds(self.ttl, "ttl", positive=True)
        self.version = check_optional_integer(self.version, "version")


def edited(value: str | None, edits: Iterable[Edit]) -> str | None:
    """What a key's edits leave of its value. A run of patches decodes the value only once."""
    for (op, key), run in groupby(edits, attrgetter("op", "key")):
        given = [edit.value for edit in run]
        if op in ("merge", "patch"):
            value = (patches.merged if op == "merge" else patches.patched)(key, value, *given)
        else:
            value = text_of(given[-1]) if op == "put" else None
    return value


class _EntryCommand(Command[Entry]):
    key: str
    version: int

    def _check(self) -> None:
        self.key = check_key(self.key)
        self.version = check_integer(self.version, "version")

    def answer(self, decided: tuple[int, str], landed: Landed) -> Entry:
        version, value = decided
        revision, time = landed.revision(version), as_datetime(landed.time)
        return Entry(self.key, decode(value), revision, self.by.agent, time)


class Put(_EntryCommand):
    """Write an entry if it is at `version`, which is 0 for one that does not exist."""

    value: Raw
    reason: str | None = None
    ttl: float | None = None
    keep_ttl: bool = False
    turn: tickets.Turn | None = None

    def __post_init__(self) -> None:
        self._check()
        if self.reason is not None or self.ttl is not None:
            self.reason = check_reason(self.reason)
            self.ttl = check_optional_seconds(self.ttl, "ttl", positive=True)

    def decide(self, draft: Draft) -> tuple[int, str]:
        draft.reason = self.reason
        check_version(draft, self.key, self.version)
        if self.turn is not None:
            tickets.take_turn(draft, self.turn, [self.key])
        value = text_of(self.value)
        expires = after(self.ttl) if self.ttl else KEEP if self.keep_ttl else None
        write_entry(draft, self.key, value, expires)
        return draft.version, value


class Patch(_EntryCommand):
    """Change an entry at `version` by a JSON Patch, or with `merge` by a JSON Merge Patch."""

    patch: Raw
    merge: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        self._check()
        self.reason = check_reason(self.reason)

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.ENTRY, self.key)]

    def decide(self, draft: Draft) -> tuple[int, str]:
        draft.reason = self.reason
        before = current_value(draft, self.key)
        check_version(draft, self.key, self.version)
        value = (patches.merged if self.merge else patches.patched)(self.key, before, self.patch)
        write_entry(draft, self.key, value, KEEP)
        return draft.version, value


class Delete(Command[None]):
    """Delete an entry if it is at `version`."""

    key: str
    version: int
    reason: str | None = None

    def __post_init__(self) -> None:
        self.key = check_key(self.key)
        self.version = check_integer(self.version, "version")
        self.reason = check_reason(self.reason)

    def decide(self, draft: Draft) -> None:
        draft.reason = self.reason
        check_version(draft, self.key, self.version)
        if self.version:
            write_entry(draft, self.key, None)


class Spent(Struct, frozen=True):
    total: float
    version: int
    #: The version that the spend replaced, which may be a delete's.
    replaced: int


# Enough digits for the sum of any two floats, so nothing is ever rounded.
_EXACT = Context(prec=1000, traps=[Inexact])


def check_amount(amount: Any, what: str) -> Decimal:
    """The amount as it was written: 0.1 is a tenth."""
    if isinstance(amount, int | float | Decimal) and not isinstance(amount, bool):
        exact = Decimal(str(amount) if isinstance(amount, float) else amount)
        if exact.is_finite() and -330 < int(exact.as_tuple().exponent) <= exact.adjusted() < 300:
            return exact
    raise Invalid(f"The {what} must be a finite number, not {shown(amount)}.")


class Spend(Command[Spent]):
    """Add to the number at `key`, unless that passes `limit`. A negative amount is a refund."""

    key: str
    amount: Decimal
    limit: Decimal | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        self.key = check_key(self.key)
        self.amount = check_amount(self.amount, "amount")
        self.limit = None if self.limit is None else check_amount(self.limit, "limit")
        self.reason = check_reason(self.reason)

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.ENTRY, self.key)]

    def decide(self, draft: Draft) -> tuple[str, int, int]:
        draft.reason = self.reason
        entry = draft.get(Space.ENTRY, self.key)
        if entry:
            check_amount(entry.data, f"value of {self.key!r}")
        spent = Decimal(entry.value or 0) if entry else Decimal(0)
        total = _EXACT.add(spent, self.amount)
        if self.limit is not None and self.amount > 0 and total > self.limit:
            raise OverBudget(
                f"Spending {self.amount} would take {self.key!r} from {spent} to {total}, "
                f"past its limit of {self.limit}. Nothing was spent.",
                key=self.key,
                spent=float(spent),
                amount=float(self.amount),
                limit=float(self.limit),
            )
        value, replaced = f"{total:f}", draft.row(Space.ENTRY, self.key)
        write_entry(draft, self.key, value, KEEP)
        return value, draft.version, replaced.version if replaced else 0

    def answer(self, decided: tuple[str, int, int], landed: Landed) -> Spent:
        value, version, replaced = decided
        return Spent(decode(value), landed.revision(version), landed.revision(replaced))
