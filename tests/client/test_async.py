"""The async client: the same names, awaited, and safe to cancel."""

import asyncio
import inspect

import pytest

import swarmboard
from swarmboard import Conflict, LeaseLost, TaskFailed
from tests.support.waiting import PATIENCE, await_until


def public_methods(cls):
    methods = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in methods if not name.startswith("_")}


def parameters(method):
    return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]


@pytest.mark.parametrize("name", ["Board", "Transaction", "Step"])
def test_sync_and_async_have_the_same_methods(name):
    sync = public_methods(getattr(swarmboard, name))
    aio = public_methods(getattr(swarmboard, f"Async{name}"))
    assert sync.keys() ^ aio.keys() <= {"aio", "sync"}
    for method in sync.keys() & aio.keys():
        assert parameters(sync[method]) == parameters(aio[method]), method


async def test_state(aboard):
    first = await aboard.put("p/a", 1, version=0)
    await aboard.as_agent("rival").put("p/a", 2, version=1)
    with pytest.raises(Conflict, match="rival"):
        await aboard.delete("p/a", version=1)
    assert await aboard.get("p/a", at=1) == first
    assert await aboard.get_many(["p/a", "p/b"]) == [*await aboard.scan("p"), None]
    assert await aboard.document() == {"p/a": 2}
    await aboard.delete("p/a", version=2)
    assert (await aboard.get("p/a"), await aboard.revision()) == (None, 3)


async def test_sync_and_async_handles_share_a_connection():
    with swarmboard.connect(":memory:", agent="coder") as board:
        entry = await board.aio().put("plan", 1, version=0)
        assert board.aio().sync().get("plan") == entry
        assert entry.agent == "coder"


async def test_concurrent_puts_each_get_their_own_revision_or_refusal(aboard):
    keys = [f"key/{index // 2}" for index in range(128)]
    puts = (aboard.put(key, index, version=0) for index, key in enumerate(keys))
    outcomes = await asyncio.gather(*puts, return_exceptions=True)
    written = [outcome for outcome in outcomes if not isinstance(outcome, Conflict)]
    assert sorted(entry.version for entry in written) == list(range(1, 65))
    assert sorted(written, key=lambda entry: entry.key) == await aboard.scan()


async def test_update_takes_sync_and_async_functions_and_loses_nothing(aboard):
    async def add_one(count):
        await asyncio.sleep(0)
        return count + 1

    functions = [add_one, lambda count: count + 1] * 20
    await asyncio.gather(*(aboard.update("count", fn, default=0) for fn in functions))
    assert (await aboard.get("count")).value == 40


async def test_a_transaction_awaits_reads_and_buffers_writes(aboard):
    async with aboard.transaction(reason="start") as tx:
        tx.put("plan", 1)
        task_id = tx.post("review")
        assert await tx.document() == {"plan": 1}
    assert (await aboard.task(task_id)).status == "PENDING"

    with pytest.raises(Conflict):
        async with aboard.transaction() as tx:
            tx.put("code", (await tx.get("plan")).value)
            await aboard.put("plan", 2, version=1)
    assert await aboard.document() == {"plan": 2}


async def test_transact_runs_again_until_it_commits(aboard):
    async def take_ticket(tx):
        ticket = len(await tx.scan("tickets"))
        tx.put(f"tickets/{ticket}", True)
        return ticket

    tickets = await asyncio.gather(*(aboard.transact(take_ticket) for _ in range(8)))
    assert sorted(tickets) == list(range(8))


async def test_a_task_is_handed_off_and_completed(aboard):
    claiming = asyncio.create_task(aboard.claim("scan", wait=PATIENCE))
    [task] = await aboard.post_many("scan", [{"file": "a.py"}])
    result = asyncio.create_task(aboard.result(task.id))
    step = await claiming
    await step.note("reading")
    step.put("findings", 2)
    await step.handoff("review")
    step = await aboard.claim("review")
    await step.complete((await step.get("findings")).value)
    assert await result == 2
    assert len(await aboard.attempts(task.id)) == 2


