"""Statements over many given rows, which the shared SQL (see `store.base`) cannot express."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from swarmboard.store.base import Statement


class Given(Struct):
    """Rows to send along with a statement, whose SQL calls a column `x` `given_x`."""

    #: The type of each column: int or str.
    columns: Mapping[str, type]
    rows: Sequence[Sequence[Any]]


class Bulk(ABC):
    #: The tables with rows of a board, and their keys within it.
    tables: ClassVar[dict[str, tuple[str, ...]]] = {
        "records": ("space", "key"),
        "task_rows": ("id",),
        "log": ("revision", "seq"),
    }
    _address: ClassVar[str]

    @abstractmethod
    def table(self, given: Given) -> Statement:
        """The given rows, for a FROM clause. They take the parameters from `$2` on."""

    @abstractmethod
    def joined(self, given: Given, table: str, match: str, order: str = "") -> Statement:
        """For a FROM clause: each given row with the rows that it matches, called `found`.

        The given rows lead whatever the planner's statistics say, so each costs one index probe.
        To match through a secondary index, name an `order` that only it gives.
        """

    @abstractmethod
    def _among(self, addresses: str) -> str:
        """The condition that a row's address is one of those that a query selects."""

    def delete(self, given: Given, table: str, match: str, order: str = "") -> Statement:
        """Delete the rows of board `$1` that a given row matches. Selects 1 for each."""
        matched, params = self._matched(given, table, match, order)
        return f"DELETE FROM swarmboard.{table} WHERE {matched} RETURNING 1", params

    def update(self, given: Given, table: str, match: str, change: str) -> Statement:
        """Make the same change to each row of board `$1` that a given row matches."""
        matched, params = self._matched(given, table, match, "")
        return f"UPDATE swarmboard.{table} SET {change} WHERE {matched}", params

    def delete_some(self, table: str, board: int, start: Sequence[Any], limit: int) -> Statement:
        """Delete up to `limit` rows of any board from a key on, and select their keys.

        Without a start, each call would pass over the index entries that earlier ones left.
        """
        key = ", ".join(self.tables[table])
        places = ", ".join(f"${number}" for number in range(4, 4 + len(start)))
        onwards = f"AND ({key}) >= ({places})" if start else ""
        some = f"""SELECT {self._address} FROM swarmboard.{table}
            WHERE board = $2 {onwards} ORDER BY {key} LIMIT $3"""
        sql = f"DELETE FROM swarmboard.{table} WHERE {self._among(some)} RETURNING {key}"
        return sql, (board, limit, *start)

    def insert(self, given: Given, table: str) -> Statement:
        """Add rows to board `$1`, unless they are there, as after a lost reply."""
        source, params = self.table(given)
        values = ", ".join(f"given_{name}" for name in given.columns)
        sql = f"""INSERT INTO swarmboard.{table} (board, {", ".join(given.columns)})
            SELECT $1, {values} FROM {source} WHERE true ON CONFLICT DO NOTHING"""
        return sql, params

    def _matched(self, given: Given, table: str, match: str, order: str) -> Statement:
        source, params = self.joined(given, table, f"board = $1 AND {match}", order)
        return self._among(f"SELECT found.{self._address} FROM {source}"), params


class SqliteBulk(Bulk):
    _address = "rowid"

    def table(self, given: Given) -> Statement:
        columns = (f"value ->> {i} AS given_{name}" for i, name in enumerate(given.columns))
        return f"(SELECT {', '.join(columns)} FROM jsonb_each($2)) AS given", [list(given.rows)]

    def joined(self, given: Given, table: str, match: str, order: str = "") -> Statement:
        source, params = self.table(given)
        return f"{source} CROSS JOIN swarmboard.{table} AS found ON {match}", params

    def _among(self, addresses: str) -> str:
        return f"rowid IN ({addresses})"


class PostgresBulk(Bulk):
    tables = Bulk.tables | {"receipts": ("writer",)}
    _address = "ctid"

    def table(self, given: Given) -> Statement:
        arrays = ", ".join(
            f"${number}::{'bigint' if kind is int else 'text'}[]"
            for number, kind in enumerate(given.columns.values(), 2)
        )
        names = ", ".join(f"given_{name}" for name in given.columns)
        params = [[row[i] for row in given.rows] for i in range(len(given.columns))]
        return f"unnest({arrays}) AS given ({names})", params

    def joined(self, given: Given, table: str, match: str, order: str = "") -> Statement:
        source, params = self.table(given)
        ordered = f"ORDER BY {order}" if order else ""
        found = f"SELECT ctid, * FROM swarmboard.{table} AS found WHERE {match} {ordered} OFFSET 0"
        return f"{source}, LATERAL ({found}) AS found", params

    def _among(self, addresses: str) -> str:
        return f"ctid = ANY(ARRAY({addresses}))"
