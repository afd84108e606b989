"""The server under 64 callers, beside a route of the same server that does nothing.

That route is an ordinary Starlette one, behind the same checks of host and token.
"""

import asyncio
from collections.abc import Callable

import httptools
import msgspec

import swarmboard
from benchmarks.model import DATABASES, Comparison, Run, Side
from benchmarks.server import TOKEN, address, served
from benchmarks.workload import CALLERS, Stopwatch, expect, payload, rate_of_callers

# Gives a caller's next request from its number, the round and the last reply's body.
Requests = Callable[[int, int, bytes], bytes]


def _request(method: str, path: str, body: bytes = b"", version: int | None = None) -> bytes:
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    if version is not None:
        head += f'If-Match: "{version}"\r\nContent-Length: {len(body)}\r\n'
    return f"{head}\r\n".encode() + body


class _Caller(asyncio.Protocol):
    """Sends its next request when the last is answered. It is lean, to leave the server the CPU."""

    def __init__(self, number: int, requests: Requests) -> None:
        self._number, self._requests = number, requests
        self._parser = httptools.HttpResponseParser(self)
        self._sent = self._last = 0
        self.body = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    async def call(self, rounds: int) -> None:
        self._last, self._done = self._sent + rounds, asyncio.get_running_loop().create_future()
        self._send()
        await self._done

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() >= 300:
            self._done.set_exception(AssertionError(self.body))
        elif self._sent == self._last:
            self._done.set_result(None)
        else:
            self._send()

    def _send(self) -> None:
        request, self.body = self._requests(self._number, self._sent, self.body), b""
        self._sent += 1
        self._transport.write(request)


async def _load(port: int, rounds: int, requests: Requests) -> tuple[float, list[bytes]]:
    """The rate after a round to warm up, and each caller's last reply."""
    callers = [_Caller(number, requests) for number in range(CALLERS)]
    for caller in callers:
        await asyncio.get_running_loop().create_connection(lambda c=caller: c, "127.0.0.1", port)
    await asyncio.gather(*(caller.call(1) for caller in callers))
    with Stopwatch() as watch:
        await asyncio.gather(*(caller.call(rounds) for caller in callers))
    return watch.rate(CALLERS * rounds), [caller.body for caller in callers]


def empty(run: Run, rounds: int, method: str) -> float:
    body = msgspec.json.encode(payload(0))
    request = _request("PUT", "/empty", body, 0) if method == "PUT" else _request("GET", "/empty")
    with served(run) as port:
        return asyncio.run(_load(port, run.scaled(rounds), lambda *_: request))[0]


def get(run: Run, rounds: int) -> float:
    with swarmboard.connect(run.url) as board:
        for number in range(CALLERS):
            board.put(f"notes/{number}", payload(number), version=0)
    requests = [_request("GET", f"/v1/entries/notes/{number}") for number in range(CALLERS)]
    with served(run) as port:
        rate, replies = asyncio.run(_load(port, run.scaled(rounds), lambda n, *_: requests[n]))
    values = [msgspec.json.decode(reply)["value"] for reply in replies]
    expect(values, [payload(number) for number in range(CALLERS)], "values")
    return rate


class _Written(msgspec.Struct):
    version: int


def put(run: Run, rounds: int) -> float:
    rounds = run.scaled(rounds)
    bodies = [msgspec.json.encode(payload(number)) for number in range(rounds + 1)]
    read = msgspec.json.Decoder(_Written).decode

    def request(caller: int, number: int, reply: bytes) -> bytes:
        version = read(reply).version if reply else 0
        return _request("PUT", f"/v1/entries/notes/{caller}", bodies[number], version)

    with served(run) as port:
        rate, _ = asyncio.run(_load(port, rounds, request))
    _check_puts(run, rounds + 1)
    return rate


def put_from_python(run: Run, rounds: int) -> float:
    rounds = run.scaled(rounds)

    async def measure(port: int) -> float:
        versions: dict[str, int] = {}
        async with swarmboard.connect_async(address(port)) as board:

            async def write(key, value):
                versions[key] = (await board.put(key, value, version=versions.get(key, 0))).version

            return await rate_of_callers(rounds, write)

    with served(run) as port:
        rate = asyncio.run(measure(port))
    _check_puts(run, rounds)
    return rate


def get_from_python(run: Run, rounds: int) -> float:
    async def measure(port: int) -> float:
        async with swarmboard.connect_async(address(port)) as board:
            await board.put("note", payload(0), version=0)

            async def read(key, value):
                expect((await board.get("note")).value["number"], 0, "the value")

            return await rate_of_callers(run.scaled(rounds), read)

    with served(run) as port:
        return asyncio.run(measure(port))


def _check_puts(run: Run, rounds: int) -> None:
    with swarmboard.connect(run.url) as board:
        expect(board.revision(), CALLERS * rounds, "commits")
        expect([entry.value for entry in board.scan()], [payload(rounds - 1)] * CALLERS, "values")


def _row(database, name: str, work: str, function, method: str) -> Comparison:
    return Comparison(
        name=f"http-{name}",
        work=f"{work}, {CALLERS} callers",
        database=database,
        ours=Side("Swarmboard", function, rounds=300),
        peers=[Side("An empty route", empty, rounds=500, method=method)],
        floor=0.5,
    )


ROWS = [
    _row(database, *row)
    for database in DATABASES
    for row in [
        ("get", "GET an entry", get, "GET"),
        ("put", "PUT an entry with If-Match", put, "PUT"),
        ("client-get", "Get through connect_async", get_from_python, "GET"),
        ("client-put", "Put with a receipt through connect_async", put_from_python, "PUT"),
    ]
]
