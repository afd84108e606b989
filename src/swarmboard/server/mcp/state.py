"""Tools for entries and streams."""

from typing import Any, Literal

from msgspec import UNSET

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.model.errors import Invalid
from swarmboard.model.results import Entry, Item, Stream
from swarmboard.server.mcp.leases import REASON, UNDER, under
from swarmboard.server.mcp.replies import (
    LIMIT,
    VALUE_BYTES,
    members,
    next_part,
    page,
    shown_entry,
    shown_item,
)
from swarmboard.server.mcp.tool import Argument, Reply, tool

_AFTER = "The `next_after` of the page before."


@tool(
    "get",
    key=Argument("Such as `plans/api`.", str | None, None),
    more=Argument("Instead of a key: the `more` of a cut value, from any tool.", str | None, None),
)
async def get(board: AsyncBoard, given: Any) -> Reply:
    """Read an entry's value and version. Version 0 means that it does not exist. In any reply, a
    long value comes as `value_cut` (or `context_cut`, ...) with the start of its JSON: pass its
    `more` here for the next part."""
    if (given.key is None) == (given.more is None):
        raise Invalid("Give either a `key` or a `more`.")
    if given.more is not None:
        return await next_part(board, given.more)
    return await current(board, given.key)


@tool(
    "scan",
    path="Such as `findings`. Whole segments, no wildcards. Empty for the whole board.",
    streams=Argument("List the streams instead, with their lengths.", bool, False),
    after=_AFTER,
    limit=LIMIT,
)
async def scan(board: AsyncBoard, given: Any) -> Reply:
    """List the entries under a path in key order, with their values and versions. Use it to see
    what other agents have found or decided. With `next_after` in the reply, there are more."""

    async def streams(last: Stream | None, count: int) -> list[Stream]:
        return await board.streams(
            given.path, after=last.name if last else given.after, limit=count
        )

    async def entries(last: Entry | None, count: int) -> list[Entry]:
        return await board.scan(given.path, after=last.key if last else given.after, limit=count)

    if given.streams:
        found, stream = await page(streams, shown_stream, given.limit)
        return {"streams": found} | ({"next_after": stream.name} if stream else {})
    found, entry = await page(entries, shown_entry, given.limit)
    return {"entries": found} | ({"next_after": entry.key} if entry else {})


@tool(
    "put",
    key="Segments joined by `/`, such as `findings/auth/token-expiry`.",
    version="The version that you read, or 0 to create the entry.",
    value=Argument("Any JSON. Leave it out only to delete.", Any, UNSET),
    op=Argument(
        "`put` replaces the value. `merge` sets the members in `value` and removes those that are "
        "null (RFC 7396). `patch` applies a JSON Patch (RFC 6902). `delete` removes the entry.",
        Literal["put", "merge", "patch", "delete"],
        "put",
    ),
    reason=REASON,
    token=UNDER,
)
async def put(board: AsyncBoard, given: Any) -> Reply:
    """Write an entry, if it is still at `version`, and get its new version. If another agent wrote
    first, nothing is written and the error has the current value and version: work your change
    into that and put again. Change part of a large value with `op` merge."""
    if (given.op == "delete") != (given.value is UNSET):
        raise Invalid("Give a `value`, or `op` delete without one.")
    board = await under(board, given.token)
    if given.op == "delete":
        await board.delete(given.key, version=given.version, reason=given.reason)
        return {"key": given.key, "version": 0}
    write = getattr(board, given.op)
    entry = await write(given.key, given.value, version=given.version, reason=given.reason)
    return members(entry, "key version")


@tool(
    "append",
    stream="Its name, such as `chat/backend`. The first append makes it.",
    items=Argument("One or more JSON values.", list[Any]),
    token=UNDER,
)
async def append(board: AsyncBoard, given: Any) -> Reply:
    """Add items to the end of a stream: messages, findings, a running record. It needs no version
    and never conflicts, so prefer it to `put` for a list that several agents add to."""
    board = await under(board, given.token)
    return {"stream": given.stream, "length": await board.append(given.stream, given.items)}


@tool(
    "read",
    stream="Its name. `scan` with `streams` lists them.",
    after="Start beyond this position. Positions count from 1.",
    last="Only the newest items, this many.",
    limit=LIMIT,
)
async def read(board: AsyncBoard, given: Any) -> Reply:
    """Read a stream's items, oldest first. With `next_after` in the reply, there are more."""

    async def items(last: Item | None, count: int) -> list[Item]:
        if last is None:
            return await board.read(given.stream, after=given.after, last=given.last, limit=count)
        return await board.read(given.stream, after=last.position, limit=count)

    found, item = await page(items, lambda item: shown_item(given.stream, item), given.limit)
    return {"items": found} | ({"next_after": item.position} if item else {})


async def current(board: AsyncBoard, key: str) -> Reply:
    entry = await board.get(key)
    return {"key": key, "version": 0} if entry is None else shown_entry(entry, VALUE_BYTES)


def shown_stream(stream: Stream) -> Reply:
    return members(stream, "name length agent time")
