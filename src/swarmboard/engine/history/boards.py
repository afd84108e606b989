"""Listing and dropping boards."""

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history import hidden
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.history import BoardInfo
from swarmboard.model.results import as_optional_datetime
from swarmboard.rules.command import Caller

_BOARDS = f"""
SELECT name, revision, floor, (
    SELECT time FROM swarmboard.log WHERE board = b.id AND revision = b.revision AND seq = 0
) FROM swarmboard.heads b WHERE NOT {hidden.IS_HIDDEN} AND $1 > 0
"""


class Boards(Query[list[BoardInfo]]):
    """The boards of this board's database, by name."""

    def run(self, reader: Reader) -> list[BoardInfo]:
        return [
            BoardInfo(name, revision, floor, as_optional_datetime(time))
            for name, revision, floor, time in sorted(reader.rows(_BOARDS))
        ]


class Drop(Procedure[None]):
    """Delete the board with all that is on it, history included."""

    by: Caller

    def perform(self, engine: Engine) -> None:
        hidden.clear_up(engine.reader())
        hidden.drop(engine.store, engine.board)
        engine.follow(engine.board)  # so that its waiters learn of it now
