"""Importing an export. It fills a hidden board, which then takes the place of the empty one."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history import batches
from swarmboard.engine.history.hidden import IS_HIDDEN, hidden_copy
from swarmboard.engine.history.lines import ROWS, Row
from swarmboard.engine.history.parsing import Parser
from swarmboard.engine.queries.state import Revision
from swarmboard.model.errors import Conflict, NotFound
from swarmboard.model.rows import Space
from swarmboard.rules.command import Caller
from swarmboard.store.base import NOW, Statement, Store
from swarmboard.store.bulk import Given
from swarmboard.store.tables import FIRST_EXPIRY

_BATCH_BYTES = 4 * 2**20
_SET_HEAD = f"""
UPDATE swarmboard.boards SET revision = $2, floor = $3, positions = $4,
    alarm = coalesce(({FIRST_EXPIRY}), alarm)
WHERE id = $1
"""
# These run on the empty board, and $2 is the copy.
_IS_UNUSED = "(SELECT revision FROM swarmboard.boards WHERE id = $1) = 0"
_HAND_OVER_CLOCK = f"""
UPDATE swarmboard.boards SET time = greatest({NOW}, $3),
    manual_clock = (SELECT manual_clock FROM swarmboard.boards WHERE id = $1),
    alarm = least(alarm, (SELECT alarm FROM swarmboard.boards WHERE id = $1))
WHERE id = $2 AND {_IS_UNUSED}
"""
_REMOVE = """
DELETE FROM swarmboard.boards
WHERE id = $1 AND revision = 0 AND EXISTS (SELECT 1 FROM swarmboard.boards WHERE id = $2)
"""
_IS_REMOVED = "NOT EXISTS (SELECT 1 FROM swarmboard.boards WHERE id = $1)"
_PUBLISH = f"UPDATE swarmboard.boards SET name = $3 WHERE id = $2 AND {_IS_REMOVED}"
_HAND_OVER_TOKENS = f"""
UPDATE swarmboard.records SET board = $2
WHERE board = $1 AND space IN ('{Space.TOKEN}', '{Space.RECEIPT}') AND {_IS_REMOVED}
"""
_IS_PUBLISHED = f"SELECT 1 FROM swarmboard.boards WHERE id = $1 AND NOT {IS_HIDDEN}"


def _type_of(field: msgspec.inspect.Field) -> type:
    kinds = getattr(field.type, "types", [field.type])
    return int if any(isinstance(kind, msgspec.inspect.IntType) for kind in kinds) else str


def _columns(kind: type[Row]) -> dict[str, type]:
    info: Any = msgspec.inspect.type_info(kind)
    return {field.name: _type_of(field) for field in info.fields}


class Import(Procedure[int]):
    """Fill a board that is at revision 0 from an export, all or nothing. Gives its revision."""

    by: Caller
    #: The export's bytes, cut anywhere.
    lines: Iterable[bytes]

    def perform(self, engine: Engine) -> int:
        if engine.call(Revision()):
            raise _in_use(engine)
        store, parser = engine.store, Parser(self.lines)
        with hidden_copy(engine.reader()) as copy:
            _fill(store, copy, parser)
            header = parser.header
            store.run(copy, [(_SET_HEAD, [header.revision, header.floor, header.positions])])
            swap: list[Statement] = [
                (_HAND_OVER_CLOCK, [copy, header.time]),
                (_REMOVE, [copy]),
                (_PUBLISH, [copy, engine.board_name]),
                (_HAND_OVER_TOKENS, [copy]),
                *(
                    (f"DELETE FROM swarmboard.{table} WHERE board = $1 AND {_IS_REMOVED}", ())
                    for table in store.bulk.tables
                ),
            ]
            with suppress(NotFound):  # after a lost reply, it finds the empty board gone
                store.run(engine.board, swap)
            if not store.read(copy, _IS_PUBLISHED, ())[1]:
                raise _in_use(engine)
        engine.follow(copy)
        return header.revision


def _in_use(engine: Engine) -> Conflict:
    return Conflict(
        f"The board {engine.board_name!r} has been written to, and an import needs an empty one. "
        "Import under a new name, or drop this board first. Nothing was imported."
    )


def _fill(store: Store, copy: int, parser: Parser) -> None:
    columns = {kind: _columns(kind) for kind in ROWS}
    batch: dict[type[Row], list[tuple[Any, ...]]] = {}
    count = size = 0

    def send() -> None:
        inserts = [store.bulk.insert(Given(columns[k], rows), k.table) for k, rows in batch.items()]
        batches.run_batch(store, copy, inserts)
        batch.clear()

    for kind, row, length in parser.rows():
        batch.setdefault(kind, []).append(row)
        count, size = count + 1, size + length
        if count == batches.ROWS or size > _BATCH_BYTES:
            send()
            count = size = 0
    send()
