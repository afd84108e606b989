"""Puts that no rule has a say in, which become a batch without a draft.

On a board with no lock, schema, subscription or ticket, only its version can refuse a put, and the
store checks that. If anything is otherwise, the batch is stale and the rules decide after all.
"""

from collections.abc import Sequence
from typing import Any

from swarmboard.model.batch import Batch, Topic
from swarmboard.model.rows import KEEP, NEXT, Space
from swarmboard.model.values import text_of
from swarmboard.rules.command import Command
from swarmboard.rules.draft import EVENT_BYTES, Source
from swarmboard.rules.state import CONSULTED, Put

_CONSULTED = CONSULTED | {Space.TICKET}
_CHANGE = int(Topic.CHANGE)


def plain_puts(
    commands: Sequence[Command[Any]], source: Source, horizon: int, room: int
) -> tuple[Batch, list[Any]] | None:
    """The batch and decisions that a hopeful draft would give, in at most `room` bytes, or None."""
    known = source.known_empty
    if type(commands[0]) is not Put or not known.spaces >= _CONSULTED:
        return None
    newest = source.head().revision
    rows: dict[str, tuple[Any, ...]] = {}
    events: list[tuple[Any, ...]] = []
    decisions: list[Any] = []
    for commit, put in enumerate(commands, 1):
        if type(put) is not Put or put.ttl or (put.turn and put.turn.ticket is not None):
            return None
        by, key = put.by, put.key
        room -= EVENT_BYTES + len(put.value)
        if by.claim is not None or by.locks or not 0 < put.version <= newest:
            return None
        if key in rows or room < 0:
            return None
        version, value, expires = NEXT + commit, text_of(put.value), KEEP if put.keep_ttl else None
        rows[key] = (Space.ENTRY, key, version, value, expires, by.agent, put.version)
        events.append((commit, 0, "put", key, by.task, by.agent, value, put.reason, None))
        decisions.append((version, value))
    batch = Batch(
        setup=known.setup, holds=known.holds, horizon=horizon, replaced=[*rows.values()],
        events=events, revisions=len(events), topics=_CHANGE,
    )  # fmt: skip
    return batch, decisions
