"""Find the history that LangGraph replays to rebuild a `DeltaChannel`."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NotRequired, TypedDict

from langgraph.checkpoint.base import writes_sort_key

from swarmboard import NotFound
from swarmboard.adapters.langgraph.codec import Tree
from swarmboard.adapters.langgraph.threads import Saved


class History(TypedDict):
    writes: list[list[Any]]  # task id and tree, oldest first
    seed: NotRequired[Tree]


def ordered_writes(saved: Saved) -> list[tuple[str, str, Tree]]:
    """Task id, channel and tree of each pending write, in the order that LangGraph applies them."""
    writes = [
        (writes_sort_key(task["path"], task_id, index), (task_id, channel, tree))
        for task_id, task in saved.tasks.items()
        for index, channel, tree in task["writes"]
    ]
    return [write for _, write in sorted(writes, key=lambda each: each[0])]


def ancestors(saved: Saved) -> Iterator[Saved]:
    """Read a checkpoint's parents, nearest first, a page at a time."""
    older: Iterator[Saved] = iter(())
    while saved.state and (parent_id := saved.state["parent"]):
        parent = next(older, None)
        if parent is None or parent.id != parent_id:  # the start, or another branch is in between
            parent = saved.generation.find(saved.space, parent_id)
            older = saved.generation.newest_first(saved.space, before=parent_id)
        if parent is None:
            return
        yield parent
        saved = parent


def trace(saved: Saved, channels: Collection[str], parents: Iterable[Saved]) -> dict[str, History]:
    """Each channel's last stored value among `parents`, and the writes since."""
    histories = {channel: History(writes=[]) for channel in channels}
    wanted = set(channels)
    parents = iter(parents)
    while wanted and saved.state:
        # A checkpoint whose parent was deleted carries what it needs of their history.
        if (carried := saved.state.get("history")) is not None:
            for channel in wanted & carried.keys():
                newer = histories[channel]["writes"]
                histories[channel] = carried[channel] | {
                    "writes": newer + carried[channel]["writes"][::-1]
                }
            break
        if (parent := next(parents, None)) is None:
            _refuse_a_gap(saved, wanted)
            break
        assert parent.state
        for task_id, channel, tree in reversed(ordered_writes(parent)):
            if channel in wanted:
                histories[channel]["writes"].append([task_id, tree])
        for channel in wanted & parent.state["values"].keys():
            histories[channel]["seed"] = parent.state["values"][channel]
            wanted.remove(channel)
        saved = parent
    for history in histories.values():
        history["writes"].reverse()
    return histories


def counted_channels(saved: Saved) -> set[str]:
    """The channels that LangGraph's own bookkeeping shows to be delta channels."""
    return set(
        saved.state["metadata"].get("counters_since_delta_snapshot", ()) if saved.state else ()
    )


def _refuse_a_gap(oldest: Saved, wanted: set[str]) -> None:
    assert oldest.state
    lost = wanted & counted_channels(oldest) & oldest.state["checkpoint"]["channel_versions"].keys()
    if lost and oldest.state["parent"]:
        raise NotFound(
            f"The history of {min(lost)!r} is incomplete: checkpoint {oldest.state['parent']} was "
            "deleted while a run was building on it. Use another checkpoint, or delete the thread."
        )
