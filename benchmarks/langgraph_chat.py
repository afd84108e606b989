"""A LangGraph conversation, with the same graph on a board and on LangGraph's own savers."""

import random
import string
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

import swarmboard
from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect
from swarmboard.adapters.langgraph import BoardSaver

MESSAGES = 1_000
MESSAGES_IN_TURNS = 400
CONFIG = {
    "configurable": {"thread_id": "0b7e4c1e-6f0a-4b8e-9c57-3d2a91f5e8d4"},
    "recursion_limit": 1_000_000,
}


def seconds(run: Run, official: bool = False, pipeline: bool = False) -> float:
    """One run of a graph whose node adds a message at each step."""
    texts = _texts(run.scaled(MESSAGES))

    def is_done(state: MessagesState) -> str:
        return END if len(state["messages"]) == len(texts) else "reply"

    builder = _replier(texts).add_conditional_edges("reply", is_done)
    with _saver(run, official, pipeline) as saver:
        graph = builder.compile(saver)
        with Stopwatch() as watch:
            graph.invoke({"messages": []}, CONFIG)
    _check(run, official, builder, texts)
    return watch.seconds


def seconds_in_turns(run: Run, official: bool = False, pipeline: bool = False) -> float:
    """A run for each question and its answer, so each begins by loading the conversation."""
    texts = _texts(2 * run.scaled(MESSAGES_IN_TURNS // 2))
    builder = _replier(texts)
    with _saver(run, official, pipeline) as saver:
        graph = builder.compile(saver)
        with Stopwatch() as watch:
            for question in texts[::2]:
                graph.invoke({"messages": [HumanMessage(question)]}, CONFIG)
    _check(run, official, builder, texts)
    return watch.seconds


def megabytes(run: Run, official: bool = False) -> float:
    """Every table and index after `seconds`, the board's log included."""
    seconds(run, official)
    if not run.on_postgres:
        return sum(file.stat().st_size for file in run.folder.iterdir()) / 1e6
    with psycopg.connect(run.url) as connection:
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(connection.execute(query).fetchone()[0]) / 1e6


def _texts(count: int) -> list[str]:
    """1 KB each, and no two alike."""
    letters = random.Random(0)
    return [
        "".join(letters.choices(string.ascii_lowercase + " " * 5, k=1000)) for _ in range(count)
    ]


def _replier(texts: list[str]) -> StateGraph:
    def reply(state: MessagesState) -> MessagesState:
        return {"messages": [AIMessage(texts[len(state["messages"])])]}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")


@contextmanager
def _saver(run: Run, official: bool, pipeline: bool = False) -> Iterator[BaseCheckpointSaver]:
    if not official:
        with swarmboard.connect(run.url) as board:
            yield BoardSaver(board)
        return
    # The SQLite saver turns on WAL itself, and SQLite's default is `synchronous = FULL`.
    with (PostgresSaver if run.on_postgres else SqliteSaver).from_conn_string(run.url) as saver:
        saver.setup()  # creates indexes concurrently, which a pipeline cannot
        if not pipeline:
            yield saver
            return
    # It syncs the pipeline after each write, so it too waits for every commit.
    with PostgresSaver.from_conn_string(run.url, pipeline=True) as saver:
        yield saver


def _check(run: Run, official: bool, builder: StateGraph, texts: list[str]) -> None:
    with _saver(run, official) as saver:
        messages = builder.compile(saver).get_state(CONFIG).values["messages"]
    expect([message.content for message in messages], texts, "the conversation")
