"""One caller appends events to one session, on a board and on ADK's own session services."""

import sqlite3
from contextlib import closing

from google.adk.events import Event
from google.adk.sessions import BaseSessionService, DatabaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part

import swarmboard
from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect
from swarmboard.adapters.adk import BoardSessionService

NAMES = {"app_name": "shop", "user_id": "user-1", "session_id": "chat"}


async def on_board(run: Run, count: int) -> float:
    async with await swarmboard.connect_async(run.url) as board:
        return await _append(BoardSessionService(board), run.scaled(count))


async def on_sqlite(run: Run, count: int) -> float:
    # The service connects for each call. WAL, and a connection that stays open so that no close
    # makes a checkpoint, are its best case.
    with closing(sqlite3.connect(run.url)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("SELECT * FROM sqlite_master").fetchall()
        return await _append(SqliteSessionService(run.url), run.scaled(count))


async def on_sqlalchemy(run: Run, count: int) -> float:
    url = run.url.replace("postgresql://", "postgresql+asyncpg://")
    async with DatabaseSessionService(url, pool_pre_ping=False) as service:
        return await _append(service, run.scaled(count))


async def _append(service: BaseSessionService, count: int) -> float:
    session = await service.create_session(**NAMES)
    messages = [Content(role="user", parts=[Part(text=f"{n:170}")]) for n in range(count)]
    events = [Event(author="user", content=message) for message in messages]
    with Stopwatch() as watch:
        for event in events:
            await service.append_event(session, event)
    expect((await service.get_session(**NAMES)).events, events, "the conversation")
    return watch.rate(count)
