"""Walk the keys under a path without reading them all at once."""

from collections.abc import Iterator

from swarmboard import Board, Entry

LARGEST_PAGE = 512
LAST_CHARACTER = "\U0010ffff"


def entries(
    board: Board, path: str, *, after: str | None = None, reverse: bool = False, expect: int = 8
) -> Iterator[Entry]:
    """The entries under `path`, in pages that start at `expect` entries and grow."""
    limit = min(expect, LARGEST_PAGE)
    while True:
        page = board.scan(path, after=after, limit=limit, reverse=reverse)
        yield from page
        if len(page) < limit:
            return
        after, limit = page[-1].key, min(limit * 4, LARGEST_PAGE)


def children(board: Board, path: str) -> Iterator[str]:
    """Each segment directly under `path` that has entries below it, for one read each."""
    after = None
    while page := board.scan(path, after=after, limit=1):
        after = page[0].key
        child, separator, _ = after[len(path) + 1 :].partition("/")
        if separator:
            yield child
            after = max(after, f"{path}/{child}/{LAST_CHARACTER}")
