"""Each way in to a board beside the others, by the size of a value and the number of processes."""

import statistics
import subprocess
import sys
from dataclasses import dataclass

import swarmboard
from benchmarks.interfaces import PAGE
from benchmarks.interfaces.direct import COMMAND
from benchmarks.interfaces.timing import COMMITS, latency, puts_of_processes
from benchmarks.model import DATABASES, Comparison, Growth, Run, Side, Verdict
from benchmarks.workload import Stopwatch, expect

SIZES = {"200b": 200, "10kb": 10_000, "1mb": 1_000_000}
PROCESSES = (1, 8, 32)
# Seconds: short, as these rows have many sides and no floor, and the log keeps every value.
WINDOWS = {"200b": 1.5, "10kb": 1.5, "1mb": 0.5}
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
WORK = {
    "task": "Post, claim and complete",
    "merge": "Merge one field into an entry",
    "transaction": "Read one entry and write two",
    "lock": "Take and release a lock",
    "log": f"Read {PAGE} events of the log",
}
UNSIZED = ("lock", "log")
NOT_OFFERED = {"transaction": ("CLI", "MCP")}
# `--quick` has time for only the smallest row of these, on one database.
QUICK_ON = {"merge": "sqlite", "transaction": "postgres", "lock": "sqlite", "log": "sqlite"}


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
    name, work = operation, WORK.get(operation, operation.title())
    if operation not in UNSIZED:
        name, work = f"{name}-{label}", f"{work}, {size:,} bytes"
    if adapters:
        work += ", through an adapter"
    elif size > 12_000 and operation in ("get", "task"):
        work += " (MCP returns the first 12 KB)"
    offering = {
        way: how for way, how in DIRECT.items() if way not in NOT_OFFERED.get(operation, ())
    }
    in_quick = label != "10kb"
    if operation in QUICK_ON:
        in_quick = label == "200b" and database == QUICK_ON[operation]
    return SideBySide(
        name=f"interface-{'adapter-' if adapters else ''}{name}",
        work=work,
        database=database,
        unit="ms",
        in_quick=in_quick,
        **_sides(ADAPTERS if adapters else offering, latency, operation=operation, size=size),
    )


def _processes_row(database, count: int, label: str) -> SideBySide:
    name = f"interface-processes-{count}"
    work = f"Put from {count} process{'es' if count > 1 else ''}"
    interfaces, size = DIRECT | ADAPTERS, None
    if label != "200b":
        interfaces, size = DIRECT, SIZES[label]
        name, work = f"{name}-{label}", f"{work}, {size:,} bytes"
    return SideBySide(
        name=name,
        work=work,
        database=database,
        in_quick=count == 8 and label == "200b",
        **_sides(interfaces, puts_of_processes, processes=count, seconds=WINDOWS[label], size=size),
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
        for label in (["200b"] if operation in UNSIZED else SIZES)
    ),
    *(
        _processes_row(database, count, label)
        for database in DATABASES
        for label in SIZES
        for count in PROCESSES
    ),
]
