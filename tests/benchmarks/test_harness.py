import pytest

from benchmarks.harness import all_rows
from benchmarks.model import Comparison, Figure, Growth, Side

SIDE = Side("any", "builtins:id")
ROW = {"name": "row", "work": "", "database": "sqlite", "ours": SIDE}


@pytest.mark.parametrize(
    ("row", "figures", "ratio", "holds"),
    [
        (Comparison(**ROW, peers=[SIDE, SIDE], floor=3), (100, 10, 50), 2, False),
        (Comparison(**ROW, peers=[SIDE], floor=1, unit="ms"), (1, 4), 4, True),
        (Comparison(**ROW, peers=[SIDE]), (1, 4), 0.25, None),
        (Growth(**ROW, baseline=SIDE, limit=1.5, unit="ms"), (4, 2), 2, False),
        (Growth(**ROW, baseline=SIDE, limit=1.5), (80, 100), 1.25, True),
        (Figure(**ROW, at_most=150, unit="MB"), (151,), None, False),
        (Figure(**ROW, at_least=80, unit="%"), (80,), None, True),
    ],
)
def test_a_row_is_judged_in_the_direction_of_its_unit(row, figures, ratio, holds):
    verdict = row.judge(*figures)
    assert (verdict.ratio, verdict.holds) == (ratio, holds)


def test_rows_have_distinct_names():
    names = [row.full_name for row in all_rows()]
    assert names and len(set(names)) == len(names)
