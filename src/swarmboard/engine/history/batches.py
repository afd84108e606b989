"""Long upkeep is done in short transactions, between those of live work."""

import time
from collections.abc import Sequence

from swarmboard.store.base import Rows, Statement, Store

ROWS = 1000


def run_batch(store: Store, board: int, statements: Sequence[Statement]) -> list[Rows]:
    results = store.run(board, statements)
    # Python's locks are not fair: a thread that waits for the store needs a moment to take it.
    time.sleep(0.0002)
    return results
