"""Each way in to a board beside the others, by the size of a value and the number of processes."""

import statistics
import subprocess
import sys
from dataclasses import dataclass

import swarmboard
from benchmarks.interfaces.direct import COMMAND
from benchmarks.interfaces.timing import COMMITS, latency, puts_of_processes
from benchmarks.model import DATABASES, Comparison, Growth, Run, Side, Verdict
from benchmarks.workload import Stopwatch, expect

SIZES = {"200b": 200, "10kb": 10_000, "1mb": 1_000_000}
PROCESSES = (1, 8, 32)
SHORT_WINDOW = 1.5  # seconds, as these rows have 54 sides between them and no floor
DIRECT = {
    "Sync": {"interface": "direct:sync"},
    "Async": {"interface": "direct:async_"},
    "HTTP": {"interface": "direct:sync", "http": True},
    "CLI": {"interface": "direct:cli"},
    "MCP": {"interface": "direct:mcp"},
}
ADAPTERS = {
    label: {"interface": f"adapters:{name}", "slow_import": "benchmarks.interfaces.adapters"}
    for label, name in [
        ("BoardSaver", "saver"),
        ("BoardStore", "store"),
        ("BoardSession", "session"),
        ("BoardSessionService", "session_service"),
    ]
}
WORK = {"task": "Post, claim and complete"}


@dataclass(frozen=True, kw_only=True)
class SideBySide(Comparison):
    """All the sides are Swarmboard's, so none has to beat another."""

    def judge(self, ours: float, *others: float) -> Verdict:
        return Verdict(None, floor="", goal="", holds=None)


def start_up(run: Run, command: list[str], prints: bytes) -> float:
    with swarmboard.connect(run.url) as board:
        board.put("note", 42, version=0)
    times = []
    for _ in range(run.scaled(15)):
        with Stopwatch() as watch:
            printed = subprocess.check_output(command, env={"SWARMBOARD_URL": run.url})
        expect(printed, prints, "the output")
        times.append(watch.seconds)
    return statistics.median(times) * 1000


def _sides(interfaces: dict[str, dict], function, **options) -> dict:
    ours, *peers = (Side(label, function, **how, **options) for label, how in interfaces.items())
    return {"ours": ours, "peers": peers}


def _latency_row(database, operation: str, label: str, *, adapters: bool) -> SideBySide:
    size = SIZES[label]
    work = f"{WORK.get(operation, operation.title())}, {size:,} bytes"
    if adapters:
        work += ", through an adapter"
    elif size > 12_000 and operation in ("get", "task"):
        work += " (MCP returns the first 12 KB)"
    return SideBySide(
        name=f"interface-{'adapter-' if adapters else ''}{operation}-{label}",
        work=work,
        database=database,
        unit="ms",
        in_quick=label != "10kb",
        **_sides(ADAPTERS if adapters else DIRECT, latency, operation=operation, size=size),
    )


def _processes_row(database, count: int) -> SideBySide:
    return SideBySide(
        name=f"interface-processes-{count}",
        work=f"Put from {count} process{'es' if count > 1 else ''}",
        database=database,
        in_quick=count == 8,
        **_sides(DIRECT | ADAPTERS, puts_of_processes, processes=count, seconds=SHORT_WINDOW),
    )


ROWS = [
    Growth(
        name="interface-start-up",
        work="`swarmboard get`, from start to exit",
        database="sqlite",
        unit="ms",
        ours=Side("Swarmboard", start_up, command=[COMMAND, "get", "note"], prints=b"42\n"),
        baseline=Side(
            "python -c pass", start_up, command=[sys.executable, "-c", "pass"], prints=b""
        ),
        limit=5,
    ),
    *(
        _latency_row(database, operation, label, adapters=adapters)
        for database in DATABASES
        for adapters, operations in [(False, COMMITS), (True, ["get", "put"])]
        for operation in operations
        for label in SIZES
    ),
    *(_processes_row(database, count) for database in DATABASES for count in PROCESSES),
]
