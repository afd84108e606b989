"""What the demo prints. Names from the reviewed folder are plain text, never markup."""

from collections import Counter
from collections.abc import Iterable

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from swarmboard.model.printing import printable
from swarmboard.model.results import Attempt, Document, Event

_COLUMNS = {
    "task.claimed": "Claimed",
    "task.handed_off": "Handed off",
    "task.completed": "Completed",
    "task.conflict": "Conflicts",
}


def progress_bars(console: Console) -> Progress:
    return Progress("{task.description}", BarColumn(), MofNCompleteColumn(), console=console)


def show_report(console: Console, document: Document) -> None:
    report = document["report"]
    examples = {
        finding["rule"]: f"{entry['file']}:{finding['line']} {printable(finding['detail'])}"
        for key, entry in reversed(document.items())
        if key.startswith("findings/")
        for finding in reversed(entry["findings"])
    }
    rules = Counter[str](report["rules"])
    title = f"Report: files {report['files']}, findings {rules.total()}, waived {report['waived']}"
    rows = [(rule, count, examples[rule]) for rule, count in rules.most_common()]
    _show_table(console, title, ["Rule", "Findings", "First"], rows)


def show_agents(console: Console, log: list[Event]) -> None:
    counts = Counter((event.agent, event.type) for event in log)
    agents = sorted({event.agent for event in log if event.type == "task.claimed"})
    rows = [(agent, *(counts[agent, kind] or "" for kind in _COLUMNS)) for agent in agents]
    title = f"Who did what, from the log's {len(log):,} events"
    _show_table(console, title, ["Agent", *_COLUMNS.values()], rows)


def show_takeover(console: Console, task_id: str, attempts: list[Attempt]) -> None:
    start = attempts[0].start
    rows = [
        (f"+{(attempt.start - start).total_seconds():.1f} s", attempt.agent, attempt.outcome)
        for attempt in attempts
    ]
    title = f"What became of {task_id}, the killed worker's task"
    _show_table(console, title, ["Claimed", "Agent", "Outcome"], rows)


def _show_table(
    console: Console, title: str, headings: list[str], rows: Iterable[Iterable[object]]
) -> None:
    table = Table(box=SIMPLE_HEAD, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console.print(Text(f"\n{title}", style="bold"))
    if table.rows:
        console.print(table)
