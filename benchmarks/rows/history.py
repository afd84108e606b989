"""History on a board of 10,000 events and on one of 1,000,000."""

import statistics
from collections import deque
from functools import partial
from itertools import islice

import swarmboard
from benchmarks.model import DATABASES, Growth, Run, Side
from benchmarks.rows.growth import LARGE, SMALL
from benchmarks.workload import BULK, Stopwatch, expect, payload, peak_megabytes

CHAIN = 20
CALLS = 50


def fill(run: Run, events: int) -> None:
    """Half as many entries as events, each written twice, then a chain of reads and an export."""
    keys = range(_entries(run, events))
    with swarmboard.connect(run.url) as board:
        for start in [*keys[::BULK]] * 2:
            with board.transaction() as tx:
                for number in keys[start : start + BULK]:
                    tx.put(f"notes/{number:07}", payload(number))
        for link in range(CHAIN):
            with board.transaction() as tx:
                tx.get(f"chain/{link - 1}")
                tx.put(f"chain/{link}", link)
        board.export(run.folder / "board.jsonl")


def _entries(run: Run, events: int) -> int:
    return max(CALLS, run.scaled(events) // 2)


def _median_ms(call) -> float:
    seconds = []
    for number in range(CALLS):
        with Stopwatch() as watch:
            call(number)
        seconds.append(watch.seconds)
    return statistics.median(seconds) * 1000


def _per_event(run: Run, events: int, watch: Stopwatch) -> float:
    return watch.seconds * 1e6 / (2 * _entries(run, events))


def why(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board:
        return _median_ms(
            lambda _: expect(len(board.why(f"chain/{CHAIN - 1}").origins), CHAIN, "commits")
        )


def purge(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board:
        figure = _median_ms(lambda number: board.purge(f"notes/{number:07}"))
        expect({event.value for event in board.log(path="notes/0000000")}, {None}, "values")
    return figure


def boards(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board:
        return _median_ms(lambda _: expect(board.boards()[0].name, "default", "the board"))


def fork(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board:
        with Stopwatch() as watch:
            copy = board.fork("fork")
        with copy:
            expect(copy.scan(reverse=True, limit=9), board.scan(reverse=True, limit=9), "entries")
    return _per_event(run, events, watch)


def compact(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board, Stopwatch() as watch:
        dropped = board.compact(board.revision()).events
    expect(dropped >= _entries(run, events), True, "whether each first version was dropped")
    return _per_event(run, events, watch)


def drop(run: Run, events: int) -> float:
    with swarmboard.connect(run.url) as board, Stopwatch() as watch:
        board.drop()
    with swarmboard.connect(run.url) as board:
        expect(board.revision(), 0, "the revision")
    return _per_event(run, events, watch)


def export(run: Run, events: int, memory: bool = False) -> float:
    with swarmboard.connect(run.url) as board, Stopwatch() as watch:
        board.export(run.folder / "again.jsonl")
    sizes = [(run.folder / name).stat().st_size for name in ("again.jsonl", "board.jsonl")]
    expect(*sizes, "bytes")
    return peak_megabytes() if memory else _per_event(run, events, watch)


def import_(run: Run, events: int, memory: bool = False) -> float:
    with swarmboard.connect(run.url, board="imported") as board:
        with Stopwatch() as watch:
            board.import_(run.folder / "board.jsonl")
        last = _entries(run, events) - 1
        expect(board.get(f"notes/{last:07}").value, payload(last), "the last entry")
    return peak_megabytes() if memory else _per_event(run, events, watch)


def watch_all(run: Run, events: int, memory: bool = False) -> float:
    count = 2 * _entries(run, events) + CHAIN
    with swarmboard.connect(run.url) as board, Stopwatch() as watch:
        [last] = deque(islice(board.watch(after=0), count), maxlen=1)
    expect(last.key, f"chain/{CHAIN - 1}", "the last event")
    return peak_megabytes() if memory else _per_event(run, events, watch)


_FILL = {events: partial(fill, events=events) for events in (SMALL, LARGE)}
_WORK = [
    ("why", f"Explain a chain of {CHAIN} commits", why, "ms", {}),
    ("purge", "Purge one entry", purge, "ms", {}),
    ("boards", "List the boards", boards, "ms", {}),
    ("fork", "Fork, per event", fork, "µs", {}),
    ("compact", "Compact, per event", compact, "µs", {}),
    ("drop", "Drop, per event", drop, "µs", {}),
    ("export", "Export, per event", export, "µs", {}),
    ("import", "Import, per event", import_, "µs", {}),
    ("watch", "Watch from the start, per event", watch_all, "µs", {}),
    ("watch-memory", "Watch from the start, peak memory", watch_all, "MB", {"memory": True}),
    ("export-memory", "Export, peak memory", export, "MB", {"memory": True}),
    ("import-memory", "Import, peak memory", import_, "MB", {"memory": True}),
]


def _side(function, events: int, options: dict) -> Side:
    return Side(f"{events:,} events", function, prepare=_FILL[events], events=events, **options)


ROWS = [
    Growth(
        name=f"history-{name}",
        work=work,
        database=database,
        unit=unit,
        ours=_side(function, LARGE, options),
        baseline=_side(function, SMALL, options),
        limit=1.5,
        timeout=900,
    )
    for database in DATABASES
    for name, work, function, unit, options in _WORK
]
