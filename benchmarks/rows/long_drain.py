"""Whether a swarm slows down as PostgreSQL's tables and indexes fill with dead rows."""

import asyncio
import sys
import time

import swarmboard
from benchmarks.model import Figure, Run, Side
from benchmarks.workload import BULK, Stopwatch, expect, payloads
from devtools.postgres import ask

SECONDS = 600
PARTS = 10
# Posting in bulk is about seven times as fast as running ten at once. So posting for this share of
# the time gives about twice the tasks that are needed, on a fast machine as on a slow one.
POSTING_SHARE = 0.3
FEWEST_TASKS = 20_000


async def drain(run: Run) -> float:
    """The rate in the last tenth of the time, as a percentage of that in the first."""
    seconds, swarm = max(1, SECONDS * run.scale), swarmboard.Swarm()
    posted = _post_backlog(run, seconds * POSTING_SHARE)
    ran, rates, started = 0, [], asyncio.Event()

    @swarm.task("work")
    async def work(step):
        nonlocal ran
        ran += 1
        started.set()

    async def time_the_parts() -> None:
        await started.wait()  # starting up would slow the first part, and so flatter the last
        for part in range(1, PARTS + 1):
            before = ran
            with Stopwatch() as watch:
                await asyncio.sleep(seconds / PARTS)
            rates.append(watch.rate(ran - before))
            print(f"Part {part} of {PARTS}: {rates[-1]:,.0f} tasks/s", file=sys.stderr)
        swarm.stop()

    async with swarmboard.connect_async(run.url, timeout=120) as board:
        timer = asyncio.create_task(time_the_parts())
        outcomes = await swarm.run_async(board, until_idle=True)
        timer.cancel()
        counts = {count.status: count.count for count in await board.task_counts()}
    expect(ran < posted, True, f"whether the backlog of {posted:,} lasted")
    expect(outcomes, {"completed": ran}, "outcomes")
    expect(counts, {"COMPLETED": ran, "PENDING": posted - ran}, "tasks")
    return 100 * rates[-1] / max(rates[0], 1)


def _post_backlog(run: Run, seconds: float) -> int:
    contexts, posted, end = payloads(BULK), 0, time.monotonic() + seconds
    with swarmboard.connect(run.url) as board:
        while posted < FEWEST_TASKS or time.monotonic() < end:
            posted += len(board.post_many("work", contexts))
    # Nor may the first part pay for what the server has left to do after the posting.
    ask(run.url, "VACUUM")
    ask(run.url, "CHECKPOINT")
    print(f"Posted {posted:,} tasks", file=sys.stderr)
    return posted


ROWS = [
    Figure(
        name="long-drain",
        work="The last minute's rate in a ten-minute drain, against the first's",
        database="postgres",
        unit="%",
        ours=Side("Swarmboard", drain),
        at_least=80,
        timeout=1800,
    )
]
