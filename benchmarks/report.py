"""Results as a table for people and as JSON for programs."""

import os
import platform
from dataclasses import asdict
from importlib import metadata
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from benchmarks.harness import Result
from benchmarks.model import Side


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}"
    )


def table(results: list[Result]) -> Table:
    figures = {"justify": "right", "no_wrap": True}
    table = Table(
        Column("Row", no_wrap=True),
        "Work",
        Column("Swarmboard", **figures),
        Column("Peer", no_wrap=True),
        *(Column(name, **figures) for name in ("Peer's", "Ratio", "Floor", "Goal")),
        Column("Holds", no_wrap=True),
        box=box.SIMPLE_HEAD,
    )
    for result in results:
        row, verdict = result.row, result.verdict
        others = row.sides[1:]
        cells = [
            row.full_name,
            row.work,
            figure(result, row.ours),
            "\n".join(side.label for side in others),
            "\n".join(figure(result, side) for side in others),
            f"{verdict.ratio:.2f}x" if verdict and verdict.ratio is not None else "",
            verdict.floor if verdict else "",
            verdict.goal if verdict else "",
        ]
        table.add_row(*map(Text, cells), _outcome(result))
    return table


def figure(result: Result, side: Side) -> str:
    if side in result.errors:
        return "failed"
    median = result.median(side)
    if median is None:
        return ""
    number = f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
    unit = result.row.unit
    return f"{number}{unit}" if unit.startswith(("/", "%")) else f"{number} {unit}"


def _outcome(result: Result) -> Text:
    verdict = result.verdict
    if result.errors:
        return Text("ERROR", "bold red")
    if verdict is None or verdict.holds is None:
        return Text()
    if not verdict.holds:
        return Text("NO", "bold red")
    return Text("yes, goal too" if verdict.reaches_goal else "yes", "green")


def as_json(results: list[Result], scale: float) -> dict[str, Any]:
    return {
        "machine": machine(),
        "packages": {package.name: package.version for package in metadata.distributions()},
        "scale": scale,
        "rows": [
            {
                "name": result.row.full_name,
                "work": result.row.work,
                "unit": result.row.unit,
                "sides": [
                    {
                        "label": side.label,
                        "median": result.median(side),
                        "runs": result.runs.get(side, []),
                        "error": repr(result.errors[side]) if side in result.errors else None,
                    }
                    for side in result.row.sides
                ],
                "verdict": asdict(result.verdict) if result.verdict else None,
            }
            for result in results
        ],
    }
