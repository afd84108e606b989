"""Delete some of a thread's checkpoints, or copy them all, by writing a new generation.

The new generation is filled in several commits while nothing points at it. One commit then makes
it current, and is refused if the thread has changed meanwhile. Last, the others are purged.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import msgspec

from swarmboard import Invalid, NotFound, Transaction
from swarmboard.adapters.langgraph import deltas, keys, transcripts
from swarmboard.adapters.langgraph.codec import SNAPSHOT, Codec, Tree, tag_of
from swarmboard.adapters.langgraph.pieces import Packer
from swarmboard.adapters.langgraph.threads import (
    STATE,
    TASK,
    Generation,
    Saved,
    Thread,
    checkpoint_path,
)
from swarmboard.adapters.names import segment

# Well within a commit's limits, even when the last value is as large as a value can be.
BYTES_PER_COMMIT = 8 * 2**20
CHANGES_PER_COMMIT = 10_000

Choice: TypeAlias = Callable[[Sequence[Saved]], Sequence[Saved]]  # oldest first; gives survivors


@dataclass
class Contents:
    entries: dict[str, Any] = field(default_factory=dict)  # by key, relative to the generation
    pieces: list[Tree] = field(default_factory=list)


class Stage:
    """A generation that nothing points at yet."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._filled: Generation | None = None

    def fill(self, contents: Contents) -> Generation:
        board = self._thread.board
        generation = self._filled = Generation.new(board, self._thread.path)
        for pieces in _batches(contents.pieces):
            board.append(generation.stream, pieces)
        for entries in _batches(list(contents.entries.items())):
            with board.transaction() as tx:
                for relative, value in entries:
                    tx.put(generation.key(relative), value)
        return generation

    def clear(self) -> None:
        """Purge what a refused attempt left."""
        if self._filled:
            self._thread.board.purge(self._filled.path)
            self._filled = None


def keep(thread: Thread, choose: Choice) -> None:
    """Purge every checkpoint that `choose` does not return."""
    stage = Stage(thread)

    def attempt(tx: Transaction) -> set[str]:
        stage.clear()
        # Listed before the head is read, so writing the head refuses whoever is filling one.
        obsolete = _generations(thread)
        old = current = thread.generation(tx.get(thread.head))
        if current is None:
            return set()
        everything = list(current.group(iter(tx.scan(current.key("checkpoints")))))
        survivors = choose(everything)
        if len(survivors) < len(everything):
            _carry_history(survivors, everything)
            # If another rewrite purges the old generation meanwhile, this commit is refused.
            contents = thread.read(lambda found: _gather(survivors if found is old else []), old)
            obsolete.add(current.name)
            current = stage.fill(contents or Contents())
        obsolete.discard(current.name)
        if obsolete:
            thread.switch(tx, old, current)
        return obsolete

    with thread.memory.turn:
        if obsolete := thread.board.transact(attempt):
            thread.board.purge([f"{thread.path}/{name}" for name in obsolete])


def copy(source: Thread, target: Thread) -> None:
    stage = Stage(target)

    def gather(generation: Generation) -> Contents:
        entries = source.board.scan(generation.key("checkpoints"))
        return _gather(list(generation.group(iter(entries))))

    def attempt(tx: Transaction, contents: Contents) -> None:
        stage.clear()
        existing = target.generation(tx.get(target.head))
        if existing and tx.scan(existing.key("checkpoints"), limit=1):
            raise Invalid(f"Thread {target.id!r} exists. Delete it before copying another onto it.")
        target.switch(tx, existing, stage.fill(contents))

    if contents := source.read(gather):
        target.board.transact(partial(attempt, contents=contents))


