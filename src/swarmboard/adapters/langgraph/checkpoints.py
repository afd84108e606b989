"""Save and load one thread's checkpoints and pending writes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

from swarmboard import Invalid, NotFound
from swarmboard.adapters.langgraph import deltas, transcripts
from swarmboard.adapters.langgraph.codec import Codec, Tree
from swarmboard.adapters.langgraph.pieces import Catalog
from swarmboard.adapters.langgraph.threads import (
    STATE,
    TASK,
    Draft,
    Generation,
    Saved,
    Thread,
    checkpoint_path,
    namespace_segment,
)
from swarmboard.adapters.names import segment

LARGEST_PAGE = 128


def _pack(draft: Draft, channel: str, value: Any) -> Tree:
    try:
        return draft.packer.pack(value)
    except RecursionError:
        raise Invalid(f"Cannot save {channel!r}. It holds itself, or nests too deeply.") from None
    except Invalid as error:
        raise Invalid(f"Cannot save {channel!r}. {error}") from error


class Checkpoints:
    """`codec` is for the graph's values. `plain` is for metadata, which is never sealed."""

    def __init__(self, thread: Thread, codec: Codec, plain: Codec) -> None:
        self._thread = thread
        self._codec = codec
        self._plain = plain

    def put(
        self,
        namespace: str,
        parent_id: str | None,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        changed: Collection[str],
    ) -> RunnableConfig:
        space = namespace_segment(namespace)
        values = checkpoint["channel_values"]
        rest = {
            key: item for key, item in checkpoint.items() if key not in ("id", "channel_values")
        }
        state = {
            "namespace": namespace,
            "parent": parent_id,
            "metadata": {key: self._plain.encode(item) for key, item in metadata.items()},
            "checkpoint": self._plain.encode(rest),
        }
        writes = transcripts.writes_among(values)

        def make_state(draft: Draft) -> dict[str, Any]:
            trees = {}
            if writes:
                trees = transcripts.Writer(draft, space, parent_id).store(writes, changed)
            # Not only the channels in `changed`: a node may have edited any value in place.
            packed = {name: trees.get(name) or _pack(draft, name, values[name]) for name in values}
            return {**(draft.existing or {}), **state, "values": packed}

        self._thread.write(
            f"{checkpoint_path(space, checkpoint['id'])}/{STATE}",
            make_state,
            self._codec,
            partial(self._recall, space, parent_id),
            likely_new=not writes,  # a repeated transcript write has rules of its own
        )
        return self._config(namespace, checkpoint["id"])

    def put_writes(
        self,
        namespace: str,
        checkpoint_id: str,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> None:
        def make_task(draft: Draft) -> dict[str, Any]:
            task = draft.existing or {"path": "", "writes": []}
            by_index = {write[0]: write for write in task["writes"]}
            for position, (channel, value) in enumerate(writes):
                # An error or interrupt replaces the last one. Of other writes, the first stands.
                index = WRITES_IDX_MAP.get(channel, position)
                if index < 0 or index not in by_index:
                    by_index[index] = [index, channel, _pack(draft, channel, value)]
            return {"path": task["path"] or task_path, "writes": list(by_index.values())}

        space = namespace_segment(namespace)
        self._thread.write(
            f"{checkpoint_path(space, checkpoint_id)}/{TASK}{segment(task_id)}",
            make_task,
            self._codec,
            partial(self._recall, space, None),
        )

    def get(self, namespace: str, checkpoint_id: str | None) -> CheckpointTuple | None:
        def read(generation: Generation) -> CheckpointTuple | None:
            saved = generation.find(namespace_segment(namespace), checkpoint_id)
            return self._load(saved, self._thread.memory.catalog(generation)) if saved else None

        return self._thread.read(read)

    def listings(
        self, namespace: str | None, checkpoint_id: str | None, before: str | None
    ) -> list[Iterator[Saved]]:
        """Each namespace's checkpoints, newest first and not yet loaded."""
        if namespace is not None:
            spaces = [namespace_segment(namespace)]
        else:
            spaces = self._thread.read(Generation.spaces) or []
        if not checkpoint_id:
            return [self._pages(space, before) for space in spaces]
        if before and checkpoint_id >= before:
            return []
        finders = (partial(Generation.find, space=s, checkpoint_id=checkpoint_id) for s in spaces)
        return [iter([saved]) for find in finders if (saved := self._thread.read(find))]

    def load(self, listed: Saved) -> CheckpointTuple | None:
        """None if it was deleted since it was listed."""

        def read(generation: Generation) -> CheckpointTuple | None:
            is_fresh = generation is listed.generation
            saved = listed if is_fresh else generation.find(listed.space, listed.id)
            return self._load(saved, None) if saved else None

        return self._thread.read(read, listed.generation)

    def metadata(self, saved: Saved) -> dict[str, Any]:
        stored = saved.state["metadata"] if saved.state else {}
        return {key: self._plain.decode(tree) for key, tree in stored.items()}

    def delta_history(
        self, namespace: str, checkpoint_id: str | None, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        def read(generation: Generation) -> dict[str, DeltaChannelHistory]:
            saved = generation.find(namespace_segment(namespace), checkpoint_id)
            traced = deltas.trace(saved, channels, deltas.ancestors(saved)) if saved else {}
            catalog = self._thread.memory.catalog(generation)
            histories = generation.pieces.unpack(self._codec, list(traced.values()), catalog)
            for channel, history in zip(traced, histories, strict=True):
                history["writes"] = [(task, channel, value) for task, value in history["writes"]]
            return dict(zip(traced, histories, strict=True))

        found = self._thread.read(read) or {}
        return {channel: found.get(channel, {"writes": []}) for channel in channels}

    def transcript(self, namespace: str, ref: _TranscriptRef) -> _Transcript:
        def read(generation: Generation) -> _Transcript | None:
            catalog = self._thread.memory.catalog(generation)
            return transcripts.load(generation, space, ref, self._codec, catalog)

        space = namespace_segment(namespace)
        if (transcript := self._thread.read(read)) is None:
            raise Invalid(f"Transcript {ref.transcript_id} does not have {ref.head} entries.")
        return transcript

    def _pages(self, space: str, before: str | None) -> Iterator[Saved]:
        def read(generation: Generation) -> list[Saved]:
            return list(islice(generation.newest_first(space, before), size))

        size = 2
        page = self._thread.read(read)
        while page:
            yield from page
            if len(page) < size:
                return
            before, size = page[-1].id, min(size * 4, LARGEST_PAGE)
            page = self._thread.read(read, page[-1].generation)

    def _load(self, saved: Saved, catalog: Catalog | None) -> CheckpointTuple:
        assert saved.state
        namespace, parent_id, trees = (
            saved.state[key] for key in ("namespace", "parent", "values")
        )
        writes = deltas.ordered_writes(saved)
        values, written = saved.generation.pieces.unpack(
            self._codec, [list(trees.values()), [tree for _, _, tree in writes]], catalog
        )
        checkpoint = self._plain.decode(saved.state["checkpoint"])
        checkpoint.update(id=saved.id, channel_values=dict(zip(trees, values, strict=True)))
        return CheckpointTuple(
            self._config(namespace, saved.id),
            checkpoint,
            cast(CheckpointMetadata, self.metadata(saved)),
            self._config(namespace, parent_id) if parent_id else None,
            [(task, name, value) for (task, name, _), value in zip(writes, written, strict=True)],
        )

    def _recall(
        self, space: str, checkpoint_id: str | None, generation: Generation, catalog: Catalog
    ) -> None:
        # Only an economy: without it, this write stores its state again.
        with suppress(Invalid, NotFound):
            if saved := generation.find(space, checkpoint_id):
                self._load(saved, catalog)

    def _config(self, namespace: str, checkpoint_id: str) -> RunnableConfig:
        return {
            "configurable": {
                "thread_id": self._thread.id,
                "checkpoint_ns": namespace,
                "checkpoint_id": checkpoint_id,
            }
        }
