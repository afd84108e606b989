"""The payload and the load patterns, written once so that every side does the same work."""

import asyncio
import inspect
import multiprocessing
import random
import re
import resource
import signal
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from benchmarks.model import Run

# Helpers are forked before the side opens anything: importing 32 times would take seconds.
FORK = multiprocessing.get_context("fork")
PATIENCE = 100  # seconds that a helper process may live
BULK = 1_000  # tasks in one bulk post
CALLERS = 64
WINDOW = 3  # seconds for which processes write side by side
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


async def noop(step: object) -> None:
    pass


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, `ru_maxrss` starts at the parent's figure, which would hide any growth below that.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**10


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
    run: Run,
    processes: int,
    writer: Callable[[str], AbstractContextManager[Callable]],
    seconds: float = WINDOW,
) -> tuple[int, float]:
    """Processes write for a fixed time. Returns the number of all writes, and the timed ones' rate.

    `writer(key)` opens a connection and yields a function, sync or async, that writes one value.
    It is given the value and its own last reply, which is 0 at first.
    """
    ready = FORK.Barrier(processes, timeout=PATIENCE)
    reports = FORK.Queue()

    async def repeat(write: Callable[[Any, Any], Any]) -> None:
        # The first write prepares statements and compiles procedures, so it is not timed.
        if inspect.iscoroutine(reply := write(payload(0), 0)):
            reply = await reply
        ready.wait()
        start, count = time.monotonic(), 0
        while time.monotonic() < start + seconds * run.scale:
            count += 1
            if inspect.iscoroutine(reply := write(payload(count), reply)):
                reply = await reply
        reports.put((count, start, time.monotonic()))
        ready.wait()  # closing must not take time from those still writing

    def work(key: str) -> None:
        with writer(key) as write:
            asyncio.run(repeat(write))

    helpers = [_start_helper(work, str(number)) for number in range(processes)]
    counts, starts, ends = zip(*(reports.get(timeout=PATIENCE) for _ in helpers), strict=True)
    for helper in helpers:
        helper.join()
    return processes + sum(counts), sum(counts) / (max(ends) - min(starts))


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
