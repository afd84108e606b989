"""One caller adds items to one conversation, on a board and on the SDK's own sessions."""

from contextlib import closing

from agents import Session, SQLiteSession
from agents.extensions.memory import SQLAlchemySession

import swarmboard
from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect
from swarmboard.adapters.openai_agents import BoardSession


async def on_board(run: Run, count: int) -> float:
    async with await swarmboard.connect_async(run.url) as board:
        return await _append(BoardSession("chat", board), run.scaled(count))


async def on_sqlite(run: Run, count: int) -> float:
    # It turns on WAL itself, and SQLite's default is `synchronous = FULL`.
    with closing(SQLiteSession("chat", run.url)) as session:
        return await _append(session, run.scaled(count))


async def on_sqlalchemy(run: Run, count: int) -> float:
    url = run.url.replace("postgresql://", "postgresql+asyncpg://")
    session = SQLAlchemySession.from_url("chat", url=url, create_tables=True)
    try:
        return await _append(session, run.scaled(count))
    finally:
        await session.engine.dispose()


async def _append(session: Session, count: int) -> float:
    first, *rest = items = [{"role": "user", "content": f"{n:170}"} for n in range(count + 1)]
    await session.add_items([first])  # connects, and creates the tables
    with Stopwatch() as watch:
        for item in rest:
            await session.add_items([item])
    expect(await session.get_items(), items, "the conversation")
    return watch.rate(count)
