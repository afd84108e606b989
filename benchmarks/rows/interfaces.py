"""The same calls through each way in: sync and async Python, HTTP, the command line and MCP."""

import asyncio
import inspect
import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

import swarmboard
from benchmarks.model import Comparison, Growth, Run, Side, Verdict
from benchmarks.rows.http import TOKEN, _server
from benchmarks.workload import Stopwatch, expect, payload, writes_of_processes

COMMAND = str(Path(sys.executable).with_name("swarmboard"))
SIZES = {"200b": 200, "10kb": 10_000, "1mb": 1_000_000}
# The commits that one call makes.
OPERATIONS = {"get": 0, "put": 1, "append": 1, "task": 3}
_SECONDS, _FEWEST_CALLS = 0.15, 3

#: For each operation, a function of the value and the entry's version. `get` gives the version.
Calls = dict[str, Callable[[Any, int], Any]]


@dataclass(frozen=True, kw_only=True)
class SideBySide(Comparison):
    """All the sides are Swarmboard's, so none has to beat another."""

    def judge(self, ours: float, *others: float) -> Verdict:
        return Verdict(None, floor="", goal="", holds=None)


def _calls_on(board: swarmboard.Board) -> Calls:
    def task(value, version):
        board.post("job", value)
        board.claim("job").complete()

    return {
        "get": lambda value, version: board.get("note").version,
        "put": lambda value, version: board.put("note", value, version=version),
        "append": lambda value, version: board.append("chat", [value]),
        "task": task,
    }


@contextmanager
def _sync(run: Run) -> Iterator[Calls]:
    with swarmboard.connect(run.url) as board:
        yield _calls_on(board)


@contextmanager
def _async(run: Run) -> Iterator[Calls]:
    async def get(value, version):
        return (await board.get("note")).version

    async def task(value, version):
        await board.post("job", value)
        await (await board.claim("job")).complete()

    with swarmboard.connect(run.url) as blocking:
        board = blocking.aio()
        yield _calls_on(board) | {"get": get, "task": task}


@contextmanager
def _http(run: Run) -> Iterator[Calls]:
    with _server(run) as port, swarmboard.connect(_address(port)) as board:
        yield _calls_on(board)


@contextmanager
def _cli(run: Run) -> Iterator[Calls]:
    def command(*arguments: str, value: Any = None) -> Any:
        done = subprocess.run(
            [COMMAND, *arguments, "--json"],
            env={"SWARMBOARD_URL": run.url},
            input=msgspec.json.encode(value),
            stdout=subprocess.PIPE,
            check=True,
        )
        return msgspec.json.decode(done.stdout)

    def task(value, version):
        command("post", "job", "-", value=value)
        command("complete", command("claim", "job")["token"])

    yield {
        "get": lambda value, version: command("get", "note")["version"],
        "put": lambda value, version: command(
            "put", "note", "-", f"--version={version}", value=value
        ),
        "append": lambda value, version: command("append", "chat", "-", value=value),
        "task": task,
    }


@contextmanager
def _mcp(run: Run) -> Iterator[Calls]:
    """Plain JSON-RPC on the server's pipes, so that the time is the server's and no client's."""
    numbers = itertools.count()

    def send(**message: Any) -> None:
        server.stdin.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        server.stdin.flush()

    def ask(method: str, **params: Any) -> Any:
        send(id=next(numbers), method=method, params=params)
        return msgspec.json.decode(server.stdout.readline())["result"]

    def tool(name: str, **arguments: Any) -> Any:
        return msgspec.json.decode(
            ask("tools/call", name=name, arguments=arguments)["content"][0]["text"]
        )

    def task(value, version):
        tool("post", kind="job", context=value)
        tool("finish", token=tool("claim", kind="job")["token"])

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "mcp", "--url", run.url], **pipes) as server:
        client = {"name": "benchmark", "version": "1"}
        ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield {
            "get": lambda value, version: tool("get", key="note")["version"],
            "put": lambda value, version: tool("put", key="note", value=value, version=version),
            "append": lambda value, version: tool("append", stream="chat", items=[value]),
            "task": task,
        }


