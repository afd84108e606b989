"""DBOS workflows, taken from a queue. Its state write is `set_event`."""

import time

import psycopg
from dbos import DBOS, DBOSClient

from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect, payloads

VERSION = "1"


def drain(run: Run, count: int, store: bool) -> float:
    values = payloads(run.scaled(count))
    returned = []
    DBOS(
        config={
            "name": "bench",
            "system_database_url": run.url,
            "application_version": VERSION,
            "log_level": "ERROR",
            "sys_db_pool_size": 8,
        }
    )

    @DBOS.step()
    async def answer(value):
        return value

    @DBOS.workflow(name="store")
    async def store_and_write(value):
        await DBOS.set_event_async("result", await answer(value))
        returned.append(value["number"])

    @DBOS.workflow(name="noop")
    def noop(value):
        returned.append(value["number"])

    DBOS.launch()
    client = DBOSClient(system_database_url=run.url)
    workflow = "store" if store else "noop"
    for value in values:
        client.enqueue(
            {"queue_name": "work", "workflow_name": workflow, "app_version": VERSION}, value
        )
    client.destroy()

    with psycopg.connect(run.url, autocommit=True) as connection:

        def count_of(rows: str) -> int:
            return connection.execute(f"SELECT count(*) FROM dbos.{rows}").fetchone()[0]

        connection.execute("ANALYZE")
        DBOS.register_queue("work", polling_interval_sec=0.01)
        # It takes up to a second to notice a new queue, which is not held against it.
        while not count_of("workflow_status WHERE status <> 'ENQUEUED'"):
            time.sleep(0.002)
        with Stopwatch() as watch:
            while len(returned) < len(values):
                time.sleep(0.01)
            while count_of("workflow_status WHERE status <> 'SUCCESS'"):
                time.sleep(0.002)
        expect(sorted(returned), [*range(len(values))], "workflows run")
        expect(count_of("workflow_events"), len(values) if store else 0, "results")
    DBOS.destroy(destroy_registry=True)
    return watch.rate(len(values))
