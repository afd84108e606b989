"""Where a thread lives on the board, and how it is read and written beside other processes.

    <thread>/head                                         names the current generation
    <thread>/<generation>/pieces                          a stream: each message, once
    <thread>/<generation>/checkpoints/<ns>/<id>/state     a checkpoint
    <thread>/<generation>/checkpoints/<ns>/<id>/task-<id> a task's pending writes
    <thread>/<generation>/transcripts/<ns>/<id>           a TranscriptChannel's list

Pieces are shared, so deleting some checkpoints means copying the rest to a new generation and
purging the old one. Every read and write checks that its generation is still the current one.
"""

import hashlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from swarmboard import Board, Conflict, Entry, Invalid, NotFound, Transaction
from swarmboard.adapters.langgraph import keys
from swarmboard.adapters.langgraph.codec import Codec, tagged
from swarmboard.adapters.langgraph.pieces import Catalog, Packer, Pieces
from swarmboard.adapters.names import segment, unsegment

T = TypeVar("T")

STATE = "state"
TASK = "task-"  # sorts after STATE
LONGEST_NAMESPACE = 200  # bytes in a key; each level of subgraphs adds about 50
REMEMBERED_THREADS = 1_000
REMEMBERED_DIGESTS = 250_000  # about 30 MB

# A stream's first and last items. They change its length when the thread is deleted or rewritten,
# so a writer that finds the length it expects knows that its generation is still the current one.
OPENED = tagged("opened", None)
CLOSED = tagged("closed", None)


def namespace_segment(namespace: str) -> str:
    name = segment(namespace)
    if len(encoded := name.encode()) > LONGEST_NAMESPACE:
        return f"%%{hashlib.sha256(encoded).hexdigest()}"  # no escaped name starts this way
    return name


def checkpoint_path(space: str, checkpoint_id: str) -> str:
    """Relative to the generation. `space` is a namespace's segment."""
    return f"checkpoints/{space}/{segment(checkpoint_id)}"


@dataclass
class Saved:
    """A checkpoint's entries as they are stored. Its writes may arrive before its state does."""

    generation: "Generation"
    space: str
    id: str
    state: dict[str, Any] | None = None
    tasks: dict[str, dict[str, Any]] = field(default_factory=dict)


class Generation:
    def __init__(self, board: Board, thread_path: str, name: str) -> None:
        self.board = board
        self.name = name
        self.path = f"{thread_path}/{name}"
        self.stream = f"{self.path}/pieces"
        self.pieces = Pieces(board, self.stream)

    @classmethod
    def new(cls, board: Board, thread_path: str) -> "Generation":
        return cls(board, thread_path, secrets.token_hex(5))

    def key(self, relative: str) -> str:
        return f"{self.path}/{relative}"

    def spaces(self) -> list[str]:
        return list(keys.children(self.board, self.key("checkpoints")))

    def find(self, space: str, checkpoint_id: str | None) -> Saved | None:
        """That checkpoint, or the namespace's newest."""
        if not checkpoint_id:
            return next(self.newest_first(space), None)
        entries = self.board.scan(self.key(checkpoint_path(space, checkpoint_id)))
        return next((saved for saved in self.group(iter(entries)) if saved.state), None)

    def newest_first(self, space: str, before: str | None = None) -> Iterator[Saved]:
        after = self.key(f"{checkpoint_path(space, before)}/{STATE}") if before else None
        path = self.key(f"checkpoints/{space}")
        entries = keys.entries(self.board, path, after=after, reverse=True)
        return (saved for saved in self.group(entries) if saved.state)

    def group(self, entries: Iterator[Entry]) -> Iterator[Saved]:
        """Gather entries under `checkpoints`, given in key order or its reverse."""
        for path, members in groupby(entries, lambda entry: entry.key.rpartition("/")[0]):
            _, space, checkpoint = path.rsplit("/", 2)
            saved = Saved(self, space, unsegment(checkpoint))
            for entry in members:
                if (name := entry.key[len(path) + 1 :]) == STATE:
                    saved.state = entry.value
                else:
                    saved.tasks[unsegment(name.removeprefix(TASK))] = entry.value
            yield saved


@dataclass
class Draft:
    """One attempt at a write."""

    tx: Transaction
    generation: Generation
    packer: Packer
    existing: Any  # the value that the write replaces


@dataclass
class Memory:
    """What this process remembers of a thread. Forgetting it costs a read, and nothing else."""

    # Writers take turns here rather than conflict over the next position in the stream.
    turn: threading.Lock = field(default_factory=threading.Lock)
    latest: tuple[str, Catalog] | None = None

    def catalog(self, generation: Generation) -> Catalog:
        latest = self.latest
        if latest is None or latest[0] != generation.name:
            latest = self.latest = (generation.name, Catalog())
        return latest[1]


