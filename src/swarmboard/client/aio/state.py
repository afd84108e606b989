"""A board's entries and transactions."""

import copy
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from decimal import Decimal
from typing import Any, TypeVar, overload

from swarmboard.client.aio.transaction import AsyncTransaction
from swarmboard.client.aio.waiting import async_until_committed
from swarmboard.client.handle import Handle
from swarmboard.client.shapes import schema_of
from swarmboard.client.twins import async_entered, async_resolved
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


class AsyncStateMethods(Handle):
    async def revision(self) -> int:
        """The newest revision."""
        return await self._backend.async_call(Revision())

    async def get(self, key: str, *, at: int | None = None) -> Entry | None:
        """An entry, now or as it was at a revision."""
        return await self._backend.async_call(Get(key, at))

    async def get_many(self, keys: Iterable[str], *, at: int | None = None) -> list[Entry | None]:
        """Several entries from one snapshot."""
        query = GetMany(keys, at)  # type: ignore[arg-type]
        found = {entry.key: entry for entry in (await self._backend.async_call(query)).entries}
        return [found.get(key) for key in query.keys]

    async def scan(
        self,
        path: str = "",
        *,
        at: int | None = None,
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Entries:
        """The entries under a path in key order, from beyond the key `after`."""
        page = await self._backend.async_call(Scan(path, at, after, limit, reverse))
        return Entries(page.entries, page.revision)

    async def document(self, path: str = "", *, at: int | None = None) -> Document:
        """The values under a path, by key."""
        page = await self._backend.async_call(Scan(path, at))
        return Document(page.entries, page.revision)

    async def put(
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
        return await self._backend.async_call(put)

    async def merge(
        self, key: str, merge_patch: Any, *, version: int, reason: str | None = None
    ) -> Entry:
        """Apply a JSON Merge Patch (RFC 7396) to an entry that is at `version`."""
        patch = Patch(self._by, key, version, encode(merge_patch, "patch"), True, reason)
        return await self._backend.async_call(patch)

    async def patch(
        self, key: str, operations: Any, *, version: int, reason: str | None = None
    ) -> Entry:
        """Apply a JSON Patch (RFC 6902) to an entry that is at `version`: all of it or none."""
        patch = Patch(self._by, key, version, encode(operations, "patch"), False, reason)
        return await self._backend.async_call(patch)

    async def delete(self, key: str, *, version: int, reason: str | None = None) -> None:
        """Delete an entry if it is at `version`, or raise `Conflict`."""
        await self._backend.async_call(Delete(self._by, key, version, reason))

    async def update(
        self, key: str, fn: Callable[[Any], Any], *, default: Any = None, reason: str | None = None
    ) -> Entry:
        """Write `fn(value)`, or `fn(default)` if the entry is absent. Again on a conflict."""
        read = Get(key)

        async def attempt(turn: Turn) -> Entry:
            entry = await self._backend.async_call(read)
            value = await async_resolved(fn(entry.value if entry else copy.deepcopy(default)))
            version = entry.version if entry else 0
            put = Put(self._by, key, version, encode(value), reason, keep_ttl=True, turn=turn)
            return await self._backend.async_call(put)

        async with self._backend.key_queues.async_turn(read.key):
            return await async_until_committed(self._backend, self._caller, attempt)

    async def spend(
        self, key: str, amount: float | Decimal, *, limit: float | Decimal | None = None
    ) -> float:
        """Add exactly to the number at `key`, or raise `OverBudget`. Returns the new total."""
        spend = Spend(self._by, key, amount, limit)  # type: ignore[arg-type]
        return (await self._backend.async_call(spend)).total

    def transaction(self, *, reason: str | None = None, at: int | None = None) -> AsyncTransaction:
        """Start a transaction, on the newest snapshot or on the one `at` a revision."""
        snapshot = check_optional_integer(at, "revision")
        tx = AsyncTransaction(self._backend, self._caller, snapshot, check_reason(reason))
        return async_entered(tx)

    @overload
    async def transact(
        self, fn: Callable[[AsyncTransaction], Coroutine[Any, Any, T]], *, reason: str | None = None
    ) -> T: ...

    @overload
    async def transact(
        self, fn: Callable[[AsyncTransaction], T], *, reason: str | None = None
    ) -> T: ...

    async def transact(
        self, fn: Callable[[AsyncTransaction], Awaitable[T] | T], *, reason: str | None = None
    ) -> T:
        """Run `fn` in a transaction and commit, again on a conflict. Returns `fn`'s result."""

        async def attempt(turn: Turn) -> T:
            # Taken before `fn` runs, the snapshot also covers what that reads outside `tx`.
            snapshot = await self._backend.async_call(Revision())
            tx = AsyncTransaction(self._backend, self._caller, snapshot, check_reason(reason))
            tx._opened = True
            tx._turn = turn
            result = await async_resolved(fn(tx))
            if tx._ended is None:
                await tx.commit()
            elif tx._ended != "committed" and turn.ticket is not None:
                await self._backend.async_call(Leave(self._caller, turn.ticket))
            return result

        try:
            return await attempt(Turn())
        except Conflict as conflict:
            if not conflict.paths:
                raise
            contested = conflict.paths[0]
        # The losers in this process queue here, so only one at a time waits on the board.
        async with self._backend.key_queues.async_turn(contested):
            return await async_until_committed(self._backend, self._caller, attempt, conflicts=1)

    async def set_schema(self, path: str, schema: Any) -> None:
        """Make entries under a path fit a JSON Schema or a pydantic model. None removes it."""
        await self._backend.async_call(SetSchema(self._by, path, schema_of(schema)))

    async def schemas(self) -> dict[str, Any]:
        """The JSON Schema of each path that has one."""
        return await self._backend.async_call(Schemas())
