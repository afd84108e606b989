"""Reading tokens."""

from hmac import compare_digest
from typing import ClassVar

from swarmboard.engine.reader import RECORDS, Query, Reader
from swarmboard.model.rows import Record, Space
from swarmboard.rules.tokens import ID_LENGTH, Grant, Token, load_stored, token_of

_ON_ANY_BOARD = f"""
SELECT name, (
    SELECT value FROM swarmboard.records WHERE board = b.id AND space = '{Space.TOKEN}' AND key = $2
) AS stored FROM swarmboard.boards b WHERE $1 > 0
"""


class Tokens(Query[list[Token]]):
    """The board's tokens, oldest first."""

    def run(self, reader: Reader) -> list[Token]:
        records = [Record(*row) for row in reader.rows(f"{RECORDS} AND space = $2", Space.TOKEN)]
        return [
            token_of(record.key, grant, record.time)
            for record in sorted(records, key=lambda record: record.time)
            if (grant := load_stored(record.value or "").grant)
        ]


class FindToken(Query[tuple[str, Grant] | None]):
    """The board that a token is for, among all of the database, and what it allows there."""

    quick: ClassVar[bool] = True
    digest: str

    def run(self, reader: Reader) -> tuple[str, Grant] | None:
        sql = f"SELECT * FROM ({_ON_ANY_BOARD}) AS found WHERE stored IS NOT NULL"
        for board, value in reader.rows(sql, self.digest[:ID_LENGTH]):
            stored = load_stored(value)
            if stored.grant is not None and compare_digest(stored.digest, self.digest):
                return board, stored.grant
        return None
