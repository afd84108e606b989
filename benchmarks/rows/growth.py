"""The same calls on a board of 10,000 and one of 1,000,000 of everything.

Each call sets itself up, does its work inside `with measured`, and checks the result. The tests of
query plans make the same calls, and count rows instead of time.
"""

import logging
import random
import statistics
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import swarmboard
from benchmarks.model import DATABASES, Growth, Run, Side
from benchmarks.workload import expect, noop, payload

SMALL, LARGE = 10_000, 1_000_000
BULK = 10_000
PAGE = 20
YEAR = timedelta(days=365)
SCHEMA = {"type": "object", "required": ["number"], "properties": {"number": {"type": "integer"}}}
CALLS: dict[str, Callable] = {}

_random = random.Random(0)


def add_rare(board: swarmboard.Board) -> None:
    """What is rare on the board: a path, an agent, a task and a type with a page of events each."""
    board.set_schema("typed", SCHEMA)
    for number in range(PAGE):
        board.as_agent("rare").put(f"rare/{number}", payload(number), version=0)
    board.post("rare", id="rare")
    with board.claim("rare") as step:
        for number in range(PAGE):
            step.note(number)
            step.post("child")


def grow(board: swarmboard.Board, numbers: range) -> None:
    """For each number: an entry, an item, and a finished, delayed, waiting and other-kind task."""
    bulks = [numbers[start : start + BULK] for start in range(0, len(numbers), BULK)]
    swarm = swarmboard.Swarm()
    swarm.task("work", concurrency=2000, agent="worker")(noop)
    for bulk in bulks:
        values = [payload(number) for number in bulk]
        with board.transaction() as tx:
            for number, value in zip(bulk, values, strict=True):
                tx.put(f"entries/{number}", value)
            tx.append("stream", values)
            tx.post_many("work", [None] * len(bulk))
    expect(swarm.run(board, until_idle=True)["completed"], len(numbers), "finished tasks")
    board.post("gate", id="gate")
    for bulk in bulks:
        contexts = [None] * len(bulk)
        with board.transaction() as tx:
            tx.post_many("work", contexts, delay=YEAR)
            tx.post_many("work", contexts, depends_on=["gate"])
            tx.post_many("other", contexts)


def call(function: Callable) -> Callable:
    CALLS[function.__name__.replace("_", "-")] = function
    return function


def _any_entry(board, size):
    return board.get(f"entries/{_random.randrange(size)}")


def _new_key(path):
    return f"{path}/{uuid.uuid4()}"


@call
def get(board, size, measured):
    """Get"""
    number = _random.randrange(size)
    with measured:
        entry = board.get(f"entries/{number}")
    expect(entry.value["number"], number, "the value")


@call
def get_at(board, size, measured):
    """Get an earlier version"""
    entry = _any_entry(board, size)
    board.put(entry.key, entry.value, version=entry.version)
    with measured:
        earlier = board.get(entry.key, at=entry.version)
    expect(earlier, entry, "the entry")


@call
def scan(board, size, measured):
    """Scan a page of a path"""
    with measured:
        entries = board.scan("entries", after="entries/2", limit=PAGE)
    expect(len(entries), PAGE, "entries")


@call
def put(board, size, measured):
    """Put"""
    entry = _any_entry(board, size)
    with measured:
        written = board.put(entry.key, entry.value, version=entry.version)
    expect(board.get(entry.key), written, "the entry")


@call
def merge(board, size, measured):
    """Merge"""
    entry = _any_entry(board, size)
    with measured:
        board.merge(entry.key, {"seen": entry.version}, version=entry.version)
    expect(board.get(entry.key).value["seen"], entry.version, "the merged member")


@call
def patch(board, size, measured):
    """Patch"""
    entry = _any_entry(board, size)
    operations = [{"op": "add", "path": "/seen", "value": entry.version}]
    with measured:
        board.patch(entry.key, operations, version=entry.version)
    expect(board.get(entry.key).value["seen"], entry.version, "the added member")


@call
def schema_put(board, size, measured):
    """Put under a schema"""
    key = _new_key("typed")
    with measured:
        board.put(key, payload(1), version=0)
    expect(board.get(key).value, payload(1), "the value")


@call
def ttl(board, size, measured):
    """Get an expired entry, which commits its delete"""
    key = _new_key("cache")
    board.put(key, payload(1), version=0, ttl=0.001)
    time.sleep(0.003)
    with measured:
        entry = board.get(key)
    expect(entry, None, "the entry")


@call
def transaction(board, size, measured):
    """Scan, get and put in a transaction"""
    keys = [f"entries/{number}" for number in _random.sample(range(size), 3)]
    with measured, board.transaction() as tx:
        tx.scan("rare")
        for entry in tx.get_many(keys):
            tx.put(entry.key, entry.value)
    expect(board.get(keys[0]).version, board.revision(), "the version")


@call
def lock(board, size, measured):
    """Lock the path of all entries, put and release"""
    entry = _any_entry(board, size)
    with measured, board.lock("entries") as held:
        written = held.put(entry.key, entry.value, version=entry.version)
    expect((written.version, board.locks()), (held.token + 1, []), "the version and the locks")


