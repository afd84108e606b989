"""Huey on SQLite, flushing every commit as Swarmboard does."""

import asyncio
import threading

from huey import SqliteHuey

from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect, idle_worker, payloads

POLL = 0.001


def _queue(run: Run, handler=lambda value: None, *, fsync: bool = True):
    huey = SqliteHuey(filename=run.url, fsync=fsync, results=False)
    return huey, huey.task(name="work")(handler)


def _consumer(huey: SqliteHuey):
    # More workers only contend for the database.
    return huey.create_consumer(
        workers=1, periodic=False, initial_delay=POLL, max_delay=POLL, backoff=1
    )


def drain(run: Run, count: int) -> float:
    values = payloads(run.scaled(count))
    seen, finished = [], threading.Event()

    def noop(value):
        seen.append(value["number"])
        if len(seen) == len(values):
            finished.set()

    filler, post = _queue(run, noop, fsync=False)  # filling is not what is timed
    for value in values:
        post(value)
    filler.storage.close()

    huey, _ = _queue(run, noop)
    consumer = _consumer(huey)
    with Stopwatch() as watch:
        consumer.start()
        finished.wait()
    consumer.stop(graceful=True)
    expect(seen, [*range(len(values))], "tasks run")
    expect(huey.pending_count(), 0, "pending tasks")
    return watch.rate(len(values))


def post_singly(run: Run, count: int) -> float:
    values = payloads(run.scaled(count))
    huey, post = _queue(run)
    with Stopwatch() as watch:
        for value in values:
            post(value)
    expect(huey.pending_count(), len(values), "pending tasks")
    return watch.rate(len(values))


def latency(run: Run) -> float:
    with idle_worker(run, _serve) as worker:
        _, post = _queue(run)
        return asyncio.run(worker.median_latency(post))


def _serve(run: Run, started) -> None:
    huey, _ = _queue(run, lambda value: started(value))
    _consumer(huey).run()
