"""A store's items as entries.

    store/<label>/…/.<key>            the value, exactly as it was put
    index/<label>/…/.<key>            its times, its time to live and the fields to embed
    index/<label>/…/.<key>/vectors    its embeddings

LangGraph allows no dot in a label, so the dot keeps an item apart from a namespace of its name.
Any agent may write a value. The other two carry the digest of the value that they describe, and
count for nothing once it has changed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from posixpath import join
from typing import Any

import msgspec
from langgraph.store.base import PutOp
from xxhash import xxh3_64_hexdigest

from swarmboard import Board, Conflict, Denied, Entry, Locked, Transaction
from swarmboard.adapters.langgraph import keys
from swarmboard.adapters.names import segment, unsegment

Namespace = tuple[str, ...]

# Vectors are large, so they get several lifetimes at once and few reads have to renew them.
VECTOR_LIFETIMES = 3
ITEMS_PER_PURGE = 100


def _digest(value: Any) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(value))


@dataclass(frozen=True)
class Stored:
    """An item's entry, and its notes from the index."""

    entry: Entry
    notes: Entry | None

    @property
    def current_notes(self) -> Entry | None:
        return self.notes if _describes(self.notes, self.entry) else None

    @property
    def ttl(self) -> float | None:
        notes = self.current_notes
        return notes.value["ttl"] if notes else None

    @property
    def fields(self) -> Any:
        """The `index` argument that it was last put with."""
        return self.notes.value["fields"] if self.notes else None

    @property
    def created_at(self) -> datetime:
        return _time(self.notes, "created") if self.notes else self.entry.time

    @property
    def updated_at(self) -> datetime:
        notes = self.current_notes
        return _time(notes, "updated") if notes else self.entry.time


def _describes(note: Entry | None, entry: Entry) -> bool:
    return note is not None and note.value["digest"] == _digest(entry.value)


def _time(notes: Entry, name: str) -> datetime:
    """A commit's time is not known until it lands, so null means the notes' own."""
    return datetime.fromisoformat(text) if (text := notes.value[name]) else notes.time


def _seconds(minutes: float | None) -> float | None:
    return None if minutes is None else minutes * 60


def _get_pairs(
    reader: Board | Transaction, wanted: Sequence[str], partner: Callable[[str], str]
) -> tuple[list[Entry | None], list[Entry | None]]:
    """The entries at those keys and at their partners, from one snapshot."""
    found = reader.get_many([*wanted, *map(partner, wanted)]) if wanted else []
    return found[: len(wanted)], found[len(wanted) :]


