# Generated from ../aio/state.py by `python -m devtools.generate_sync`. Do not edit.
"""A board's entries and transactions."""

import copy
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from decimal import Decimal
from typing import Any, TypeVar, overload

from swarmboard.client.handle import Handle
from swarmboard.client.shapes import schema_of
from swarmboard.client.sync.transaction import Transaction
from swarmboard.client.sync.waiting import until_committed
from swarmboard.client.twins import entered, resolved
from swarmboard.engine.queries.listings import Schemas
from swarmboard.engine.queries.state import Get, GetMany, Revision, Scan
from swarmboard.engine.schema_change import SetSchema
from swarmboard.model.checks import Duration, check_optional_integer, check_reason
from swarmboard.model.errors import Conflict
from swarmboard.model.results import Document, Entries, Entry
from swarmboard.model.values import encode
from swarmboard.rules.state import Delete, Patch, Put, Spend
from swarmboard.rules.tickets import Leave, Turn

T = TypeVar("T")


class StateMethods(Handle):
    def revision(self) -> int:
        """The newest revision."""
        return self._backend.call(Revision())

    def get(self, key: str, *, at: int | None = None) -> Entry | None:
        """An entry, now or as it was at a revision."""
        return self._backend.call(Get(key, at))

    def get_many(self, keys: Iterable[str], *, at: int | None = None) -> list[Entry | None]:
        """Several entries from one snapshot."""
        query = GetMany(keys, at)  # type: ignore[arg-type]
        found = {entry.key: entry for entry in (self._backend.call(query)).entries}
        return [found.get(key) for key in query.keys]

    def scan(
        self,
        path: str = "",
        *,
        at: int | None = None,
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Entries:
        """The entries under a path in key order, from beyond the key `after`."""
        page = self._backend.call(Scan(path, at, after, limit, reverse))
        return Entries(page.entries, page.revision)

    def document(self, path: str = "", *, at: int | None = None) -> Document:
        """The values under a path, by key."""
        page = self._backend.call(Scan(path, at))
        return Document(page.entries, page.revision)

    def put(
        self,
        key: str,
        value: Any,
        *,
        version: int,
        reason: str | None = None,
        ttl: Duration | None = None,
    ) -> Entry:
        """Write an entry if it is at `version` (0 for absent), or raise `Conflict`."""
        put = Put(self._by, key, version, encode(value), reason, ttl)  # type: ignore[arg-type]
        return self._backend.call(put)

    def merge(
        self, key: str, merge_patch: Any, *, version: int, reason: str | None = None
    ) -> Entry:
        """Apply a JSON Merge Patch (RFC 7396) to an entry that is at `version`."""
        patch = Patch(self._by, key, version, encode(merge_patch, "patch"), True, reason)
        return self._backend.call(patch)

    def patch(self, key: str, operations: Any, *, version: int, reason: str | None = None) -> Entry:
        """Apply a JSON Patch (RFC 6902) to an entry that is at `version`: all of it or none."""
        patch = Patch(self._by, key, version, encode(operations, "patch"), False, reason)
        return self._backend.call(patch)

    def delete(self, key: str, *, version: int, reason: str | None = None) -> None:
        """Delete an entry if it is at `version`, or raise `Conflict`."""
        self._backend.call(Delete(self._by, key, version, reason))

    def update(
        self, key: str, fn: Callable[[Any], Any], *, default: Any = None, reason: str | None = None
    ) -> Entry:
        """Write `fn(value)`, or `fn(default)` if the entry is absent. Again on a conflict."""
        read = Get(key)

        def attempt(turn: Turn) -> Entry:
            entry = self._backend.call(read)
            value = resolved(fn(entry.value if entry else copy.deepcopy(default)))
            version = entry.version if entry else 0
            put = Put(self._by, key, version, encode(value), reason, keep_ttl=True, turn=turn)
            return self._backend.call(put)

        with self._backend.key_queues.turn(read.key):
            return until_committed(self._backend, self._caller, attempt)

    def spend(
        self, key: str, amount: float | Decimal, *, limit: float | Decimal | None = None
    ) -> float:
        """Add exactly to the number at `key`, or raise `OverBudget`. Returns the new total."""
        spend = Spend(self._by, key, amount, limit)  # type: ignore[arg-type]
        return (self._backend.call(spend)).total

    def transaction(self, *, reason: str | None = None, at: int | None = None) -> Transaction:
        """Start a transaction, on the newest snapshot or on the one `at` a revision."""
        snapshot = check_optional_integer(at, "revision")
        tx = Transaction(self._backend, self._caller, snapshot, check_reason(reason))
        return entered(tx)

    @overload
    def transact(
        self, fn: Callable[[Transaction], Coroutine[Any, Any, T]], *, reason: str | None = None
    ) -> T: ...

    @overload
    def transact(self, fn: Callable[[Transaction], T], *, reason: str | None = None) -> T: ...

    def transact(
        self, fn: Callable[[Transaction], Awaitable[T] | T], *, reason: str | None = None
    ) -> T:
        """Run `fn` in a transaction and commit, again on a conflict. Returns `fn`'s result."""

        def attempt(turn: Turn) -> T:
            # Taken before `fn` runs, the snapshot also covers what that reads outside `tx`.
            snapshot = self._backend.call(Revision())
            tx = Transaction(self._backend, self._caller, snapshot, check_reason(reason))
            tx._opened = True
            tx._turn = turn
            result = resolved(fn(tx))
            if tx._ended is None:
                tx.commit()
            elif tx._ended != "committed" and turn.ticket is not None:
                self._backend.call(Leave(self._caller, turn.ticket))
            return result

        try:
            return attempt(Turn())
        except Conflict as conflict:
            if not conflict.paths:
                raise
            contested = conflict.paths[0]
        # The losers in this process queue here, so only one at a time waits on the board.
        with self._backend.key_queues.turn(contested):
            return until_committed(self._backend, self._caller, attempt, conflicts=1)

    def set_schema(self, path: str, schema: Any) -> None:
        """Make entries under a path fit a JSON Schema or a pydantic model. None removes it."""
        self._backend.call(SetSchema(self._by, path, schema_of(schema)))

    def schemas(self) -> dict[str, Any]:
        """The JSON Schema of each path that has one."""
        return self._backend.call(Schemas())
