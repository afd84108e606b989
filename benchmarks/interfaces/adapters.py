"""Each adapter, through its framework's own interface. `get` gives the text last `put`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from google.adk.events import Event
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai.types import UserContent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint

import swarmboard
from benchmarks.interfaces import Calls
from swarmboard.adapters.adk import BoardSessionService
from swarmboard.adapters.langgraph import BoardSaver, BoardStore
from swarmboard.adapters.openai_agents import BoardSession


@contextmanager
def saver(url: str, key: str) -> Iterator[Calls]:
    """Each checkpoint holds one message, which is new, so that none of it is stored already."""
    thread = {"configurable": {"thread_id": key}}

    def put(value, parent):
        message, versions = AIMessage(value["text"], id=str(value["number"])), {"messages": 1}
        channels = {"channel_values": {"messages": [message]}, "channel_versions": versions}
        return saver.put(parent or thread, empty_checkpoint() | channels, {}, versions)

    with swarmboard.connect(url) as board:
        saver = BoardSaver(board)
        yield {
            "put": put,
            "get": lambda *_: saver.get(thread)["channel_values"]["messages"][0].content,
        }


@contextmanager
def store(url: str, key: str) -> Iterator[Calls]:
    with swarmboard.connect(url) as board:
        store = BoardStore(board)
        yield {
            "put": lambda value, _: store.put(("notes",), key, value),
            "get": lambda *_: store.get(("notes",), key).value["text"],
        }


@contextmanager
def session(url: str, key: str) -> Iterator[Calls]:
    async def get(*_):
        return (await session.get_items(limit=1))[0]["content"]

    with swarmboard.connect(url) as board:
        session = BoardSession(key, board)
        yield {
            "put": lambda value, _: session.add_items([{"role": "user", "content": value["text"]}]),
            "get": get,
        }


@contextmanager
def session_service(url: str, key: str) -> Iterator[Calls]:
    names = {"app_name": "shop", "user_id": "user-1", "session_id": key}
    newest = GetSessionConfig(num_recent_events=1)

    def put(value, _):
        event = Event(author="user", content=UserContent(value["text"]))
        return service.append_event(session, event)

    async def get(*_):
        return (await service.get_session(**names, config=newest)).events[0].content.parts[0].text

    async def open_session():
        return await service.get_session(**names) or await service.create_session(**names)

    with swarmboard.connect(url) as board:
        service = BoardSessionService(board)
        session = asyncio.run(open_session())
        yield {"put": put, "get": get}