class Items:
    def __init__(self, board: Board, path: str) -> None:
        self._board = board
        self._values = join(path, "store")
        self._index = join(path, "index")
        self.roots = (self._values, self._index)

    def path(self, namespace: Sequence[str]) -> str:
        return "/".join([self._values, *map(segment, namespace)])

    def key(self, namespace: Sequence[str], key: str) -> str:
        return f"{self.path(namespace)}/.{segment(key)}"

    def address(self, entry: Entry) -> tuple[Namespace, str] | None:
        """The namespace and key of an entry, unless it is no item."""
        *labels, name = entry.key[len(self._values) + 1 :].split("/")
        if not name.startswith(".") or not isinstance(entry.value, dict):
            return None
        return tuple(map(unsegment, labels)), unsegment(name[1:])

    def get(self, wanted: Sequence[str], tx: Transaction | None = None) -> list[Stored | None]:
        entries, notes = _get_pairs(tx or self._board, wanted, self._notes_key)
        return [
            Stored(entry, note) if entry and self.address(entry) else None
            for entry, note in zip(entries, notes, strict=True)
        ]

    def with_notes(self, entries: Sequence[Entry]) -> list[Stored]:
        wanted = [self._notes_key(entry.key) for entry in entries]
        return list(map(Stored, entries, self._board.get_many(wanted))) if wanted else []

    def vectors(self, entries: Sequence[Entry]) -> dict[str, list[str]]:
        """By key, for those that have vectors of their current value."""
        found = self._board.get_many([self._vectors_key(entry.key) for entry in entries])
        return {
            entry.key: vectors.value["vectors"]
            for entry, vectors in zip(entries, found, strict=True)
            if vectors and _describes(vectors, entry)
        }

    def under(self, prefix: Sequence[str], expect: int) -> Iterator[Entry]:
        return filter(self.address, keys.entries(self._board, self.path(prefix), expect=expect))

    def namespaces(self, prefix: Sequence[str]) -> Iterator[Namespace]:
        """Those that hold an item, skipping over the rest of a large one's items."""
        after = None
        while page := self._board.scan(self.path(prefix), after=after, limit=32):
            yield from (address[0] for entry in page if (address := self.address(entry)))
            after = page[-1].key
            if address := self.address(page[-1]):
                after = max(after, f"{self.path(address[0])}/.{keys.LAST_CHARACTER}")

    def put(self, puts: dict[str, tuple[PutOp, list[str]]]) -> None:
        """Write values with their vectors, by key, in one commit."""

        def attempt(tx: Transaction) -> None:
            earlier = self.get(list(puts), tx)
            for key, (op, _) in puts.items():
                tx.put(key, dict(op.value or {}), ttl=_seconds(op.ttl))
            # Read back for the digests: the board has turned models and tuples into JSON.
            written, old_vectors = _get_pairs(tx, list(puts), self._vectors_key)
            for before, entry, stale in zip(earlier, written, old_vectors, strict=True):
                assert entry
                op, vectors = puts[entry.key]
                digest, ttl = _digest(entry.value), _seconds(op.ttl)
                created = before.created_at.isoformat() if before else None
                notes = {"digest": digest, "created": created, "updated": None, "ttl": ttl}
                tx.put(self._notes_key(entry.key), notes | {"fields": op.index}, ttl=ttl)
                if vectors:
                    self._put_vectors(tx, entry, vectors, ttl)
                elif stale:
                    tx.delete(stale.key)

        self._board.transact(attempt)

    def keep_vectors(self, embedded: Sequence[tuple[Stored, list[str]]]) -> None:
        """Save what a search embedded, if it can. The next search would only embed it again."""
        with suppress(Conflict, Denied, Locked), self._board.transaction() as tx:
            entries = tx.get_many([stored.entry.key for stored, _ in embedded])
            for entry, (stored, vectors) in zip(entries, embedded, strict=True):
                if entry and entry.version == stored.entry.version:
                    ttl = stored.notes.value["ttl"] if stored.notes else None
                    self._put_vectors(tx, entry, vectors, ttl)

    def _put_vectors(
        self, tx: Transaction, entry: Entry, vectors: list[str], ttl: float | None
    ) -> None:
        value = {"digest": _digest(entry.value), "vectors": vectors}
        tx.put(self._vectors_key(entry.key), value, ttl=ttl and ttl * VECTOR_LIFETIMES)

    def purge(self, doomed: Sequence[str]) -> None:
        for start in range(0, len(doomed), ITEMS_PER_PURGE):
            some = doomed[start : start + ITEMS_PER_PURGE]
            self._board.purge([*some, *map(self._notes_key, some)])

    def refresh(self, wanted: Sequence[str]) -> None:
        """Start each item's time to live again."""

        def attempt(tx: Transaction) -> None:
            for stored in self.get(wanted, tx):
                if stored and stored.notes and (ttl := stored.ttl):
                    self._refresh(tx, stored.entry, stored.notes, ttl)

        with suppress(Locked):  # another agent's lock must not fail a read
            self._board.transact(attempt)

    def _refresh(self, tx: Transaction, entry: Entry, notes: Entry, ttl: float) -> None:
        times = {name: _time(notes, name).isoformat() for name in ("created", "updated")}
        tx.put(entry.key, entry.value, ttl=ttl)
        tx.put(notes.key, notes.value | times, ttl=ttl)
        vectors = tx.get(self._vectors_key(entry.key))
        # The item is still alive, so it now ends at most two lifetimes after the notes' time.
        if vectors and notes.time - vectors.time >= timedelta(seconds=ttl) * (VECTOR_LIFETIMES - 2):
            tx.put(vectors.key, vectors.value, ttl=ttl * VECTOR_LIFETIMES)

    def _notes_key(self, key: str) -> str:
        return self._index + key[len(self._values) :]

    def _vectors_key(self, key: str) -> str:
        return f"{self._notes_key(key)}/vectors"
