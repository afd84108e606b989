"""`BoardStore`: LangGraph's long-term memory interface."""

import asyncio
import heapq
import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any, TypeVar

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from swarmboard import AsyncBoard, Board, Entry, Invalid
from swarmboard.adapters.boards import check_board
from swarmboard.adapters.langgraph import filters, vectors
from swarmboard.adapters.langgraph.expiry import Sweeper
from swarmboard.adapters.langgraph.items import Items, Namespace, Stored
from swarmboard.adapters.langgraph.keys import LARGEST_PAGE
from swarmboard.adapters.langgraph.vectors import Embedded, Index, Vector
from swarmboard.model.checks import check_integer

T = TypeVar("T")
Hit = tuple[Entry, float | None]
#: Blocking work that pauses to have the texts of some operations embedded, which may be awaited.
Work = Generator[tuple[Op, ...], Embedded | None, T]


class BoardStore(BaseStore):
    """Keeps a graph's memories as ordinary entries, which other agents can read and subscribe to.

    Serves sync and async graphs alike, from a `Board` or an `AsyncBoard`.

    Args:
        path: Values are kept under `<path>/store`, and their embeddings under `<path>/index`.
        index: Turns on semantic search, which compares the query with every item in scope.
        ttl: LangGraph's defaults for expiry, in minutes.
        search_limit: The most items that one semantic search may compare.
    """

    supports_ttl = True

    def __init__(
        self,
        board: Board | AsyncBoard,
        *,
        path: str = "langgraph",
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        search_limit: int = 50_000,
    ) -> None:
        self.index_config = index
        self.ttl_config = ttl
        self._index = Index(index) if index else None
        self.embeddings = self._index.embeddings if self._index else None
        self._search_limit = check_integer(search_limit, "search_limit", 1)
        board = check_board(board).sync()
        self._items = Items(board, path)
        self._sweeper = Sweeper(board, path, self._items.roots, ttl or {})

    def entry_key(self, namespace: Sequence[str], key: str) -> str:
        """The key of the board's entry that holds this item's value."""
        return self._items.key(namespace, key)

    def entry_path(self, namespace: Sequence[str] = ()) -> str:
        """The board's path that covers this namespace, to scan, watch or subscribe to."""
        return self._items.path(namespace)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads do not see the batch's own writes. Its puts are one commit."""
        work = self._run(_checked(ops))
        reached = _resume(work, None)
        while isinstance(reached, tuple):
            reached = _resume(work, self._index.embed(reached) if self._index else None)
        return reached

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        work = self._run(_checked(ops))
        reached = await asyncio.to_thread(_resume, work, None)
        while isinstance(reached, tuple):
            embedded = await self._index.aembed(reached) if self._index else None
            reached = await asyncio.to_thread(_resume, work, embedded)
        return reached

    def sweep_ttl(self) -> int:
        """Erase expired items from the board's history now. Returns how many there were."""
        return self._sweeper.sweep()

    def _embed(self, ops: Sequence[Op]) -> Work[Embedded]:
        embedded = (yield tuple(ops)) if self._index and ops else None
        return embedded or Embedded({}, {})

    def _run(self, ops: Sequence[Op]) -> Work[list[Result]]:
        embedded = yield from self._embed([op for op in ops if isinstance(op, PutOp | SearchOp)])
        gets = [self._items.key(op.namespace, op.key) for op in ops if isinstance(op, GetOp)]
        gotten = iter(self._items.get(gets))
        results: list[Result] = []
        touched: list[Stored] = []
        writes: dict[str, PutOp] = {}
        for op in ops:
            if isinstance(op, GetOp):
                stored = next(gotten)
                results.append(Item(**self._fields(stored)) if stored else None)
                touched += [stored] if stored and op.refresh_ttl else []
            elif isinstance(op, SearchOp):
                hits = yield from self._search(op, embedded.queries.get(op.query or ""))
                results.append([SearchItem(**self._fields(hit), score=by) for hit, by in hits])
                touched += [hit for hit, _ in hits if op.refresh_ttl]
            elif isinstance(op, ListNamespacesOp):
                results.append(self._list_namespaces(op))
            else:
                results.append(None)
                writes[self._items.key(op.namespace, op.key)] = op
        self._write(writes, embedded)
        if expiring := {stored.entry.key for stored in touched if stored.ttl} - writes.keys():
            self._items.refresh(list(expiring))
        if self.ttl_config or any(op.ttl for op in writes.values()):
            self._sweeper.sweep_if_due()
        return results

    def _write(self, writes: Mapping[str, PutOp], embedded: Embedded) -> None:
        puts = {
            key: (op, self._vectors_of(op, embedded))
            for key, op in writes.items()
            if op.value is not None
        }
        if puts:
            self._items.put(puts)
        self._items.purge([key for key in writes if key not in puts])

    def _vectors_of(self, op: PutOp, embedded: Embedded) -> list[str]:
        return self._index.stored(op, embedded) if self._index else []

    def _search(
        self, op: SearchOp, query: Vector | None
    ) -> Work[list[tuple[Stored, float | None]]]:
        end = op.offset + op.limit
        test = filters.fields_test(op.filter or {})
        expect = LARGEST_PAGE if query or op.filter else end + 1
        matches = (e for e in self._items.under(op.namespace_prefix, expect) if test(e.value))
        ranked: Iterable[Hit]
        if query:
            candidates = list(islice(matches, self._search_limit + 1))
            if len(candidates) > self._search_limit:
                raise Invalid(
                    f"A semantic search under {op.namespace_prefix!r} would compare more than "
                    f"{self._search_limit:,} items. Narrow its namespace or its filter, or raise "
                    "the store's `search_limit`."
                )
            ranked = heapq.nlargest(end, (yield from self._scored(candidates, query)), key=_rank)
        else:
            ranked = ((entry, None) for entry in matches)
        hits = list(islice(ranked, op.offset, end))
        noted = self._items.with_notes([entry for entry, _ in hits])
        return [(stored, score) for stored, (_, score) in zip(noted, hits, strict=True)]

    def _scored(self, entries: list[Entry], query: Vector) -> Work[list[Hit]]:
        scored: list[Hit] = []
        for start in range(0, len(entries), LARGEST_PAGE):
            page = entries[start : start + LARGEST_PAGE]
            kept = self._items.vectors(page)
            kept |= yield from self._embed_foreign([e for e in page if e.key not in kept])
            scored += [
                (e, vectors.best_score(query, kept[e.key], e.key) if e.key in kept else None)
                for e in page
            ]
        return scored

    def _embed_foreign(self, entries: list[Entry]) -> Work[dict[str, list[str]]]:
        """The vectors, by key, of those that an agent last wrote without a store."""
        foreign = [each for each in self._items.with_notes(entries) if not each.current_notes]
        puts = [PutOp((), "", each.entry.value, each.fields) for each in foreign]
        embedded = yield from self._embed(puts)
        found = [
            (stored, made)
            for stored, op in zip(foreign, puts, strict=True)
            if (made := self._vectors_of(op, embedded))
        ]
        if found:
            self._items.keep_vectors(found)
        return {stored.entry.key: made for stored, made in found}

    def _list_namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        prefix = next((each.path for each in conditions if each.match_type == "prefix"), ())
        found = {
            namespace[: op.max_depth]
            for namespace in self._items.namespaces(list(takewhile("*".__ne__, prefix)))
            if all(filters.namespace_matches(namespace, each) for each in conditions)
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _fields(self, stored: Stored) -> dict[str, Any]:
        address = self._items.address(stored.entry)
        assert address
        return {
            "namespace": address[0],
            "key": address[1],
            "value": stored.entry.value,
            "created_at": stored.created_at,
            "updated_at": stored.updated_at,
        }


def _resume(work: Work[list[Result]], embedded: Embedded | None) -> tuple[Op, ...] | list[Result]:
    """Gives the next operations to embed, or the results."""
    try:
        return work.send(embedded)
    except StopIteration as end:
        return list(end.value)


def _rank(hit: Hit) -> float:
    """Items without vectors come last."""
    return -math.inf if hit[1] is None else hit[1]


def _checked(ops: Iterable[Op]) -> list[Op]:
    """Refuse a bad batch before any of it is embedded or written."""
    checked = []
    for op in ops:
        if not isinstance(op, GetOp | PutOp | SearchOp | ListNamespacesOp):
            raise Invalid(f"A store has no operation {type(op).__name__}.")
        validate_op_namespace(op)
        if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
            raise Invalid(f"`limit` and `offset` cannot be negative: {op.limit}, {op.offset}.")
        if isinstance(op, PutOp) and not isinstance(op.value, Mapping | None):
            raise Invalid(f"Item {op.key!r} must be a dict, not a {type(op.value).__name__}.")
        checked.append(op._replace(key=str(op.key)) if isinstance(op, GetOp | PutOp) else op)
    return checked