INTERFACES = {"Sync": _sync, "Async": _async, "HTTP": _http, "CLI": _cli, "MCP": _mcp}


def latency(run: Run, interface: str, operation: str, size: int) -> float:
    """The median milliseconds of one call after another. A slow first call falls outside it."""
    value, times = payload(0), []
    value["text"] += "x" * max(0, size - len(msgspec.json.encode(value)))

    async def measure(call: Callable[[Any, int], Any]) -> Any:
        spent = 0.0
        while len(times) < _FEWEST_CALLS or spent < _SECONDS * run.scale:
            with Stopwatch() as watch:
                if inspect.iscoroutine(reply := call(value, len(times) + 1)):
                    reply = await reply
            spent += watch.seconds if times else 0
            times.append(watch.seconds)
        return reply

    with swarmboard.connect(run.url) as board:
        board.put("note", value, version=0)
    with INTERFACES[interface](run) as calls:
        reply = asyncio.run(measure(calls[operation]))
    with swarmboard.connect(run.url) as board:
        expect(board.revision(), 1 + OPERATIONS[operation] * len(times), "commits")
        if operation == "get":
            expect(reply, 1, "the version")
        elif operation == "task":
            expect(board.tasks(status="COMPLETED", limit=1)[0].context, value, "the context")
        else:
            expect(board.log(reverse=True, limit=1)[0].value, value, "the value")
    return statistics.median(times) * 1000


def start_up(run: Run, command: list[str], prints: bytes) -> float:
    with swarmboard.connect(run.url) as board:
        board.put("note", 42, version=0)
    times = []
    for _ in range(run.scaled(15)):
        with Stopwatch() as watch:
            printed = subprocess.check_output(command, env={"SWARMBOARD_URL": run.url})
        expect(printed, prints, "the output")
        times.append(watch.seconds)
    return statistics.median(times) * 1000


@contextmanager
def _writer(url: str, run: Run, key: str) -> Iterator[Callable[[Any], None]]:
    version = 0

    def write(value: Any) -> None:
        nonlocal version
        version = board.put(key, value, version=version).version

    with swarmboard.connect(url) as board:
        yield write


def puts_of_processes(run: Run, processes: int, *, served: bool = False) -> float:
    swarmboard.connect(run.url).close()
    if served:
        with _server(run) as port:
            count, rate = writes_of_processes(run, processes, partial(_writer, _address(port)))
    else:
        count, rate = writes_of_processes(run, processes, partial(_writer, run.url))
    with swarmboard.connect(run.url) as board:
        expect(board.revision(), count, "commits")
    return rate


def _address(port: int) -> str:
    return f"http://127.0.0.1:{port}/?token={TOKEN}"


def _latency_row(operation: str, label: str, size: int) -> SideBySide:
    ours, *others = (
        Side(name, latency, interface=name, operation=operation, size=size) for name in INTERFACES
    )
    work = "Post, claim and complete" if operation == "task" else operation.title()
    is_cut = size > 12_000 and operation in ("get", "task")
    return SideBySide(
        name=f"interface-{operation}-{label}",
        work=f"{work}, {size:,} bytes" + (" (MCP returns the first 12 KB)" if is_cut else ""),
        database="sqlite",
        unit="ms",
        ours=ours,
        peers=others,
    )


ROWS = [
    Growth(
        name="interface-start-up",
        work="`swarmboard get`, from start to exit",
        database="sqlite",
        unit="ms",
        ours=Side("Swarmboard", start_up, command=[COMMAND, "get", "note"], prints=b"42\n"),
        baseline=Side(
            "python -c pass", start_up, command=[sys.executable, "-c", "pass"], prints=b""
        ),
        limit=5,
    ),
    *(_latency_row(operation, *size) for operation in OPERATIONS for size in SIZES.items()),
    *(
        SideBySide(
            name=f"interface-processes-{count}",
            work=f"Put from {count} process{'es' if count > 1 else ''}",
            database="sqlite",
            ours=Side("Sync", puts_of_processes, processes=count),
            peers=[Side("HTTP", puts_of_processes, processes=count, served=True)],
        )
        for count in (1, 8, 32)
    ),
]
