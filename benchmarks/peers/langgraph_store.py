"""LangGraph's stores, which batch concurrent calls but check no version and keep no log."""

from contextlib import asynccontextmanager

from langgraph.store.base import PutOp
from langgraph.store.postgres import AsyncPostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from benchmarks.model import Run
from benchmarks.workload import (
    CALLERS,
    KEYS,
    Stopwatch,
    expect,
    payload,
    random_numbers,
    rate_of_callers,
)

NAMESPACE = ("notes",)
DURABLE_WAL = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"


def get(run: Run, count: int) -> float:
    numbers = random_numbers(run.scaled(count))
    keys = [str(number) for number in numbers]
    with SqliteStore.from_conn_string(run.url) as store:
        store.conn.executescript(DURABLE_WAL)
        store.setup()
        store.batch([PutOp(NAMESPACE, str(number), payload(number)) for number in range(KEYS)])
        with Stopwatch() as watch:
            found = [store.get(NAMESPACE, key, refresh_ttl=False).value["number"] for key in keys]
    expect(found, numbers, "values")
    return watch.rate(len(keys))


async def put(run: Run, rounds: int, pipeline: bool = False) -> float:
    rounds = run.scaled(rounds)
    async with _async_store(run) as store:
        await store.setup()  # creates indexes concurrently, which a pipeline cannot
    async with _async_store(run, pipeline) as store:
        rate = await rate_of_callers(rounds, lambda key, value: store.aput(NAMESPACE, key, value))
        values = [item.value for item in await store.asearch(NAMESPACE, limit=CALLERS + 1)]
    expect(values, [payload(rounds - 1)] * CALLERS, "values")
    return rate


@asynccontextmanager
async def _async_store(run: Run, pipeline: bool = False):
    if run.on_postgres:
        # It syncs a pipeline after each batch, so it waits for every commit either way.
        async with AsyncPostgresStore.from_conn_string(run.url, pipeline=pipeline) as store:
            yield store
    else:
        async with AsyncSqliteStore.from_conn_string(run.url) as store:
            await store.conn.executescript(DURABLE_WAL)
            yield store
