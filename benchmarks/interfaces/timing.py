"""How any interface is timed and checked: one call after another, or from many processes."""

import asyncio
import functools
import inspect
import pkgutil
import random
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

import swarmboard
from benchmarks.interfaces import PAGE, Interface
from benchmarks.model import Run
from benchmarks.workload import WINDOW, Stopwatch, expect, payload, payloads, writes_of_processes

#: The commits that one call makes.
COMMITS = {
    "get": 0,
    "put": 1,
    "append": 1,
    "task": 3,
    "merge": 1,
    "transaction": 1,
    "lock": 2,
    "log": 0,
}
SECONDS, FEWEST_CALLS = 0.15, 3
KEY = "note"


def latency(run: Run, interface: str, operation: str, size: int, *, http: bool = False) -> float:
    """The median milliseconds of a call. A slow first call falls outside it."""
    value, times = _value(0, size), []

    async def measure(call: Callable[[Any, Any], Any], reply: Any) -> Any:
        nonlocal value
        spent = 0.0
        while len(times) < FEWEST_CALLS or spent < SECONDS * run.scale:
            if operation != "get":
                value = _value(len(times), size)
            with Stopwatch() as watch:
                if inspect.iscoroutine(reply := call(value, reply)):
                    reply = await reply
            spent += watch.seconds if times else 0
            times.append(watch.seconds)
        return reply

    with _way_in(run, interface, http) as (opened, url), opened(url, KEY) as calls:
        reply = 0
        if operation in ("get", "merge", "transaction"):
            reply = _finish(calls["put"](value, 0))
        elif operation == "log":
            _fill_log(run)
        before = _revision(run)
        reply = asyncio.run(measure(calls[operation], reply))
    expect(_revision(run) - before, COMMITS[operation] * len(times), "commits")
    if _is_adapter(interface):
        with opened(url, KEY) as calls:  # anew, so that the text comes from the database
            found = reply if operation == "get" else _finish(calls["get"](None, 0))
        expect(found, value["text"], "the text")
    else:
        _check_board(run, operation, size, value, reply)
    return statistics.median(times) * 1000


def puts_of_processes(
    run: Run,
    interface: str,
    processes: int,
    *,
    http: bool = False,
    seconds: float = WINDOW,
    size: int | None = None,
) -> float:
    """The rate of all the processes together, each with a key of its own."""
    with _way_in(run, interface, http) as (opened, url):

        @contextmanager
        def writer(key: str) -> Iterator[Callable[[Any, Any], Any]]:
            def sized_put(value: Any, reply: Any) -> Any:
                return calls["put"](_value(value["number"], size), reply)

            with opened(url, key) as calls:
                yield sized_put if size else calls["put"]

        count, rate = writes_of_processes(run, processes, writer, seconds)
    sessions_created = processes if interface == "adapters:session_service" else 0
    expect(_revision(run), sessions_created + count, "commits")
    if size:
        with swarmboard.connect(run.url) as board:
            last = board.get("0").value
        expect(last, _value(last["number"], size), "the value")
    return rate


@contextmanager
def _way_in(run: Run, interface: str, http: bool) -> Iterator[tuple[Interface, str]]:
    """The interface named as `"direct:cli"`, and the URL to give it."""
    swarmboard.connect(run.url).close()  # creates the tables
    opened = pkgutil.resolve_name(f"{__package__}.{interface}")
    if not http:
        yield opened, run.url
        return
    from benchmarks.server import address, served  # no other side needs the server's imports

    with served(run) as port:
        yield opened, address(port)


def _value(number: int, size: int) -> dict[str, Any]:
    """Filled to `size` with random text, so that no call gains from compression.

    Each number's text starts further along, so that none overwrites a page with the same bytes.
    """
    value, start = payload(number), number % size
    missing = max(0, size - len(msgspec.json.encode(value)))
    value["text"] += _noise(size)[start : start + missing]
    return value


@functools.cache
def _noise(size: int) -> str:
    """Twice `size` characters. Made once, as processes fill their values while they are timed."""
    return random.Random(0).randbytes(size).hex()


def _fill_log(run: Run) -> None:
    with swarmboard.connect(run.url) as board:
        for number, value in enumerate(payloads(PAGE + 1)):
            board.put(f"{KEY}/{number}", value, version=0)


def _is_adapter(interface: str) -> bool:
    return interface.startswith("adapters:")


def _finish(reply: Any) -> Any:
    return asyncio.run(reply) if inspect.iscoroutine(reply) else reply


def _revision(run: Run) -> int:
    with swarmboard.connect(run.url) as board:
        return board.revision()


def _check_board(run: Run, operation: str, size: int, value: Any, reply: Any) -> None:
    with swarmboard.connect(run.url) as board:
        if operation == "get":
            expect(reply, board.get(KEY).version, "the version")
        elif operation == "task":
            [last] = board.tasks(status="COMPLETED", reverse=True, limit=1)
            expect(last.context, value, "the context")
        elif operation == "merge":
            expect(board.get(KEY).value, _value(0, size) | {"number": value["number"]}, "the value")
        elif operation == "transaction":
            expect(reply, board.get(KEY).version, "the version")
            expect([entry.value for entry in board.scan("copies")], [value, value], "the copies")
        elif operation == "lock":
            events = [(event.type, event.key) for event in board.log(reverse=True, limit=2)]
            expect(events, [("lock.released", KEY), ("lock.acquired", KEY)], "the last events")
        elif operation == "log":
            expect(reply, payloads(PAGE), "the page")
        else:
            expect(board.log(reverse=True, limit=1)[0].value, value, "the value")
