"""`BoardSaver`: LangGraph's checkpointer interface."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from itertools import islice, repeat
from posixpath import join
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

from swarmboard import AsyncBoard, Board, Invalid
from swarmboard.adapters.boards import check_board
from swarmboard.adapters.langgraph import rewrite
from swarmboard.adapters.langgraph.checkpoints import Checkpoints
from swarmboard.adapters.langgraph.codec import Codec, SealedCodec
from swarmboard.adapters.langgraph.threads import Saved, Thread, Threads


class BoardSaver(BaseCheckpointSaver[Any]):
    """Saves a graph's checkpoints on a board, storing each message once.

    Serves sync and async graphs alike, from a `Board` or an `AsyncBoard`.

    Args:
        path: Threads are kept under `<path>/threads`.
        trusted: Classes whose constructors may run on stored data. Pydantic models, dataclasses,
            named tuples and enums need not be listed, unless they hold more than their fields.
        serde: A LangGraph serializer to store every value with, such as one that encrypts. It
            then decides what code a load may run.
    """

    def __init__(
        self,
        board: Board | AsyncBoard,
        *,
        path: str = "langgraph",
        trusted: Collection[type] = (),
        serde: SerializerProtocol | None = None,
    ) -> None:
        if trusted and serde:
            raise Invalid(
                "`trusted` has no effect on a `serde`, which has its own list of classes."
            )
        self._plain = Codec(trusted)
        super().__init__(serde=serde or self._plain.serde)
        self._threads = Threads(check_board(board).sync(), join(path, "threads"))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._of(config).get(_namespace(config), get_checkpoint_id(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Checkpoints, newest first. Without a `thread_id`, those of every thread."""
        scope = (config or {}).get("configurable", {})
        threads = [self._threads[scope["thread_id"]]] if "thread_id" in scope else self._threads
        before_id = get_checkpoint_id(before) if before else None
        listings = [
            zip(listing, repeat(owner))
            for owner in map(self._checkpoints, threads)
            for listing in owner.listings(
                scope.get("checkpoint_ns"), scope.get("checkpoint_id"), before_id
            )
        ]
        matches = (
            loaded
            for saved, owner in heapq.merge(*listings, key=lambda pair: pair[0].id, reverse=True)
            if _matches(owner.metadata(saved), filter or {}) and (loaded := owner.load(saved))
        )
        yield from islice(matches, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._of(config).put(
            _namespace(config),
            get_checkpoint_id(config),
            checkpoint,
            get_checkpoint_metadata(config, metadata),
            new_versions,
        )

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        checkpoint_id = config["configurable"]["checkpoint_id"]
        self._of(config).put_writes(_namespace(config), checkpoint_id, writes, task_id, task_path)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._of(config).delta_history(
            _namespace(config), get_checkpoint_id(config), channels
        )

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return self._of(config).transcript(_namespace(config), ref)

    def delete_thread(self, thread_id: str) -> None:
        """Delete the thread, and erase it from the board's history."""
        thread = self._threads[thread_id]
        thread.board.purge(thread.path)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Purge the checkpoints of those runs. Looks through every thread to find them."""
        doomed = _names(run_ids, "run_ids")

        def others(everything: Sequence[Saved]) -> Sequence[Saved]:
            return [saved for saved in everything if self._run_of(saved) not in doomed]

        for thread in self._threads if doomed else ():
            rewrite.keep(thread, others)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Purge all but the newest checkpoint of each namespace, or with `"delete"`, all."""
        if strategy not in ("keep_latest", "delete"):
            raise Invalid(f"The strategy must be 'keep_latest' or 'delete', not {strategy!r}.")
        for thread_id in _names(thread_ids, "thread_ids"):
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                rewrite.keep(self._threads[thread_id], rewrite.newest)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy every checkpoint to a thread that has none. The two then share nothing."""
        rewrite.copy(self._threads[source_thread_id], self._threads[target_thread_id])

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Plain numbers will do, as no value is found by its version."""
        if isinstance(current, str):  # a thread brought over from one of LangGraph's savers
            return f"{int(current.partition('.')[0]) + 1:032}"
        return (current or 0) + 1

    def with_allowlist(
        self, extra_allowlist: Collection[tuple[str, ...]]
    ) -> BaseCheckpointSaver[Any]:
        """The default codec runs no class's code, so only a `serde` has a list to add to."""
        return self if self.serde is self._plain.serde else super().with_allowlist(extra_allowlist)

    # Packing a state is work for the processor, so the async methods hand it all to a thread.

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        listing = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(next, listing, None):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(
            self.get_delta_channel_history, config=config, channels=channels
        )

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return await asyncio.to_thread(self.get_transcript, config=config, ref=ref)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    def _of(self, config: RunnableConfig) -> Checkpoints:
        return self._checkpoints(self._threads[config["configurable"]["thread_id"]])

    def _checkpoints(self, thread: Thread) -> Checkpoints:
        # LangGraph swaps `serde` on copies of a saver, so the codec is chosen for each call.
        codec = self._plain if self.serde is self._plain.serde else SealedCodec(self.serde)
        return Checkpoints(thread, codec, self._plain)

    def _run_of(self, saved: Saved) -> str | None:
        run_id = saved.state["metadata"].get("run_id") if saved.state else None
        return None if run_id is None else str(self._plain.decode(run_id))


def _namespace(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""


def _matches(metadata: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(metadata.get(key) == value for key, value in wanted.items())


def _names(names: Sequence[str], argument: str) -> set[str]:
    if isinstance(names, str):  # its characters would name other threads
        raise Invalid(f"`{argument}` must be a list of ids, not the string {names!r}.")
    return {str(name) for name in names}
