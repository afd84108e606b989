"""Absurd tasks. Its state write is `emit_event`, which stores a value under a name."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from absurd_sdk import Absurd

from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect, payloads

# A worker has one connection, so several side by side beat one with many threads.
WORKERS = 4
BATCH = 50


def drain(run: Run, count: int, store: bool) -> float:
    values = payloads(run.scaled(count))
    absurdctl = Path(sys.executable).with_name("absurdctl")
    subprocess.run([absurdctl, "init", "--database", run.url], check=True, capture_output=True)

    started = []

    def work(value, context):
        started.append(value)
        if store:
            answer = context.step("answer", lambda: value)
            context.emit_event(f"results/{value['number']}", answer)

    apps = [Absurd(run.url) for _ in range(WORKERS)]
    for app in apps:
        app.register_task(name="work")(work)
    apps[0].create_queue()
    for value in values:
        apps[0].spawn("work", value)

    def serve(app: Absurd) -> None:
        while len(started) < len(values):
            app.work_batch(batch_size=BATCH)

    with psycopg.connect(run.url, autocommit=True) as connection:
        connection.execute("ANALYZE")
        with Stopwatch() as watch, ThreadPoolExecutor(WORKERS) as threads:
            list(threads.map(serve, apps))
        counts = connection.execute(
            "SELECT (SELECT count(*) FROM absurd.t_default WHERE state = 'completed'),"
            " (SELECT count(*) FROM absurd.e_default)"
        ).fetchone()
    expect(counts, (len(values), len(values) if store else 0), "completed tasks and results")
    for app in apps:
        app.close()
    return watch.rate(len(values))