def newest(everything: Sequence[Saved]) -> list[Saved]:
    """The newest checkpoint of each namespace, except subgraph calls that an older step made."""
    last = {saved.space: saved for saved in everything if saved.state}
    superseded = {
        saved.id
        for saved in everything
        if saved.state and saved.state["namespace"] == "" and saved is not last[saved.space]
    }

    def survives(saved: Saved) -> bool:
        if (latest := last.get(saved.space)) is None or latest.state is None:
            return True
        # A call's namespace holds its task's id. Other subgraphs keep their state between calls.
        is_call = ":" in latest.state["namespace"]
        if is_call and latest.state["metadata"].get("parents", {}).get("") in superseded:
            return False
        return saved.id >= latest.id  # above it are writes whose checkpoint is still on its way

    return [saved for saved in everything if survives(saved)]


def _carry_history(survivors: Sequence[Saved], everything: Sequence[Saved]) -> None:
    """Give each checkpoint that loses its parent the history of its delta channels."""
    by_id = {(saved.space, saved.id): saved for saved in everything if saved.state}
    doomed = by_id.keys() - {(saved.space, saved.id) for saved in survivors}
    counted = {channel for saved in everything for channel in deltas.counted_channels(saved)}

    def parents(saved: Saved) -> Iterator[Saved]:
        while saved.state and (parent := by_id.get((saved.space, saved.state["parent"]))):
            yield parent
            saved = parent

    for saved in survivors:
        if saved.state and (saved.space, saved.state["parent"]) in doomed:
            absent = saved.state["checkpoint"]["channel_versions"].keys() - saved.state["values"]
            try:
                histories = deltas.trace(saved, absent, parents(saved))
            except NotFound:
                continue  # its history had a gap already, and loading it will still say so
            # A plain value of a channel that is now empty, such as the run's input, is not history.
            saved.state["history"] = {
                channel: history
                for channel, history in histories.items()
                if channel in counted
                or "seed" not in history
                or tag_of(history["seed"]) == SNAPSHOT
            }


def _gather(checkpoints: Sequence[Saved]) -> Contents:
    """Copy out `checkpoints`, with the pieces and transcript entries that they still use."""
    if not checkpoints:
        return Contents()
    source = checkpoints[0].generation
    source.pieces.fetch(tree for saved in checkpoints for tree in _trees(saved))
    packer = Packer(Codec(), {}, 0)
    move = source.pieces.mover(packer)
    entries: dict[str, Any] = {}
    heads: dict[str, int] = {}
    for saved in checkpoints:
        path = checkpoint_path(saved.space, saved.id)
        if saved.state:
            entries[f"{path}/{STATE}"] = saved.state | {
                part: {channel: move(tree) for channel, tree in saved.state[part].items()}
                for part in ("values", "history")
                if part in saved.state
            }
        for task_id, task in saved.tasks.items():
            entries[f"{path}/{TASK}{segment(task_id)}"] = move(task)
        for ref in filter(None, map(transcripts.pointer, _trees(saved))):
            key = transcripts.transcript_path(saved.space, ref.transcript_id)
            heads[key] = max(ref.head, heads.get(key, 0))
    for key, head in heads.items():
        if entry := source.board.get(source.key(key)):
            pairs = source.pieces.elements(entry.value["entries"])[:head]
            source.pieces.fetch(pairs)
            entries[key] = entry.value | {
                "length": head,
                "entries": packer.extend([], 0, move(pairs)),
            }
    return Contents(entries, packer.pieces)


def _trees(saved: Saved) -> Iterator[Tree]:
    yield from saved.tasks.values()
    if saved.state:
        yield from saved.state["values"].values()
        for history in saved.state.get("history", {}).values():
            yield from history.values()


def _batches(values: list[Any]) -> Iterator[list[Any]]:
    start = size = 0
    for end, value in enumerate(values, 1):
        size += len(msgspec.json.encode(value))
        if size >= BYTES_PER_COMMIT or end - start == CHANGES_PER_COMMIT or end == len(values):
            yield values[start:end]
            start, size = end, 0


def _generations(thread: Thread) -> set[str]:
    """Every generation on the board, with those that a crash or a conflict left unfinished."""
    streams = (stream.name.split("/")[-2] for stream in thread.board.streams(thread.path))
    return {*streams, *keys.children(thread.board, thread.path)}
