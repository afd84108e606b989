"""Reading and writing entries."""

from collections import defaultdict

import swarmboard
from benchmarks.interfaces.timing import puts_of_processes
from benchmarks.model import Comparison, Run, Side, peer
from benchmarks.workload import (
    CALLERS,
    KEYS,
    Stopwatch,
    expect,
    payload,
    payloads,
    random_numbers,
    rate_of_callers,
)

PROCESSES = 32
# Every commit waits 1 ms before its flush, as on a cloud volume.
SLOW_DISK = {"commit_delay": 1000, "commit_siblings": 0}


def get(run: Run, count: int) -> float:
    numbers = random_numbers(run.scaled(count))
    keys = [f"notes/{number}" for number in numbers]
    with swarmboard.connect(run.url) as board:
        with board.transaction() as tx:
            for number, value in enumerate(payloads(KEYS)):
                tx.put(f"notes/{number}", value)
        with Stopwatch() as watch:
            found = [board.get(key).value["number"] for key in keys]
    expect(found, numbers, "values")
    return watch.rate(len(keys))


async def put(run: Run, rounds: int) -> float:
    rounds = run.scaled(rounds)
    versions = defaultdict(int)
    async with await swarmboard.connect_async(run.url) as board:

        async def write(key, value):
            versions[key] = (await board.put(key, value, version=versions[key])).version

        rate = await rate_of_callers(rounds, write)
        expect(await board.revision(), CALLERS * rounds, "commits")
        values = [entry.value for entry in await board.scan()]
        expect(values, [payload(rounds - 1)] * CALLERS, "values")
    return rate


def update(run: Run, count: int) -> float:
    count = run.scaled(count)
    with swarmboard.connect(run.url) as board:
        board.put("note", payload(0), version=0)
        with Stopwatch() as watch:
            for _ in range(count):
                board.update("note", lambda value: value | {"number": value["number"] + 1})
        expect(board.get("note").value, payload(count), "the value")
    return watch.rate(count)


def _put_row(database, label, **target) -> Comparison:
    peers = [peer(label, "langgraph_store:put", rounds=600)]
    if database == "postgres":
        peers.append(peer(f"{label}, pipeline", "langgraph_store:put", rounds=600, pipeline=True))
    return Comparison(
        name="put",
        work=f"Checked put, {CALLERS} async callers",
        database=database,
        ours=Side("Swarmboard", put, rounds=600),
        peers=peers,
        **target,
    )


def _update_row(database, **target) -> Comparison:
    return Comparison(
        name="update",
        work="Read, change, write back",
        database=database,
        ours=Side("Swarmboard", update, count=1_500),
        peers=[peer("SQLAlchemy, versioned", "sqlalchemy:update", count=1_500)],
        **target,
    )


_FROM_PROCESSES = Side(
    "Swarmboard", puts_of_processes, interface="direct:sync", processes=PROCESSES
)

ROWS = [
    _put_row("postgres", "LangGraph, unchecked", floor=0.8, goal=1.5),
    _update_row("postgres", floor=1.5, goal=3),
    Comparison(
        name="processes-slow-disk",
        work=f"Checked put, {PROCESSES} processes, 1 ms flush",
        database="postgres",
        settings=SLOW_DISK,
        ours=_FROM_PROCESSES,
        peers=[peer("One commit per flush", "plain_sql:write", processes=PROCESSES, ordered=True)],
        floor=4,
        goal=10,
    ),
    Comparison(
        name="processes-unordered",
        work=f"Checked put, {PROCESSES} processes",
        database="postgres",
        ours=_FROM_PROCESSES,
        peers=[peer("Plain INSERT", "plain_sql:write", processes=PROCESSES, ordered=False)],
    ),
    Comparison(
        name="get",
        work="Get",
        database="sqlite",
        ours=Side("Swarmboard", get, count=60_000),
        peers=[peer("LangGraph", "langgraph_store:get", count=60_000)],
        floor=1,
        goal=2,
    ),
    _put_row("sqlite", "LangGraph, unchecked", floor=0.7, goal=1.2),
    _update_row("sqlite", floor=3, goal=5),
]
