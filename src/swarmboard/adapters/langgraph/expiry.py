"""Erasing expired items from history. The board deletes them by itself, but logs their values."""

import logging
import math
import time
from collections.abc import Iterator
from posixpath import join

from langgraph.store.base import TTLConfig

from swarmboard import Board, Compacted, Error

_DEFAULT_MINUTES = 5
_PAGE_EVENTS = 1000
# With nothing to erase, a sweep notes its place only once that spares the next one a long read.
_REVISIONS_PER_MARK = 1000

logger = logging.getLogger("swarmboard")


class Sweeper:
    def __init__(self, board: Board, path: str, roots: tuple[str, str], config: TTLConfig) -> None:
        self._board, self._roots = board, roots
        #: Holds the revision up to which all processes' sweeps have got.
        self._mark = join(path, "swept")
        self._pause = 60 * (config.get("sweep_interval_minutes") or _DEFAULT_MINUTES)
        self._due = -math.inf

    def sweep_if_due(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + self._pause
            try:
                self.sweep()
            except Error as error:  # the call that it follows has succeeded
                logger.warning("Expired items could not be erased from history: %s", error)

    def sweep(self) -> int:
        """Returns how many items it erased."""
        mark, revision = self._board.get(self._mark), self._board.revision()
        start: int = mark.value if mark else 0
        values, notes = (self._erase(root, start) for root in self._roots)
        if values or notes or revision - start >= _REVISIONS_PER_MARK:
            self._board.update(self._mark, lambda old: max(old, revision), default=0)
        return values

    def _erase(self, root: str, start: int) -> int:
        count = 0
        for expired in self._expired(root, start):
            self._board.purge(expired, deleted=True)
            count += len(expired)
        return count

    def _expired(self, root: str, start: int) -> Iterator[set[str]]:
        after: int | str | None = start
        while True:
            try:
                page = self._board.log(after=after, path=root, type="delete", limit=_PAGE_EVENTS)
            except Compacted:  # a compaction drops the values of the deletes that it passes
                after = None
                continue
            if keys := {event.key for event in page if event.key and event.reason == "expired"}:
                yield keys
            if len(page) < _PAGE_EVENTS:
                return
            after = page[-1].cursor
