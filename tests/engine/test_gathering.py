"""On SQLite, a loop waits a few turns for as many callers as its last commit had."""

import asyncio

import swarmboard
from tests.support.threads import let_the_writer_leave


async def test_callers_who_come_a_few_turns_late_share_the_commit_again(sqlite_url, monkeypatch):
    monkeypatch.setattr("swarmboard.engine.writer._IDLE_SECONDS", 0.01)

    async def append(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await board.append("stream", [turns])

    async with await swarmboard.connect_async(sqlite_url) as board:
        await asyncio.gather(*map(append, (0, 0, 0, 0)))
        writer, sizes = board._backend._writer, []
        let_the_writer_leave(board)
        dispatch = writer._dispatch
        writer._dispatch = lambda *given: sizes.append(len(writer._queue)) or dispatch(*given)
        assert await asyncio.gather(*map(append, (0, 1, 2, 3))) == [5, 6, 7, 8]
        assert sizes == [4]
        assert await append(0) == 9, "Nobody waits for callers who do not come"
