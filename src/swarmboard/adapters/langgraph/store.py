"""`BoardStore`: LangGraph's long-term memory interface."""

import asyncio
import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any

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
from swarmboard.adapters.langgraph import filters, vectors
from swarmboard.adapters.langgraph.items import Items, Namespace, Stored
from swarmboard.adapters.langgraph.keys import LARGEST_PAGE
from swarmboard.adapters.langgraph.vectors import Embedded, Index, Vector


class BoardStore(BaseStore):
    """Keeps a graph's memories as ordinary entries, which other agents can read and subscribe to.

    Serves sync and async graphs alike, from a `Board` or an `AsyncBoard`.

    Args:
        path: Values are kept under `<path>/store`, and their embeddings under `<path>/index`.
        index: Turns on semantic search, which compares the query with every item in scope.
        ttl: LangGraph's defaults for expiry, in minutes. Expired items need no sweeping.
    """

    supports_ttl = True

    def __init__(
        self,
        board: Board | AsyncBoard,
        *,
        path: str = "langgraph",
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self.index_config = index
        self.ttl_config = ttl
        self._index = Index(index) if index else None
        self.embeddings = self._index.embeddings if self._index else None
        self._items = Items(board.sync() if isinstance(board, AsyncBoard) else board, path)

    def entry_key(self, namespace: Sequence[str], key: str) -> str:
        """The key of the board's entry that holds this item's value."""
        return self._items.key(namespace, key)

    def entry_path(self, namespace: Sequence[str] = ()) -> str:
        """The board's path that covers this namespace, to scan, watch or subscribe to."""
        return self._items.path(namespace)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads do not see the batch's own writes. Its puts are one commit."""
        ops = _checked(ops)
        return self._run(ops, self._index.embed(ops) if self._index else Embedded({}, {}))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = _checked(ops)
        embedded = await self._index.aembed(ops) if self._index else Embedded({}, {})
        return await asyncio.to_thread(self._run, ops, embedded)

    def _run(self, ops: Sequence[Op], embedded: Embedded) -> list[Result]:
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
                hits = self._search(op, embedded.queries.get(op.query or ""))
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
        return results

    def _write(self, writes: Mapping[str, PutOp], embedded: Embedded) -> None:
        def stored_vectors(op: PutOp) -> list[str]:
            texts = self._index.texts(op) if self._index else []
            return [vectors.to_text(embedded.documents[text]) for text in texts]

        puts = {key: (op, stored_vectors(op)) for key, op in writes.items() if op.value is not None}
        if puts:
            self._items.put(puts)
        self._items.purge([key for key in writes if key not in puts])

    def _search(self, op: SearchOp, query: Vector | None) -> list[tuple[Stored, float | None]]:
        end = op.offset + op.limit
        test = filters.fields_test(op.filter or {})
        expect = LARGEST_PAGE if query or op.filter else end + 1
        matches = (e for e in self._items.under(op.namespace_prefix, expect) if test(e.value))
        ranked: Iterable[tuple[Entry, float | None]]
        if query:
            ranked = heapq.nlargest(end, self._scored(matches, query), key=_rank)
        else:
            ranked = ((entry, None) for entry in matches)
        hits = list(islice(ranked, op.offset, end))
        noted = self._items.with_notes([entry for entry, _ in hits])
        return [(stored, score) for stored, (_, score) in zip(noted, hits, strict=True)]

    def _scored(
        self, entries: Iterator[Entry], query: Vector
    ) -> Iterator[tuple[Entry, float | None]]:
        while page := list(islice(entries, LARGEST_PAGE)):
            for entry, stored in zip(page, self._items.vectors(page), strict=True):
                yield entry, vectors.best_score(query, stored, entry.key) if stored else None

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


def _rank(hit: tuple[Entry, float | None]) -> float:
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
