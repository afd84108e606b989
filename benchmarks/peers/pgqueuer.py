"""pgqueuer on asyncpg, with its durable tables."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
from msgspec import json
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager

from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect, idle_worker, in_bulks, payloads


@asynccontextmanager
async def _connect(run: Run):
    connection = await asyncpg.connect(run.url)
    try:
        yield Queries(AsyncpgDriver(connection))
    finally:
        await connection.close()


async def _enqueue(queries: Queries, bulks: list[list]) -> None:
    for bulk in bulks:
        await queries.enqueue(["work"] * len(bulk), [*map(json.encode, bulk)], [0] * len(bulk))


async def _expect_rows(queries: Queries, rows: str, count: int) -> None:
    [row] = await queries.driver.fetch(f"SELECT count(*) FROM {rows}")
    expect(row["count"], count, rows)


async def drain(run: Run, count: int, batch: int) -> float:
    left = count = run.scaled(count)
    # A pool lets it take one batch while it finishes another.
    async with asyncpg.create_pool(run.url, min_size=3, max_size=3) as pool:
        queries = Queries(AsyncpgPoolDriver(pool))
        await queries.install()
        await _enqueue(queries, in_bulks(payloads(count)))
        await pool.execute("ANALYZE")
        manager = QueueManager(queries)

        @manager.entrypoint("work")
        async def noop(job):
            nonlocal left
            left -= 1
            if not left:  # its own drain mode would add a pause at the end
                manager.shutdown.set()

        with Stopwatch() as watch:
            await manager.run(batch_size=batch)
        await _expect_rows(queries, "pgqueuer_log WHERE status = 'successful'", count)
    return watch.rate(count)


async def post_in_bulk(run: Run, count: int) -> float:
    count = run.scaled(count)
    bulks = in_bulks(payloads(count))
    async with _connect(run) as queries:
        await queries.install()
        with Stopwatch() as watch:
            await _enqueue(queries, bulks)
        await _expect_rows(queries, "pgqueuer", count)
    return watch.rate(count)


async def post_singly(run: Run, count: int) -> float:
    values = payloads(run.scaled(count))
    async with _connect(run) as queries:
        await queries.install()
        with Stopwatch() as watch:
            for value in values:
                await queries.enqueue("work", json.encode(value))
        await _expect_rows(queries, "pgqueuer", len(values))
    return watch.rate(len(values))


def latency(run: Run) -> float:
    async def install():
        async with _connect(run) as queries:
            await queries.install()

    async def measure(worker):
        async with _connect(run) as queries:
            return await worker.median_latency(
                lambda value: queries.enqueue("work", json.encode(value))
            )

    asyncio.run(install())
    with idle_worker(run, lambda *arguments: asyncio.run(_serve(*arguments))) as worker:
        return asyncio.run(measure(worker))


async def _serve(run: Run, started) -> None:
    async with _connect(run) as queries:
        manager = QueueManager(queries)

        @manager.entrypoint("work")
        async def report(job):
            started(json.decode(job.payload))

        await manager.run()
