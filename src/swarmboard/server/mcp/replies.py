"""Replies that fit a model's context: lists come in pages, and long values in parts."""

import re
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.remote.encoding import to_json
from swarmboard.engine.queries.log import parse_place
from swarmboard.model.checks import check_integer, shown
from swarmboard.model.errors import Conflict, Invalid
from swarmboard.model.results import Entry, Event, Item, Task
from swarmboard.server.mcp.tool import Argument, Reply

T = TypeVar("T")

#: Bytes of JSON for a value that was asked for, for one in a list, and for a whole list.
VALUE_BYTES, PREVIEW_BYTES, PAGE_BYTES = 12_000, 1_000, 16_000
LIMIT = Argument("At most this many. A page may hold fewer.", int, 50)

# Each may hold 16 MiB, of which a page shows only the start.
_LOADED_TOGETHER = 16
_PART = re.compile(r"(entry|item|task|event)\.([a-z]+):([0-9]{1,9}):([0-9a-f]{8}):(.+)", re.DOTALL)


def members(record: Any, names: str) -> Reply:
    """Those of a record's fields that are set."""
    return {name: value for name in names.split() if (value := getattr(record, name)) is not None}


def shown_entry(entry: Entry, room: int = PREVIEW_BYTES) -> Reply:
    return members(entry, "key version agent time") | _fit("entry.value", entry.key, entry, room)


def shown_item(stream: str, item: Item) -> Reply:
    name = f"{item.position}:{stream}"
    return members(item, "position agent time") | _fit("item.value", name, item, PREVIEW_BYTES)


def shown_task(task: Task, room: int = PREVIEW_BYTES) -> Reply:
    reply = members(task, "id kind status agent priority attempts max_attempts parent due")
    for field in ("context", "result", "error", "locks"):
        if getattr(task, field) not in (None, ()):
            own = room if field in ("context", "result") else PREVIEW_BYTES
            reply |= _fit(f"task.{field}", task.id, task, own)
    return reply


def shown_event(event: Event) -> Reply:
    reply = members(event, "revision type key position task agent time")
    for field in ("value", "reason"):
        if getattr(event, field) is not None:
            reply |= _fit(f"event.{field}", event.cursor, event, PREVIEW_BYTES)
    return reply


def first_few(name: str, records: Sequence[T], show: Callable[[T], Reply], room: int) -> Reply:
    """As many records as fit, and the number of the others."""
    kept: list[Reply] = []
    for reply in map(show, records):
        room -= len(to_json(reply))
        if room < 0 and kept:
            return {name: kept, f"{name}_left_out": len(records) - len(kept)}
        kept.append(reply)
    return {name: kept}


async def page(
    fetch: Callable[[T | None, int], Awaitable[Iterable[T]]], show: Callable[[T], Reply], limit: int
) -> tuple[list[Reply], T | None]:
    """What fits, and the last record of it if there are more.

    `fetch(last, count)` gives the records beyond `last`, or without it the first ones.
    """
    check_integer(limit, "limit", 1)
    kept: list[Reply] = []
    last, room = None, PAGE_BYTES
    while True:
        count = min(_LOADED_TOGETHER, limit - len(kept) + 1)
        records = list(await fetch(last, count))
        for record in records:
            reply = show(record)
            room -= len(to_json(reply))
            if len(kept) == limit or (room < 0 and kept):
                return kept, last
            kept.append(reply)
            last = record
        if len(records) < count:
            return kept, None


async def next_part(board: AsyncBoard, reference: str) -> Reply:
    """The part of a value that an earlier part's `more` names."""
    match = _PART.fullmatch(reference)
    if match is None:
        raise Invalid(f"{shown(reference)} is not the `more` of a cut value. Copy it exactly.")
    source, field, offset, checksum, name = match.groups()
    data = to_json(getattr(await _find(board, source, name), field, None))
    if _checksum(data) != checksum:
        raise Conflict(f"The {source} {shown(name)} has changed since its first part was read.")
    return _part(f"{source}.{field}", name, data, int(offset), VALUE_BYTES)


def _fit(place: str, name: str, record: Any, room: int) -> Reply:
    """A field, or its first part under another name, so that none takes it for the whole."""
    field = place.partition(".")[2]
    value = getattr(record, field)
    data = to_json(value)
    if len(data) <= room:
        return {field: value}
    return {f"{field}_cut": _part(place, name, data, 0, room)}


def _part(place: str, name: str, data: bytes, offset: int, room: int) -> Reply:
    # A character that is split here is left for the next part.
    text = data[offset : offset + room].decode(errors="ignore")
    while (size := len(to_json(text))) > room:
        text = text[: len(text) * room // size]
    end = offset + len(text.encode())
    part = {"json": text, "bytes_left": max(0, len(data) - end)}
    if end < len(data):
        part["more"] = f"{place}:{end}:{_checksum(data)}:{name}"
    return part


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


async def _find(board: AsyncBoard, source: str, name: str) -> Entry | Item | Task | Event | None:
    if source == "entry":
        return await board.get(name)
    if source == "task":
        return await board.task(name)
    if source == "event":
        revision, seq = parse_place(name, whole=0)
        before = f"{revision}.{seq - 1}" if seq else revision - 1
        return next(iter(await board.log(after=before, limit=1)), None)
    match = re.fullmatch(r"([0-9]{1,12}):(.+)", name, re.DOTALL)
    items = await board.read(match[2], positions=[int(match[1])]) if match else []
    return next(iter(items), None)
