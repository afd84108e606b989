"""Swarmboard's own interfaces.

`get`, `put` and `merge` give the entry's version, and `transaction` that of the entry it read.
`merge` sends only the value's number. `log` gives the values of the first page.
"""

import itertools
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

import swarmboard
from benchmarks.interfaces import PAGE, Calls

COMMAND = str(Path(sys.executable).with_name("swarmboard"))


@contextmanager
def sync(url: str, key: str) -> Iterator[Calls]:
    def task(value, _):
        board.post("job", value)
        board.claim("job").complete()

    def merge(value, version):
        return board.merge(key, {"number": value["number"]}, version=version).version

    def transaction(value, _):
        with board.transaction() as tx:
            version = tx.get(key).version
            tx.put("copies/1", value)
            tx.put("copies/2", value)
        return version

    with swarmboard.connect(url) as board:
        yield {
            "get": lambda *_: board.get(key).version,
            "put": lambda value, version: board.put(key, value, version=version).version,
            "append": lambda value, _: board.append(key, [value]),
            "task": task,
            "merge": merge,
            "transaction": transaction,
            "lock": lambda *_: board.lock(key).release(),
            "log": lambda *_: [event.value for event in board.log(limit=PAGE)],
        }


@contextmanager
def async_(url: str, key: str) -> Iterator[Calls]:
    async def get(*_):
        return (await board.get(key)).version

    async def put(value, version):
        return (await board.put(key, value, version=version)).version

    async def task(value, _):
        await board.post("job", value)
        await (await board.claim("job")).complete()

    async def merge(value, version):
        return (await board.merge(key, {"number": value["number"]}, version=version)).version

    async def transaction(value, _):
        async with board.transaction() as tx:
            version = (await tx.get(key)).version
            tx.put("copies/1", value)
            tx.put("copies/2", value)
        return version

    async def lock(*_):
        async with board.lock(key):
            pass

    async def log(*_):
        return [event.value for event in await board.log(limit=PAGE)]

    with swarmboard.connect(url) as blocking:
        board = blocking.aio()
        yield {
            "get": get,
            "put": put,
            "append": lambda value, _: board.append(key, [value]),
            "task": task,
            "merge": merge,
            "transaction": transaction,
            "lock": lock,
            "log": log,
        }


@contextmanager
def cli(url: str, key: str) -> Iterator[Calls]:
    def output(*arguments: str, value: Any = None) -> bytes:
        return subprocess.check_output(
            [COMMAND, *arguments, "--json"],
            env={"SWARMBOARD_URL": url},
            input=msgspec.json.encode(value),
        )

    def command(*arguments: str, value: Any = None) -> Any:
        return msgspec.json.decode(output(*arguments, value=value))

    def put(value, version):
        return command("put", key, "-", f"--version={version}", value=value)["version"]

    def task(value, _):
        command("post", "job", "-", value=value)
        command("complete", command("claim", "job")["token"])

    def merge(value, version):
        patch = {"number": value["number"]}
        return command("merge", key, "-", f"--version={version}", value=patch)["version"]

    def log(*_):
        lines = output("log", f"--limit={PAGE}").splitlines()
        return [msgspec.json.decode(line)["value"] for line in lines]

    yield {
        "get": lambda *_: command("get", key)["version"],
        "put": put,
        "append": lambda value, _: command("append", key, "-", value=value),
        "task": task,
        "merge": merge,
        "lock": lambda *_: command("unlock", str(command("lock", key)["token"])),
        "log": log,
    }


@contextmanager
def mcp(url: str, key: str) -> Iterator[Calls]:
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

    def put(value, version):
        return tool("put", key=key, value=value, version=version)["version"]

    def task(value, _):
        tool("post", kind="job", context=value)
        tool("finish", token=tool("claim", kind="job")["token"])

    def merge(value, version):
        patch = {"number": value["number"]}
        return tool("put", op="merge", key=key, value=patch, version=version)["version"]

    def log(*_):
        return [event["value"] for event in tool("wait", after="0", limit=PAGE)["events"]]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "mcp", "--url", url], **pipes) as server:
        client = {"name": "benchmark", "version": "1"}
        ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield {
            "get": lambda *_: tool("get", key=key)["version"],
            "put": put,
            "append": lambda value, _: tool("append", stream=key, items=[value]),
            "task": task,
            "merge": merge,
            "lock": lambda *_: tool("release", token=tool("lock", paths=[key])["token"]),
            "log": log,
        }
