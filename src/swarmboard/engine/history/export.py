"""Exporting a board as JSON Lines."""

from collections.abc import Generator
from contextlib import closing
from typing import ClassVar

import msgspec
from msgspec import Raw

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history.lines import (
    FORMAT,
    LEFT_OUT,
    ROWS,
    End,
    Header,
    Line,
    RecordRow,
    Row,
)
from swarmboard.engine.queries.state import Revision
from swarmboard.model.values import ABSENT
from swarmboard.store.base import board_dropped

_encode = msgspec.json.Encoder().encode


def _select(kind: type[Row]) -> str:
    shared = f"AND space NOT IN {LEFT_OUT}" if kind is RecordRow else ""
    return f"""SELECT {", ".join(kind.__struct_fields__)} FROM swarmboard.{kind.table}
        WHERE board = $1 {shared} ORDER BY {", ".join(kind.order)}"""


_QUERIES = [
    "SELECT name, revision, floor, time, positions FROM swarmboard.heads WHERE id = $1",
    *map(_select, ROWS),
]


class Export(Procedure[Generator[bytes, None, None]]):
    """The whole board from one snapshot, as lines of JSON, without its tokens."""

    writes: ClassVar[bool] = False

    def perform(self, engine: Engine) -> Generator[bytes, None, None]:
        engine.call(Revision())
        return _lines(engine)


def _lines(engine: Engine) -> Generator[bytes, None, None]:
    with closing(engine.store.snapshot(engine.board, _QUERIES)) as rows:
        first = next(rows, None)
        if first is None or first[0]:
            raise board_dropped()
        header = Header(FORMAT, *first[1])
        yield _line(header)
        count = 0
        for query, row in rows:
            kind = ROWS[query - 1]
            plain, texts = row[: -kind.json_fields], row[-kind.json_fields :]
            yield _line(kind(*plain, *[ABSENT if text is None else Raw(text) for text in texts]))
            count += 1
    yield _line(End(count, header.revision))


def _line(line: Line) -> bytes:
    # In JSON, a raw line break can only be white space.
    return _encode(line).replace(b"\n", b" ") + b"\n"
