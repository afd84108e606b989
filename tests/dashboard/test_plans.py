"""No read behind a screen touches more of a large board than of a small one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.rows.growth import add_rare, grow
from swarmboard.rules.tokens import Grant
from swarmboard.server.access import Access
from swarmboard.server.dashboard import activity, family, keys, tally, waits
from swarmboard.server.hosting import Hosted
from tests.store.test_plans import LARGE, SMALL, PostgresMeter, SqliteMeter, grown


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


async def costs(board, meter):
    """The lesser of two runs, each after some work, as the first takes the count."""
    access = Access(None, Hosted(board._backend), Grant(), None)
    counts, at = tally.Counts(tally.Tallies()), board.revision()
    reads = {
        "counts": (Access.async_call, counts),
        "activity": (Access.async_call, activity.Recent()),
        "waits": (Access.async_call, waits.Waits()),
        "top of the tree": (keys.branches, keys.Branches()),
        "large folder": (keys.branches, keys.Branches("entries", at)),
        "versions": (keys.versions, keys.Versions("entries/1", at)),
        "children": (family.around, family.Family("rare")),
        "dependents": (family.around, family.Family("gate")),
    }
    found = {name: [] for name in reads}
    for name, (read, asked) in [*reads.items()] * 2:
        step = board.claim(id=board.post("work").id)
        await read(access, asked)
        step.fail("The tally has to look up where this came from.", retry=False)
        with meter:
            await read(access, asked)
        found[name].append(meter.cost)
    return {name: min(runs) for name, runs in found.items()}


def test_reads_cost_the_same_on_a_large_board(board, url, monkeypatch):
    monkeypatch.setattr(activity, "WINDOW", SMALL)
    meter = (PostgresMeter if url.startswith("postgres") else SqliteMeter)(board, url)
    grow(board, range(SMALL))
    add_rare(board)
    meter.analyze()
    with ThreadPoolExecutor(1) as thread:  # this one may be running Playwright's loop
        small = thread.submit(asyncio.run, costs(board, meter)).result()
        grow(board, range(SMALL, LARGE))
        large = thread.submit(asyncio.run, costs(board, meter)).result()
    assert all(small.values()) and grown(small, large) == {}
