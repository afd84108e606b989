"""The lists behind `TranscriptChannel`, whose checkpoints hold only a pointer into one.

A transcript's entry holds its whole packed list of `[message id, message]`, so a fork shares its
parent's pieces and reads never follow a chain of forks.
"""

from collections.abc import Collection, Mapping
from typing import Any

from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.serde.types import (
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)

from swarmboard import Invalid
from swarmboard.adapters.langgraph.codec import PARTS, TRANSCRIPT, Codec, Tree, tag_of, tagged
from swarmboard.adapters.langgraph.pieces import Catalog
from swarmboard.adapters.langgraph.threads import STATE, Draft, Generation, checkpoint_path
from swarmboard.adapters.names import segment


def transcript_path(space: str, transcript_id: str) -> str:
    return f"transcripts/{space}/{segment(transcript_id)}"


def pointer(tree: Tree) -> _TranscriptRef | None:
    return _TranscriptRef(*tree[PARTS]) if tag_of(tree) == TRANSCRIPT else None


def writes_among(values: Mapping[str, Any]) -> dict[str, _TranscriptWrite]:
    """A bare pointer counts as a write with no entries."""
    return {
        channel: _TranscriptWrite(*value, value.head) if type(value) is _TranscriptRef else value
        for channel, value in values.items()
        if type(value) in (_TranscriptRef, _TranscriptWrite)
    }


def load(
    generation: Generation, space: str, ref: _TranscriptRef, codec: Codec, catalog: Catalog
) -> _Transcript | None:
    """None unless the transcript reaches `ref.head`."""
    entry = generation.board.get(generation.key(transcript_path(space, ref.transcript_id)))
    if entry is None or not 0 <= ref.head <= entry.value["length"]:
        return None
    packed = generation.pieces.elements(entry.value["entries"], catalog)[: ref.head]
    pairs = generation.pieces.unpack(codec, packed, catalog)
    _, inherited = entry.value["fork"] or (None, 0)
    return _Transcript(
        ref.transcript_id,
        [_TranscriptEntry(seq, *pair) for seq, pair in enumerate(pairs, 1)],
        has_later_entries=entry.value["length"] > max(ref.head, inherited),
    )


class Writer:
    """Checks and stores the transcript writes of one checkpoint, by LangGraph's rules for them."""

    def __init__(self, draft: Draft, space: str, parent_id: str | None) -> None:
        self._draft = draft
        self._space = space
        self._parent_id = parent_id

    def store(
        self, writes: Mapping[str, _TranscriptWrite], changed: Collection[str]
    ) -> dict[str, Tree]:
        """Returns each channel's pointer."""
        if len({write.transcript_id for write in writes.values()}) < len(writes):
            raise Invalid("One checkpoint writes the same transcript twice.")
        heads = self._parent_heads()
        updates = {}
        for channel, write in writes.items():
            _check_alone(write)
            stored = self._stored(write.transcript_id)
            if self._draft.existing:
                self._check_replay(channel, write, stored)
            elif stored and write.parent_transcript_id and stored["fork"] != _fork(write):
                raise _refusal(write, "was forked at another point")
            elif channel not in changed:
                if write.entries or not stored or not 0 <= write.head <= stored["length"]:
                    raise _refusal(write, "must be stored already, as its channel did not change")
            elif stored:
                updates[write.transcript_id] = self._append(write, stored, heads)
            else:
                updates[write.transcript_id] = self._create(write, heads)
        for transcript_id, value in updates.items():
            self._draft.tx.put(self._key(transcript_id), value)
        return {
            channel: tagged(TRANSCRIPT, [write.transcript_id, write.head])
            for channel, write in writes.items()
        }

    def _append(self, write: _TranscriptWrite, stored: Any, heads: Mapping[str, int]) -> Any:
        if heads.get(write.transcript_id) != write.base:
            raise _refusal(write, f"is not at {write.base} in the parent checkpoint")
        if write.entries and stored["length"] > write.base:
            raise TranscriptConflictError(
                f"Transcript {write.transcript_id} already has an entry {write.base + 1}."
            )
        return self._extended(stored, write)

    def _create(self, write: _TranscriptWrite, heads: Mapping[str, int]) -> Any:
        if write.base != (write.fork_seq or 0):
            raise _refusal(write, f"is new, so it must start at its fork or 0, not {write.base}")
        inherited = []
        if (parent_id := write.parent_transcript_id) is not None:
            parent = self._stored(parent_id)
            if not parent or not 0 <= write.base <= heads.get(parent_id, -1):
                raise _refusal(write, "forks from entries that the parent checkpoint does not have")
            inherited = self._draft.generation.pieces.elements(parent["entries"])[: write.base]
        entries = self._draft.packer.extend([], 0, inherited)
        return self._extended(
            {"fork": _fork(write), "length": write.base, "entries": entries}, write
        )

    def _extended(self, stored: dict[str, Any], write: _TranscriptWrite) -> dict[str, Any]:
        packer = self._draft.packer
        pairs = [[entry.message_id, packer.element(entry.value)] for entry in write.entries]
        return stored | {
            "length": stored["length"] + len(pairs),
            "entries": packer.extend(stored["entries"], stored["length"], pairs),
        }

    def _check_replay(self, channel: str, write: _TranscriptWrite, stored: Any) -> None:
        earlier = pointer(self._draft.existing["values"].get(channel))
        if not stored or earlier != (write.transcript_id, write.head):
            raise _refusal(write, "is not what this checkpoint pointed at when it was first saved")
        pairs = self._draft.generation.pieces.elements(stored["entries"])
        if any(pairs[entry.seq - 1][0] != entry.message_id for entry in write.entries):
            raise TranscriptConflictError(
                f"Transcript {write.transcript_id} holds other messages for this checkpoint."
            )

    def _parent_heads(self) -> dict[str, int]:
        if not self._parent_id:
            return {}
        relative = f"{checkpoint_path(self._space, self._parent_id)}/{STATE}"
        parent = self._draft.tx.get(self._draft.generation.key(relative))
        return dict(filter(None, map(pointer, parent.value["values"].values()))) if parent else {}

    def _stored(self, transcript_id: str) -> Any:
        entry = self._draft.tx.get(self._key(transcript_id))
        return entry.value if entry else None

    def _key(self, transcript_id: str) -> str:
        return self._draft.generation.key(transcript_path(self._space, transcript_id))


def _check_alone(write: _TranscriptWrite) -> None:
    if (write.parent_transcript_id is None) != (write.fork_seq is None):
        raise _refusal(write, "needs both a parent and a fork_seq, or neither")
    numbers = [write.base, *(entry.seq for entry in write.entries)]
    if numbers != list(range(write.base, write.head + 1)):
        raise _refusal(write, f"needs entries {write.base + 1} to {write.head}, in order")
    if not all(isinstance(entry.message_id, str) and entry.message_id for entry in write.entries):
        raise _refusal(write, "needs a message id for every entry")


def _fork(write: _TranscriptWrite) -> list[Any] | None:
    return [write.parent_transcript_id, write.fork_seq] if write.parent_transcript_id else None


def _refusal(write: _TranscriptWrite, rule: str) -> Invalid:
    return Invalid(f"Transcript {write.transcript_id} {rule}.")
