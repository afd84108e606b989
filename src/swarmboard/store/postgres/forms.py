"""The forms in which a procedure takes the parts of a batch, and how its statements read them.

A part is named as in `Batch`. `puts` stands for both the `replaced` rows and the `events` of a
batch that only replaces entries, which thus sends each value once.
"""

from abc import ABC, abstractmethod

from swarmboard.model.rows import NEXT, Space

_WRITTEN = "space, key, version bigint, value, expires bigint, agent"
_TASK = """id, kind, status, version bigint, claim bigint, expires bigint, agent, attempts int,
    gate int, context, result, detail"""
_COLUMNS = {
    "guards": "space, key, low bigint, high bigint",
    "ranges": "space, low, high, revision bigint",
    "replaced": f"{_WRITTEN}, expected bigint",
    "updated": f"{_TASK}, expected bigint",
    "records": _WRITTEN,
    "created": _WRITTEN,
    "rewritten": _WRITTEN,
    "erased": "space, key",
    "posted": f"{_TASK}, priority int, position bigint, root",
    "runs": """revision int, kind, priority int, position int, expires bigint, gate int, root,
        detail, agent, value, reason, first int, last int""",
    "members": "id, context",
    "events": "revision int, seq int, type, key, task, agent, value, reason, reads",
    "puts": "key, value, expected bigint, expires bigint, agent, task, reason, reads",
}
_OF_PUTS = {
    "replaced": f"'{Space.ENTRY}' AS space, {NEXT} + place AS version",
    "events": "place AS revision, 0 AS seq, 'put' AS type",
}


def _columns(part: str) -> list[tuple[str, str]]:
    named = (column.strip().partition(" ") for column in _COLUMNS[part].split(","))
    return [(name, kind or "text") for name, _, kind in named]


class Form(ABC):
    def __init__(self, *parts: str) -> None:
        self.parts = parts

    def has(self, part: str) -> bool:
        return self._holder(part) in self.parts

    def rows(self, part: str) -> str:
        """The part as a table `n`. For `runs` it has a row for each member."""
        if part == "runs":
            return f"({self._members(self._table(part))}) AS n"
        if self._holder(part) == "puts":
            return f"(SELECT *, {_OF_PUTS[part]} FROM {self._table('puts')}) AS n"
        return self._table(part)

    @property
    @abstractmethod
    def arguments(self) -> list[str]:
        """Their names and types."""

    @abstractmethod
    def matches(self, table: str, by_key: str) -> str:
        """The condition for the row `t` of a table. `by_key` names the table `{0}`."""

    @abstractmethod
    def all_or_none(self, part: str) -> str:
        """What follows an update that must find a row for each of the part's."""

    @abstractmethod
    def _table(self, part: str) -> str:
        """Its rows are numbered by `place`."""

    @abstractmethod
    def _members(self, runs: str) -> str: ...

    def _holder(self, part: str) -> str:
        return "puts" if "puts" in self.parts and part in _OF_PUTS else part


class Arrays(Form):
    """Each part is a text array of rows, but for `members`, whose array is flat."""

    @property
    def arguments(self) -> list[str]:
        return [f"p_{part} text[]" for part in self.parts]

    def matches(self, table: str, by_key: str) -> str:
        # As a join, a plan that was made for a small table would scan the board for each row.
        return f"t.ctid = (SELECT ctid FROM swarmboard.{table} r WHERE {by_key.format('r')})"

    def all_or_none(self, part: str) -> str:
        # `replaced` is written first, so if none of it is, there is nothing to undo.
        at_once = "EXIT writing WHEN v_count = 0;" if part == "replaced" else ""
        # An empty reply says stale.
        return f"""GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < array_length(p_{self._holder(part)}, 1) THEN
            {at_once} ROLLBACK; reply := ''; RETURN;
        END IF;"""

    def _table(self, part: str) -> str:
        # Subscripts cost half of what `unnest` does.
        selected = ", ".join(
            f"p_{part}[place][{number}]::{kind} AS {name}"
            for number, (name, kind) in enumerate(_columns(part), 1)
        )
        places = f"SELECT generate_series(1, array_length(p_{part}, 1)) AS place"
        return f"(SELECT place, {selected} FROM ({places}) AS places OFFSET 0) AS n"

    def _members(self, runs: str) -> str:
        return f"""SELECT *, member - first AS seq, p_members[2 * member - 1] AS id,
            p_members[2 * member] AS context
        FROM (SELECT *, generate_series(first, last) AS member FROM {runs}) AS n"""


class Scalars(Form):
    """Each part has one row, with an argument for each column. That needs the least planning."""

    @property
    def arguments(self) -> list[str]:
        return [f"p_{part}_{name} {kind}" for part in self.parts for name, kind in _columns(part)]

    def matches(self, table: str, by_key: str) -> str:
        return by_key.format("t")

    def all_or_none(self, part: str) -> str:
        return "EXIT writing WHEN NOT FOUND;"

    def _table(self, part: str) -> str:
        selected = ", ".join(f"p_{part}_{name} AS {name}" for name, _ in _columns(part))
        return f"(SELECT 1 AS place, {selected}) AS n"

    def _members(self, runs: str) -> str:
        return f"SELECT *, 0 AS seq, p_members_id AS id, p_members_context AS context FROM {runs}"
