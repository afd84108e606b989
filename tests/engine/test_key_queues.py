import asyncio

from swarmboard.engine.key_queues import KeyQueues
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE


def test_idle_queues_are_dropped_and_one_in_use_is_kept():
    queues = KeyQueues()
    with queues.turn("held"):
        held = queues._queues["held"]
        for number in range(5000):
            with queues.turn(str(number)):
                pass
        assert queues._queues["held"] is held
        assert len(queues._queues) < 300


async def test_a_caller_who_comes_between_two_holders_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr("swarmboard.engine.key_queues.STUCK_SECONDS", 0.05)
    queues, may_end = KeyQueues(), asyncio.Event()

    async def hang():
        async with queues.async_turn("key"):
            await may_end.wait()

    async with queues.async_turn("key"):
        stuck = asyncio.ensure_future(hang())
        await asyncio.sleep(0)
    async with asyncio.timeout(PATIENCE), queues.async_turn("key"):
        assert not stuck.done()
    may_end.set()
    await stuck


def test_a_thread_does_not_wait_for_itself(monkeypatch):
    def nest():
        with queues.turn("key"), queues.turn("key"):
            return "through"

    monkeypatch.setattr("swarmboard.engine.key_queues.STUCK_SECONDS", 3600)
    queues = KeyQueues()
    assert in_thread(nest).result(PATIENCE) == "through"
