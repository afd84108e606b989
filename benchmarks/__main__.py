"""The command behind `scripts/bench`."""

import json
import shutil
import sys
import traceback
from pathlib import Path

import click
from rich.console import Console

from benchmarks import report
from benchmarks.harness import Harness, Result, all_rows
from benchmarks.model import Row, Side

QUICK_SCALE = 0.002
TABLE_WIDTH = 170


@click.command()
@click.argument("filters", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Name the rows and measure nothing.")
@click.option("--quick", is_flag=True, help="Only check that the rows run, at a tiny size.")
@click.option("--repeats", type=click.IntRange(1), help="Runs of each side.  [default: 3]")
@click.option("--scale", type=click.FloatRange(0, min_open=True), help="Multiply the work.")
@click.option("--side", help="Only `ours`, the `peers`, or the peer with this in its label.")
@click.option("--in-process", is_flag=True, help="Run once in this process, for a profiler.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False, path_type=Path))
def main(filters, only_list, quick, repeats, scale, side, in_process, json_file):
    """Measure Swarmboard beside its peers, and exit with 1 if a floor does not hold.

    FILTERS pick rows: by their full name, or else by any part of it. Sides take turns, each run in
    a fresh process on a fresh database, and the median counts. Databases are in $TMPDIR, which
    should be on a real disk.

    \b
    scripts/bench --scale 0.2 --repeats 1 sqlite/
    py-spy record -- python -m benchmarks postgres/run-500 --side ours --in-process
    """
    if quick and json_file:
        raise click.UsageError("--quick gives no figures for --json. Use --scale for a short run.")
    rows = _pick_rows(filters)
    if quick and not filters:
        rows = [row for row in rows if row.in_quick]
    if only_list:
        for row in rows:
            click.echo(f"{row.full_name:40} {row.work}")
        return

    plan = [(row, sides) for row in rows if (sides := _pick_sides(row, side))]
    if not plan:
        raise click.UsageError(f"None of these rows has a side {side!r}.")
    scale = scale or (QUICK_SCALE if quick else 1.0)
    repeats = repeats or (1 if quick or in_process else 3)
    results = []
    with Harness(scale=scale, repeats=repeats, in_process=in_process) as harness:
        everyone = [side for _, sides in plan for side in sides]
        harness.import_once(side for side in everyone if quick or side.slow_import)
        for row, sides in plan:
            results.append(harness.measure(row, sides))
            _show_progress(results[-1], sides, quick)

    failed = [result.row.full_name for result in results if result.errors]
    if quick:
        click.echo(f"Failed: {', '.join(failed)}" if failed else f"All {len(results)} rows ran.")
        sys.exit(bool(failed))

    console = Console(width=shutil.get_terminal_size((TABLE_WIDTH, 0)).columns)
    console.print(report.table(results))
    console.print(f"Median of {repeats}, at scale {scale:g}, on {report.machine()}.")
    if json_file:
        json_file.write_text(json.dumps(report.as_json(results, scale), indent=2) + "\n")
    sys.exit(bool(failed) or any(r.verdict and r.verdict.holds is False for r in results))


def _pick_rows(filters: tuple[str, ...]) -> list[Row]:
    rows = all_rows()
    names = [row.full_name for row in rows]
    picked = set()
    for text in filters:
        matches = [text] if text in names else [name for name in names if text in name]
        if not matches:
            raise click.UsageError(f"No row has {text!r} in its name. See --list.")
        picked.update(matches)
    return [row for row in rows if not filters or row.full_name in picked]


def _pick_sides(row: Row, choice: str | None) -> list[Side]:
    ours, *peers = row.sides
    match choice:
        case None:
            return [ours, *peers]
        case "ours":
            return [ours]
        case "peers":
            return peers
        case _:
            return [side for side in peers if choice.lower() in side.label.lower()]


def _show_progress(result: Result, sides: list[Side], quick: bool) -> None:
    for error in result.errors.values():
        traceback.print_exception(error)
    if quick:
        figures = "failed" if result.errors else "ran"
    else:
        figures = "; ".join(f"{side.label} {report.figure(result, side)}" for side in sides)
    click.echo(f"{result.row.full_name}: {figures}", err=True)


if __name__ == "__main__":
    main()
