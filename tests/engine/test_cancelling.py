"""What cancelled async writes cost the writer."""

import asyncio

import swarmboard
from swarmboard.engine import writer

WRITES = 400


async def test_cleaning_up_cancelled_writes_looks_at_each_only_a_few_times(monkeypatch):
    looks = []

    class CountedJob(writer.Job):
        """Counts what a pass over the queue or a search of a batch does with a job."""

        def __getattribute__(self, name):
            looks.append(name)
            return super().__getattribute__(name)

        def __eq__(self, other):
            looks.append("==")
            return self is other

        __hash__ = object.__hash__

    monkeypatch.setattr(writer, "Job", CountedJob)
    async with await swarmboard.connect_async(":memory:") as board:
        with board._backend._writer._committing:  # as during a slow commit
            writes = [asyncio.create_task(board.append("stream", [n])) for n in range(WRITES)]
            await asyncio.sleep(0)
            for write in writes:
                write.cancel()
            await asyncio.wait(writes)
        assert await board.append("stream", ["kept"]) == 1
    assert WRITES < len(looks) < 100 * WRITES