async def test_a_task_is_released_failed_retried_and_cancelled(aboard):
    await aboard.post("scan", id="1")
    await (await aboard.claim()).release()
    await (await aboard.claim()).fail("broken", retry=False)
    with pytest.raises(TaskFailed, match="broken"):
        await aboard.result("1")
    await aboard.retry("1")
    step = await aboard.claim()
    with pytest.raises(TimeoutError):
        await aboard.wait("1", timeout=0.02)
    await aboard.cancel("1")
    with pytest.raises(LeaseLost):
        await step.complete()
    assert await aboard.tasks(status="CANCELLED") == [await aboard.wait("1")]


async def test_a_watch_gives_every_event_from_when_it_was_called(aboard):
    await aboard.put("before", 1, version=0)
    events = await aboard.watch(timeout=0.1)
    await asyncio.gather(*(aboard.put(f"key/{index}", 1, version=0) for index in range(20)))
    assert [event async for event in events] == await aboard.log(after=1)


async def test_many_waiters_do_not_starve_other_calls(aboard):
    tasks = await aboard.post_many("scan", [{}] * 60)
    results = asyncio.gather(*(aboard.result(task.id) for task in tasks))
    while step := await aboard.claim():
        await step.complete(step.task.id)
    assert await results == [task.id for task in tasks]


async def test_a_cancelled_claim_leaves_no_task_held(aboard):
    await aboard.post_many("scan", [{}] * 10)
    for pause in range(10):
        claiming = asyncio.create_task(aboard.claim(lease=3600))
        await asyncio.sleep(pause / 10_000)
        claiming.cancel()
        [outcome] = await asyncio.gather(claiming, return_exceptions=True)
        if not isinstance(outcome, asyncio.CancelledError):
            await outcome.release()

    async def all_free():
        tasks = await aboard.tasks()
        return all((task.status, task.attempts) == ("PENDING", 0) for task in tasks)

    await aboard.put("behind the claims", 1, version=0)
    await await_until(all_free)


@pytest.mark.parametrize("raises", [False, True])
async def test_a_block_that_is_cancelled_as_it_ends_leaves_nothing_held(aboard, raises):
    async def use(holding):
        async with await holding:
            asyncio.current_task().cancel()
            if raises:
                raise ValueError

    task = await aboard.post("job")
    for holding in (aboard.lock("path", lease=3600), aboard.claim(lease=3600)):
        held = await holding
        with aboard._backend._writer._committing:  # so the ending is unsent when its caller goes
            user = asyncio.ensure_future(use(asyncio.sleep(0, held)))
            await await_until(
                lambda: any(j.abandoned for j in list(aboard._backend._writer._queue))
            )
        with pytest.raises(asyncio.CancelledError):
            await user
    await aboard.put("after", 1, version=0)
    assert await aboard.locks() == []
    assert (await aboard.task(task.id)).status == "PENDING"


async def test_a_cancelled_call_spoils_no_neighbour(aboard):
    puts = [asyncio.create_task(aboard.put(f"key/{n}", n, version=0)) for n in range(20)]
    await asyncio.sleep(0)
    for put in puts[::2]:
        put.cancel()
    for entry in await asyncio.gather(*puts[1::2]):
        assert await aboard.get(entry.key) == entry


async def test_a_cancelled_update_gives_up_its_turn(aboard):
    started = asyncio.Event()

    async def hang(value):
        started.set()
        await asyncio.Event().wait()

    hanging = asyncio.create_task(aboard.update("key", hang))
    await started.wait()
    hanging.cancel()
    assert (await aboard.update("key", lambda _: "mine")).version == 1


def test_a_board_outlives_an_event_loop(board):
    aboard = board.aio()
    for version in range(2):
        asyncio.run(aboard.put("key", version, version=version))
    assert board.revision() == 2
