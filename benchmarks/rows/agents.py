"""Subscriptions, fan-in, and what a worker costs over time."""

import asyncio
import sys
import threading
import time

import swarmboard
from benchmarks.model import Figure, Growth, Run, Side
from benchmarks.workload import (
    BULK,
    FORK,
    Stopwatch,
    expect,
    idle_worker,
    in_bulks,
    noop,
    payloads,
    peak_megabytes,
)

WARM_UP_TASKS = 100_000  # by then SQLite's page cache is full


def change_latency(run: Run) -> float:
    with idle_worker(run, _react) as worker, swarmboard.connect(run.url) as board:

        def change(value):
            board.put(f"design/{value['number']}", value, version=0)

        return asyncio.run(worker.median_latency(change))


def _react(run: Run, started) -> None:
    swarm = swarmboard.Swarm()

    @swarm.on("design")
    async def report(step):
        started((await step.get(step.key)).value)

    with swarmboard.connect(run.url) as board:
        swarm.run(board)


def put_beside_subscriptions(run: Run, subscriptions: int) -> float:
    values = payloads(run.scaled(3_000))
    with swarmboard.connect(run.url) as board:
        for number in range(subscriptions):
            board.subscribe(f"team/{number}/design", "react")
        version = board.put("team/other/design", None, version=0).version
        with Stopwatch() as watch:
            for value in values:
                version = board.put("team/other/design", value, version=version).version
        expect(board.get("team/other/design").value, values[-1], "the last value")
        expect((len(board.subscriptions()), board.tasks()), (subscriptions, []), "subscriptions")
    return watch.seconds / len(values) * 1e6


def fan_in(run: Run, width: int) -> float:
    """Microseconds for each part, from posting them to the end of the task that needs them all."""
    width, swarm, sums = run.scaled(width), swarmboard.Swarm(), []

    @swarm.task("part", concurrency=100)
    async def part(step):
        return step.context["number"]

    @swarm.task("total")
    async def total(step):
        sums.append(sum(task.result for task in step.dependencies))

    contexts = payloads(width)
    with swarmboard.connect(run.url) as board, Stopwatch() as watch:
        board.post("total", depends_on=[task.id for task in board.post_many("part", contexts)])
        swarm.run(board, until_idle=True)
    expect(sums, [sum(range(width))], "the runs of the fan-in")
    return watch.seconds / width * 1e6


def idle_cpu(run: Run) -> float:
    """Percent of a core that a worker with five kinds uses, from five seconds after its start."""
    swarm = swarmboard.Swarm()
    for number in range(5):
        swarm.task(f"kind-{number}")(noop)
    with swarmboard.connect(run.url) as board:
        worker = threading.Thread(target=swarm.run, args=(board,))
        worker.start()
        try:
            time.sleep(5)
            used = time.process_time()
            with Stopwatch() as watch:
                time.sleep(run.scaled(10))
            used = time.process_time() - used
            board.result(board.post("kind-0").id, timeout=10)
        finally:
            swarm.stop()
            worker.join()
    return 100 * used / watch.seconds


def worker_memory(run: Run, count: int) -> float:
    """The worker's peak in MB. It is flat if the tasks after the warm-up add under 10%."""
    count, swarm = run.scaled(count), swarmboard.Swarm()
    poster = FORK.Process(target=_post, args=(run, count))
    poster.start()
    poster.join()
    ran, early_peak = 0, 0.0

    @swarm.task("work", concurrency=500)
    async def work(step):
        nonlocal ran, early_peak
        ran += 1
        if ran == min(count, WARM_UP_TASKS):
            early_peak = peak_megabytes()

    with swarmboard.connect(run.url) as board:
        expect(swarm.run(board, until_idle=True), {"completed": count}, "outcomes")
    peak = peak_megabytes()
    print(f"{early_peak:.1f} MB after the warm-up, {peak:.1f} MB at last", file=sys.stderr)
    expect(peak < 1.1 * early_peak, True, "flat memory")
    return peak


def _post(run: Run, count: int) -> None:
    with swarmboard.connect(run.url) as board:
        contexts = payloads(BULK)
        for bulk in in_bulks(range(count)):
            board.post_many("work", contexts[: len(bulk)])


def _rows(database: str) -> list[Figure | Growth]:
    return [
        Figure(
            name="change-latency",
            work="A put to its subscriber having read it, in another, idle process",
            database=database,
            unit="ms",
            ours=Side("Swarmboard", change_latency),
        ),
        Growth(
            name="put-subscribed",
            work="A put beside 1,000 unrelated subscriptions",
            database=database,
            unit="µs",
            ours=Side("Swarmboard", put_beside_subscriptions, subscriptions=1_000),
            baseline=Side("With none", put_beside_subscriptions, subscriptions=0),
            limit=1.2,
        ),
        Growth(
            name="fan-in",
            work="Each part of a fan-out and fan-in, 10,000 wide",
            database=database,
            unit="µs",
            ours=Side("Swarmboard", fan_in, width=10_000),
            baseline=Side("1,000 wide", fan_in, width=1_000),
            limit=1.5,
        ),
        Figure(
            name="idle-worker",
            work="An idle worker's share of a core",
            database=database,
            unit="%",
            ours=Side("Swarmboard", idle_cpu),
            at_most=1,
        ),
        Figure(
            name="worker-memory",
            work="A worker's peak memory over 1,000,000 tasks",
            database=database,
            unit="MB",
            ours=Side("Swarmboard", worker_memory, count=1_000_000),
            at_most=150,
            timeout=900,
        ),
    ]


ROWS = [*_rows("postgres"), *_rows("sqlite")]
