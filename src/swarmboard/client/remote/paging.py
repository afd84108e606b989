"""Listings travel in pages, so that no request makes a server hold a whole board."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from swarmboard.client.remote.encoding import to_json
from swarmboard.engine.queries.log import Events, Log
from swarmboard.engine.queries.state import Page, Scan
from swarmboard.engine.queries.streams import Items, Read, Streams
from swarmboard.engine.queries.tasks import Tasks
from swarmboard.model.errors import Compacted

Listing = Scan | Read | Streams | Tasks | Log

#: One reply holds no more than this.
MOST_ROWS = 10_000
#: The client asks for this many first, and then for as many of their size as fit in `PAGE_BYTES`.
FIRST_ROWS = 256
PAGE_BYTES = 16 * 2**20


def may_overflow(listing: Listing) -> bool:
    return listing.limit is None or listing.limit > MOST_ROWS


def rows_of(result: Any) -> list[Any]:
    match result:
        case Page(entries=rows) | Items(items=rows) | Events(events=rows):
            return rows
    return result  # type: ignore[no-any-return]


def in_pages(ask: Callable[[Listing], Any], listing: Listing) -> Any:
    """The whole result. Entries and items are all as of the first page's revision."""
    # Tasks and streams are one snapshot only within a page, so theirs are as long as can be.
    if isinstance(listing, Scan | Read | Log):
        with suppress(Compacted):  # if a compaction overtakes short pages, long ones may outrun it
            return _gathered(ask, listing, by_bytes=True)
    return _gathered(ask, listing, by_bytes=False)


def _gathered(ask: Callable[[Listing], Any], listing: Listing, *, by_bytes: bool) -> Any:
    rows: list[Any] = []
    wanted, outdated = listing.limit, False
    size = FIRST_ROWS if by_bytes else MOST_ROWS
    while True:
        size = min(size, MOST_ROWS, MOST_ROWS if wanted is None else wanted - len(rows))
        page = ask(replace(listing, limit=size))
        found = rows_of(page)
        rows += found
        outdated = outdated or getattr(page, "outdated", False)
        has_more = page.more if isinstance(page, Events) else len(found) == size
        if not has_more or len(rows) == wanted:
            found[:] = rows
            return replace(page, outdated=True) if outdated else page
        listing = _beyond(listing, page)
        if by_bytes:
            size = max(1, len(found) * PAGE_BYTES // len(to_json(found)))


def _beyond(listing: Listing, page: Any) -> Listing:
    match listing:
        case Scan():
            return replace(listing, after=page.entries[-1].key, at=page.revision)
        case Read():
            return replace(listing, after=page.items[-1].position, at=page.revision)
        case Streams():
            return replace(listing, after=page[-1].name)
        case Tasks():
            return replace(listing, after=page[-1].id)
        case Log():
            return replace(listing, after=page.cursor)
