"""Draw the rows that have a peer: `python -m benchmarks.chart RESULTS.json > CHART.svg`."""

import json
import math
import sys
from html import escape
from pathlib import Path

from benchmarks.model import DATABASES

WIDTH, LINE, TOP = 900, 22, 34
LEVEL, DOUBLING = 580, 40  # where a ratio of 1 is drawn, and how far each doubling reaches


def x_of(ratio: float) -> float:
    return round(LEVEL + DOUBLING * math.log2(ratio), 1)


def bar(number: int, row: dict) -> str:
    ratio, floor = row["verdict"]["ratio"], float(row["verdict"]["floor"].removesuffix("x"))
    label = escape(f"{DATABASES[row['name'].partition('/')[0]]}: {row['work']}")
    left, right = sorted((LEVEL, x_of(ratio)))
    colour = "#1a9560" if row["verdict"]["holds"] else "#d7303f"
    return f"""<g transform="translate(0 {TOP + number * LINE})">
<text x="8" y="14">{label}</text>
<rect x="{left}" y="3" width="{max(1, right - left):.1f}" height="14" fill="{colour}"/>
<path d="M{x_of(floor)} 0v20" stroke="#222" stroke-width="2"/>
<text x="{max(right, x_of(floor)) + 6:.1f}" y="14">{ratio:.3g}×</text></g>"""  # noqa: RUF001


def chart(rows: list[dict]) -> str:
    height = TOP + len(rows) * LINE + 8
    bars = "\n".join(bar(number, row) for number, row in enumerate(rows))
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"
font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="8" y="20" font-weight="bold">Swarmboard over the best peer, on a log scale.
A black mark is the floor that we set, and a red bar misses it.</text>
<path d="M{LEVEL} {TOP}V{height - 8}" stroke="#aaa"/>
{bars}
</svg>"""


if __name__ == "__main__":
    measured = [row for name in sys.argv[1:] for row in json.loads(Path(name).read_text())["rows"]]
    judged = [row for row in measured if row["verdict"] and row["verdict"]["floor"][:1].isdigit()]
    print(chart(sorted(judged, key=lambda row: row["name"].partition("/")[0])))
