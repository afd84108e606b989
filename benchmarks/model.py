"""What a row of the benchmark table is, and how its figures are judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

DATABASES = {"postgres": "PostgreSQL", "sqlite": "SQLite"}


@dataclass(frozen=True)
class Run:
    """What a side is given: a database and a scratch folder, both its own."""

    url: str
    folder: Path
    scale: float = 1.0

    @property
    def on_postgres(self) -> bool:
        return self.url.startswith("postgresql://")

    def scaled(self, count: int) -> int:
        """How much of `count` to do: all of it in a full run, less in a quick one."""
        return max(1, round(count * self.scale))


class Side:
    """One contender. `function(run, **options)` does the work, checks it and returns the figure.

    The function may be async. Name it as `"module:function"` to keep its imports out of the other
    sides' processes. `prepare(run)` fills a database once, and each run of every side that names
    the same `prepare` object gets a copy of it, or without `copy` that database itself.
    `slow_import` names a module to import only once, in a process that the runs are forked from.
    """

    def __init__(
        self,
        label: str,
        function: Callable[..., Any] | str,
        *,
        prepare: Callable[[Run], Any] | None = None,
        copy: bool = True,
        slow_import: str | None = None,
        **options: Any,
    ) -> None:
        self.label = label
        self.function = function
        self.prepare = prepare
        self.copy = copy
        self.slow_import = slow_import
        self.options = options


def peer(label: str, function: str, **options: Any) -> Side:
    """A side from `benchmarks.peers`, named as `"huey:drain"`."""
    return Side(label, f"benchmarks.peers.{function}", **options)


@dataclass(frozen=True)
class Verdict:
    ratio: float | None
    floor: str
    goal: str
    holds: bool | None  # None where the row has no floor
    reaches_goal: bool = False


@dataclass(frozen=True, kw_only=True)
class Row:
    """A unit that ends in `/s` is a rate, where more is better. Any other is a cost."""

    name: str
    work: str
    database: Literal["postgres", "sqlite"]
    ours: Side
    unit: str = "/s"
    settings: Mapping[str, object] = field(default_factory=dict)  # for the PostgreSQL server
    timeout: int = 120  # seconds for one run of one side, or for a `prepare`
    in_quick: bool = True  # False where a row differs only in size from one that `--quick` runs

    @property
    def full_name(self) -> str:
        return f"{self.database}/{self.name}"

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def sides(self) -> Sequence[Side]:
        return [self.ours]

    def judge(self, ours: float, *others: float) -> Verdict:
        """Weigh the sides' figures, given in the order of `sides`."""
        raise NotImplementedError

    def _advantage(self, figure: float, other: float) -> float:
        return figure / other if self.is_rate else other / figure


@dataclass(frozen=True, kw_only=True)
class Comparison(Row):
    """Swarmboard must be `floor` times as good as the best of its peers."""

    peers: Sequence[Side]
    floor: float | None = None
    goal: float | None = None

    @property
    def sides(self) -> Sequence[Side]:
        return [self.ours, *self.peers]

    def judge(self, ours: float, *others: float) -> Verdict:
        ratio = min(self._advantage(ours, other) for other in others)
        return Verdict(
            ratio,
            floor=f"{self.floor:g}x" if self.floor else "",
            goal=f"{self.goal:g}x" if self.goal else "",
            holds=ratio >= self.floor if self.floor else None,
            reaches_goal=self.goal is not None and ratio >= self.goal,
        )


@dataclass(frozen=True, kw_only=True)
class Growth(Row):
    """`ours` may cost `limit` times what `baseline` does: the same work on a small board, say."""

    baseline: Side
    limit: float

    @property
    def sides(self) -> Sequence[Side]:
        return [self.ours, self.baseline]

    def judge(self, ours: float, *others: float) -> Verdict:
        ratio = self._advantage(others[0], ours)
        return Verdict(ratio, floor=f"<= {self.limit:g}x", goal="", holds=ratio <= self.limit)


@dataclass(frozen=True, kw_only=True)
class Figure(Row):
    """One figure that must stay within limits, given in the row's unit."""

    at_most: float | None = None
    at_least: float | None = None

    def judge(self, ours: float, *others: float) -> Verdict:
        checks = {}
        if self.at_least is not None:
            checks[f">= {self.at_least:g}"] = ours >= self.at_least
        if self.at_most is not None:
            checks[f"<= {self.at_most:g}"] = ours <= self.at_most
        holds = all(checks.values()) if checks else None
        return Verdict(None, floor=", ".join(checks), goal="", holds=holds)