@call
def append(board, size, measured):
    """Append to the long stream"""
    before = board.length("stream")
    with measured:
        length = board.append("stream", [payload(before)])
    expect(length, before + 1, "the length")


@call
def read(board, size, measured):
    """Read a page of the long stream"""
    after = _random.randrange(size - PAGE)
    with measured:
        items = board.read("stream", after=after, limit=PAGE)
    expect([item.position - 1 for item in items], [*range(after, after + PAGE)], "positions")


@call
def read_positions(board, size, measured):
    """Read scattered items of the long stream"""
    positions = sorted(_random.sample(range(1, size), PAGE))
    with measured:
        items = board.read("stream", positions=positions)
    expect([item.position for item in items], positions, "positions")


@call
def read_at(board, size, measured):
    """Read the long stream's end at a snapshot"""
    at = board.revision()
    length = board.append("stream", [payload(0)])
    with measured:
        items = board.read("stream", last=PAGE, at=at)
    expect((len(items), items[-1].position), (PAGE, length - 1), "the count and the last position")


@call
def claim(board, size, measured):
    """Claim behind delayed, waiting and other-kind tasks"""
    task = board.post("work")
    with measured:
        step = board.claim("work")
    expect(step.task.id, task.id, "the claimed task")
    step.complete()


@call
def claim_any(board, size, measured):
    """Claim a task of any kind, and complete it"""
    task = board.post("work", priority=1)
    with measured, board.claim() as step:
        step.put(_new_key("results"), payload(1))
    expect(board.task(task.id).status, "COMPLETED", "the status")


@call
def attempts(board, size, measured):
    """List a task's attempts"""
    with measured:
        found = board.attempts("rare")
    expect([attempt.outcome for attempt in found], ["completed"], "outcomes")


@call
def log_busy_path(board, size, measured):
    """A page of a busy path's events"""
    with measured:
        events = board.log(path="entries", limit=PAGE)
    expect([event.key for event in events], [f"entries/{n}" for n in range(PAGE)], "keys")


def _page(name: str, work: str, listing: str, length: int = PAGE, **filters) -> None:
    def both_ends(board, size, measured):
        with measured:
            first = getattr(board, listing)(limit=PAGE, **filters)
            last = getattr(board, listing)(limit=PAGE, reverse=True, **filters)
        expect((len(first), len(last)), (length, length), "the pages' lengths")

    both_ends.__doc__ = f"First and last page of {work}"
    CALLS[name] = both_ends


_page("log", "the log", "log")
_page("log-path", "a rare path's events", "log", path="rare")
_page("log-key", "one key's events", "log", length=1, path="rare/1")
_page("log-agent", "a rare agent's events", "log", agent="rare")
_page("log-busy-agent", "a busy agent's events", "log", agent="bench")
_page("log-task", "one task's events", "log", task="rare")
_page("log-type", "a rare type of event", "log", type="note")
_page("tasks", "all tasks", "tasks")
_page("tasks-status", "completed tasks", "tasks", status="COMPLETED")
_page("tasks-running", "running tasks", "tasks", length=0, status="RUNNING")
_page("tasks-kind", "a rare kind's tasks", "tasks", kind="child")
_page("tasks-root", "one root's tasks", "tasks", root="rare")
_page("tasks-after", "tasks from the middle", "tasks", after="rare")


class _Times(list[float]):
    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.append(time.perf_counter() - self._start)


def _scaled(run: Run, size: int) -> int:
    return max(run.scaled(size), 5 * PAGE)


def build(run: Run, size: int) -> None:
    size = _scaled(run, size)
    logging.disable(logging.WARNING)  # of the kinds that nobody serves
    with swarmboard.connect(run.url, agent="bench", timeout=600) as board:
        grow(board, range(size // 2))
        add_rare(board)  # in the middle, so that a scan from either end is long
        grow(board, range(size // 2, size))


def median_microseconds(run: Run, name: str, size: int) -> float:
    times, warm_up = _Times(), 20
    with swarmboard.connect(run.url, agent="bench") as board:
        for _ in range(warm_up + 150):
            CALLS[name](board, _scaled(run, size), times)
    return statistics.median(times[warm_up:]) * 1e6


_BUILDERS = {size: partial(build, size=size) for size in (SMALL, LARGE)}


def on_board(of_size: int, function: Callable, **options) -> Side:
    """A side that runs on the small or the large board, which all such sides share."""
    label = "Large board" if of_size == LARGE else "Small board"
    return Side(label, function, prepare=_BUILDERS[of_size], copy=False, **options)


ROWS = [
    Growth(
        name=f"growth-{name}",
        work=function.__doc__,
        database=database,
        ours=on_board(LARGE, median_microseconds, name=name, size=LARGE),
        baseline=on_board(SMALL, median_microseconds, name=name, size=SMALL),
        unit="µs",
        limit=1.5,
        timeout=3600,
    )
    for database in DATABASES
    for name, function in CALLS.items()
]
