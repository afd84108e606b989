"""Boards that nobody sees: copies being filled, and dropped boards being emptied.

So a board appears and disappears in one transaction, whatever its size. If a process dies midway,
the next fork, import or drop in that database clears up after it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swarmboard.engine.history import batches
from swarmboard.engine.reader import Reader
from swarmboard.model import limits
from swarmboard.model.errors import Error, NotFound
from swarmboard.store.base import Store

#: Hidden boards have names that are too long for a user's.
IS_HIDDEN = f"length(name) > {limits.NAME_BYTES}"

_UNTOUCHED_FOR = 3600 * 1_000_000
_HIDDEN = f"SELECT id, name, time FROM swarmboard.boards WHERE id <> $1 AND {IS_HIDDEN}"
# The row of a dropped board gives way to one that names its id, for as long as it has other rows.
_BURY = """
INSERT INTO swarmboard.boards (name) SELECT $2 FROM swarmboard.boards WHERE id = $1 AND {}
ON CONFLICT DO NOTHING
"""
_REMOVE = "DELETE FROM swarmboard.boards WHERE id = $1 AND {}"


def _name(state: str, tag: object) -> str:
    return f"{state} {tag}".ljust(limits.NAME_BYTES + 1)


@contextmanager
def hidden_copy(reader: Reader) -> Iterator[int]:
    """A new hidden board beside the reader's. It is dropped unless the block gives it a name."""
    store = reader.store
    clear_up(reader)
    copy = store.open_board(_name("copying", os.urandom(16).hex()), create=True)
    try:
        store.run(copy, [])  # sets its time
        yield copy
    except BaseException:
        with suppress(Error):
            drop(store, copy, IS_HIDDEN)
        raise


def drop(store: Store, board: int, condition: str = "true") -> None:
    """Drop a board whose row meets the condition."""
    grave = _name("dropped", board)
    with suppress(NotFound):  # after a lost reply, it finds the board gone
        store.run(board, [(_BURY.format(condition), [grave]), (_REMOVE.format(condition), ())])
    with suppress(NotFound):  # it did not meet the condition, or another process has finished
        _empty(store, store.open_board(grave, create=False), board)


def clear_up(reader: Reader) -> None:
    """Finish what dead processes left: drops, and copies that nobody has added to for an hour."""
    store = reader.store
    for hidden, name, touched in reader.rows(_HIDDEN):
        state, tag = name.split()
        with suppress(NotFound):
            if state == "dropped":
                _empty(store, hidden, int(tag))
            elif not touched:
                store.run(hidden, [])
            # By its own clock, as a test may have moved the reader's.
            elif store.read(hidden, "", ())[0].now - touched > _UNTOUCHED_FOR:
                drop(store, hidden, IS_HIDDEN)


def _empty(store: Store, grave: int, board: int) -> None:
    for table in store.bulk.tables:
        start: tuple[object, ...] = ()
        while True:
            some = store.bulk.delete_some(table, board, start, batches.ROWS)
            (deleted,) = batches.run_batch(store, grave, [some])
            if len(deleted) < batches.ROWS:
                break
            start = max(deleted)
    store.run(grave, [(_REMOVE.format("true"), ())])