class Thread:
    def __init__(self, board: Board, path: str, thread_id: str, memory: Memory) -> None:
        self.board = board
        self.id = thread_id
        self.path = path
        self.head = f"{path}/head"
        self.memory = memory

    def generation(self, head: Entry | None) -> Generation | None:
        return Generation(self.board, self.path, head.value["generation"]) if head else None

    def switch(self, tx: Transaction, old: Generation | None, new: Generation) -> None:
        tx.put(self.head, {"generation": new.name})
        if old and old is not new:
            tx.append(old.stream, [CLOSED])

    def read(self, read: Callable[[Generation], T], guess: Generation | None = None) -> T | None:
        """Call `read` until a generation outlasts it. None if there is no such thread."""
        generation = guess or self._remembered() or self._current()
        while generation:
            try:
                result = read(generation)
            except Exception:
                if self._is_same(generation, current := self._current()):
                    raise
            else:
                if self._is_same(generation, current := self._current()):
                    return result
            generation = current
        return None

    def write(
        self,
        relative: str,
        make_value: Callable[[Draft], Any],
        codec: Codec,
        recall: Callable[[Generation, Catalog], object],
        *,
        likely_new: bool = True,
    ) -> None:
        """Commit one entry with its new pieces.

        `recall` fills the catalog from the state that the write builds on, if it was forgotten.
        """

        def attempt(tx: Transaction) -> tuple[Catalog, Packer]:
            generation, existing = self._remembered(), None
            catalog = self.memory.catalog(generation) if generation else Catalog()
            # The usual write reads nothing: the entry's version and the stream's length check it.
            # The length is forgotten here so that a second attempt starts from what is stored.
            length, catalog.length = catalog.length, None
            if not (generation and length and likely_new):
                generation = self._open(tx)
                existing = tx.peek(generation.key(relative))
                length = tx.length(generation.stream)
                catalog = self.memory.catalog(generation)
                if length and not catalog.positions:
                    recall(generation, catalog)
            packer = Packer(codec, catalog.positions, length)
            if not length:
                packer.add(OPENED)
            try:
                value = make_value(Draft(tx, generation, packer, existing and existing.value))
            except (Invalid, NotFound):
                # A rewrite may have purged what it read, which is no fault of this write.
                if (current := self._current()) and not self._is_same(generation, current):
                    raise Conflict(f"Thread {self.id!r} was pruned.", paths=[self.head]) from None
                raise
            tx.put(generation.key(relative), value, version=existing.version if existing else 0)
            tx.append(generation.stream, packer.pieces, length=length)
            return catalog, packer

        with self.memory.turn:
            catalog, packer = self.board.transact(attempt)
            catalog.positions.update(packer.learned)
            catalog.length = packer.length

    def _open(self, tx: Transaction) -> Generation:
        generation = self.generation(tx.get(self.head))
        if generation is None:
            generation = Generation.new(self.board, self.path)
            self.switch(tx, None, generation)
        return generation

    def _current(self) -> Generation | None:
        return self.generation(self.board.get(self.head))

    def _remembered(self) -> Generation | None:
        latest = self.memory.latest
        return Generation(self.board, self.path, latest[0]) if latest else None

    @staticmethod
    def _is_same(generation: Generation, other: Generation | None) -> bool:
        return other is not None and other.name == generation.name


class Threads:
    """The threads under one path, with a bounded memory of those used lately."""

    def __init__(self, board: Board, path: str) -> None:
        self._board = board
        self._path = path
        self._memories: OrderedDict[str, Memory] = OrderedDict()
        self._uses = 0
        self._lock = threading.Lock()

    def __getitem__(self, thread_id: object) -> Thread:
        name = str(thread_id)
        with self._lock:
            self._uses += 1
            if self._uses % 256 == 0:
                self._forget_oldest()
            if (memory := self._memories.get(name)) is None:
                memory = self._memories[name] = Memory()
            self._memories.move_to_end(name)
        return Thread(self._board, f"{self._path}/{segment(name)}", name, memory)

    def __iter__(self) -> Iterator[Thread]:
        return (self[unsegment(name)] for name in keys.children(self._board, self._path))

    def _forget_oldest(self) -> None:
        sizes = [len(m.latest[1].positions) if m.latest else 0 for m in self._memories.values()]
        total = sum(sizes)
        for size in sizes:
            if len(self._memories) <= REMEMBERED_THREADS and total <= REMEMBERED_DIGESTS:
                return
            self._memories.popitem(last=False)
            total -= size
