"""The payload and the load patterns, written once so that every side does the same work."""

import asyncio
import inspect
import multiprocessing
import random
import signal
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection
from typing import Any, Self

from benchmarks.model import Run

# Helpers are forked before the side opens anything: importing 32 times would take seconds.
FORK = multiprocessing.get_context("fork")
PATIENCE = 60  # seconds that a helper process may live
BULK = 1_000  # tasks in one bulk post
CALLERS = 64
KEYS = 1_000  # entries that reads choose from


def payload(number: int) -> dict[str, Any]:
    """About 200 bytes of JSON."""
    return {
        "number": number,
        "file": "src/billing/invoices.py",
        "tags": ["review", "python"],
        "text": "Check that each invoice is rounded once, after tax, and that the total of a "
        "refund never exceeds what was paid.",
    }


def payloads(count: int) -> list[dict[str, Any]]:
    return [payload(number) for number in range(count)]


def in_bulks(items: list[Any]) -> list[list[Any]]:
    return [items[start : start + BULK] for start in range(0, len(items), BULK)]


def random_numbers(count: int) -> list[int]:
    """Which of the `KEYS` entries to read: the same for every side."""
    return random.Random(0).choices(range(KEYS), k=count)


def expect(found: object, expected: object, what: str) -> None:
    """A figure counts only if the work was done."""
    if found != expected:
        raise AssertionError(f"{what}: expected {expected!r:.200}, found {found!r:.200}")


class Stopwatch:
    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds = time.perf_counter() - self._start

    def rate(self, count: int) -> float:
        return count / self.seconds


async def rate_of_callers(rounds: int, write: Callable[[str, Any], Awaitable[Any]]) -> float:
    """`CALLERS` coroutines each `write(key, value)` to a key of their own, `rounds` times."""
    values = payloads(rounds)

    async def caller(key: str) -> None:
        for value in values:
            await write(key, value)

    with Stopwatch() as watch:
        await asyncio.gather(*(caller(str(number)) for number in range(CALLERS)))
    return watch.rate(CALLERS * rounds)


def writes_of_processes(
    run: Run, processes: int, writer: Callable[[Run, str], AbstractContextManager[Callable]]
) -> tuple[int, float]:
    """Processes write for a fixed time. Returns the number of writes, and their rate.

    `writer(run, key)` opens a connection and yields a function that writes one value.
    """
    ready = FORK.Barrier(processes, timeout=PATIENCE)
    reports = FORK.Queue()

    def work(key: str) -> None:
        with writer(run, key) as write:
            ready.wait()
            start, count = time.monotonic(), 0
            while time.monotonic() < start + 1.5 * run.scale:
                write(payload(count))
                count += 1
            reports.put((count, start, time.monotonic()))
            ready.wait()  # closing must not take time from those still writing

    helpers = [_start_helper(work, str(number)) for number in range(processes)]
    counts, starts, ends = zip(*(reports.get(timeout=PATIENCE) for _ in helpers), strict=True)
    for helper in helpers:
        helper.join()
    return sum(counts), sum(counts) / (max(ends) - min(starts))


class IdleWorker:
    """A worker in another process, whose handler tells this one when it starts."""

    def __init__(self, run: Run, starts: Connection) -> None:
        self._samples = run.scaled(50)
        self._starts = starts

    async def median_latency(self, post: Callable[[Any], Any]) -> float:
        """Milliseconds from calling `post(payload)`, sync or async, to the handler's start."""
        warm_up, latencies, pauses = 3, [], random.Random(0)
        for value in payloads(warm_up + self._samples):
            # Long enough to fall idle, and uneven so that no poll can keep step with it.
            await asyncio.sleep(pauses.uniform(0.02, 0.04))
            posted = time.monotonic()
            if inspect.isawaitable(reply := post(value)):
                await reply
            expect(self._starts.poll(PATIENCE), True, "the handler started")
            started, received = self._starts.recv()
            expect(received, value, "the handler's input")
            latencies.append(started - posted)
        return statistics.median(latencies[warm_up:]) * 1000


@contextmanager
def idle_worker(run: Run, serve: Callable[[Run, Callable], None]) -> Iterator[IdleWorker]:
    """Run `serve(run, started)` in another process. Its handler calls `started(payload)`."""
    receiver, sender = FORK.Pipe(duplex=False)
    helper = _start_helper(serve, run, lambda value: sender.send((time.monotonic(), value)))
    sender.close()
    try:
        yield IdleWorker(run, receiver)
    finally:
        helper.kill()
        helper.join()


def _start_helper(function: Callable[..., None], *arguments: Any) -> multiprocessing.Process:
    def main() -> None:
        signal.alarm(PATIENCE)
        function(*arguments)

    helper = FORK.Process(target=main, daemon=True)
    helper.start()
    return helper
