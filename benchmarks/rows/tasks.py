"""Running and posting tasks."""

import asyncio

import swarmboard
from benchmarks.model import Comparison, Run, Side, peer
from benchmarks.workload import Stopwatch, expect, idle_worker, in_bulks, noop, payloads


def sync_noop(step):
    pass


async def store_and_write(step):
    async def answer():
        return step.context

    step.put(f"results/{step.task.id}", await step.once("answer", answer))


def drain(run: Run, count: int, concurrency: int, handler) -> float:
    count = run.scaled(count)
    swarm = swarmboard.Swarm()
    swarm.task("work", concurrency=concurrency)(handler)
    with swarmboard.connect(run.url) as board:
        for bulk in in_bulks(payloads(count)):
            board.post_many("work", bulk)
        with Stopwatch() as watch:
            swarm.run(board, until_idle=True)
        expect(len(board.tasks(status="COMPLETED", limit=count + 1)), count, "completed tasks")
        if handler is store_and_write:
            results = sorted(board.document("results").values(), key=lambda value: value["number"])
            expect(results, payloads(count), "results")
    return watch.rate(count)


def post_in_bulk(run: Run, count: int) -> float:
    contexts = payloads(run.scaled(count))
    bulks = in_bulks(contexts)
    with swarmboard.connect(run.url) as board:
        with Stopwatch() as watch:
            for bulk in bulks:
                board.post_many("work", bulk)
        _expect_pending(board, contexts)
    return watch.rate(len(contexts))


def post_singly(run: Run, count: int) -> float:
    contexts = payloads(run.scaled(count))
    with swarmboard.connect(run.url) as board:
        with Stopwatch() as watch:
            for context in contexts:
                board.post("work", context)
        _expect_pending(board, contexts)
    return watch.rate(len(contexts))


def _expect_pending(board, contexts) -> None:
    tasks = board.tasks(status="PENDING", limit=len(contexts) + 1)
    expect(sorted(task.context["number"] for task in tasks), [*range(len(contexts))], "tasks")


def latency(run: Run) -> float:
    with idle_worker(run, _serve) as worker, swarmboard.connect(run.url) as board:
        return asyncio.run(worker.median_latency(lambda context: board.post("work", context)))


def _serve(run: Run, started) -> None:
    swarm = swarmboard.Swarm()

    @swarm.task("work")
    async def report(step):
        started(dict(step.context))

    with swarmboard.connect(run.url) as board:
        swarm.run(board)


def _ours(function, **options) -> Side:
    return Side("Swarmboard", function, **options)


def _noop_row(database, concurrency, count, *, sync=False, **target) -> Comparison:
    if database == "postgres":
        rival = peer(
            f"pgqueuer, batch {concurrency}", "pgqueuer:drain", count=count, batch=concurrency
        )
    else:
        rival = peer("Huey, fsync", "huey:drain", count=count)
    return Comparison(
        name=f"run-{'sync-' if sync else ''}{concurrency}",
        work=f"Run no-op {'sync' if sync else 'async'} tasks, {concurrency} at once",
        database=database,
        ours=_ours(
            drain, count=count, concurrency=concurrency, handler=sync_noop if sync else noop
        ),
        peers=[rival],
        **target,
    )


def _stored_row(name, work, *, peers_store, **target) -> Comparison:
    # The sides are too far apart for one size: each gets about two seconds of work.
    return Comparison(
        name=name,
        work=work,
        database="postgres",
        ours=_ours(drain, count=5_000, concurrency=500, handler=store_and_write),
        peers=[
            peer("DBOS", "dbos:drain", count=500 if peers_store else 2_000, store=peers_store),
            peer(
                "Absurd", "absurd:drain", count=1_000 if peers_store else 3_000, store=peers_store
            ),
        ],
        **target,
    )


def _post_row(database, label, module, count) -> Comparison:
    return Comparison(
        name="post",
        work="Post one at a time",
        database=database,
        ours=_ours(post_singly, count=count),
        peers=[peer(label, f"{module}:post_singly", count=count)],
        floor=0.8,
        goal=1,
    )


def _latency_row(database, label, module) -> Comparison:
    return Comparison(
        name="latency",
        work="Post to handler start in another, idle process",
        database=database,
        unit="ms",
        ours=_ours(latency),
        peers=[peer(label, f"{module}:latency")],
        floor=1,
        goal=2,
    )


ROWS = [
    _noop_row("postgres", 500, 20_000, floor=1, goal=2),
    _noop_row("postgres", 10, 8_000, floor=1, goal=2),
    _noop_row("postgres", 1, 1_200, floor=1.5, goal=2),
    _noop_row("postgres", 500, 20_000, sync=True),
    _noop_row("postgres", 10, 8_000, sync=True),
    _stored_row(
        "run-stored",
        "Run tasks with a stored step and a state write",
        peers_store=True,
        floor=3,
        goal=10,
    ),
    _stored_row("run-stored-vs-noop", "The same, while the peers run no-ops", peers_store=False),
    Comparison(
        name="post-bulk",
        work="Post 1,000 at a time",
        database="postgres",
        ours=_ours(post_in_bulk, count=50_000),
        peers=[peer("pgqueuer", "pgqueuer:post_in_bulk", count=50_000)],
        floor=1.2,
        goal=2,
    ),
    _post_row("postgres", "pgqueuer", "pgqueuer", 3_000),
    _latency_row("postgres", "pgqueuer", "pgqueuer"),
    _noop_row("sqlite", 500, 10_000, floor=3, goal=5),
    _noop_row("sqlite", 500, 10_000, sync=True),
    _noop_row("sqlite", 10, 10_000, sync=True),
    _post_row("sqlite", "Huey, fsync", "huey", 5_000),
    _latency_row("sqlite", "Huey, 1 ms poll", "huey"),
]
