"""Small graphs and helpers that the LangGraph tests share."""

import json
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, MessagesState, StateGraph, add_messages


def add_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_batches, snapshot_frequency=5)]


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel]


STATES = {"list": MessagesState, "delta": DeltaState, "transcript": TranscriptState}


def thread(name="t", **more):
    return {"configurable": {"thread_id": name, **more}}


def padded(text):
    """Long enough to be stored as a piece of its own."""
    return f"{text:.<200}"


def echo(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(f"re: {last.content}", id=f"re-{last.id}")]}


def chat(saver, state=MessagesState, node=echo):
    builder = StateGraph(state).add_node("reply", node).add_edge(START, "reply")
    return builder.compile(checkpointer=saver)


def say(graph, *texts, config=None, **options):
    for text in texts:
        message = HumanMessage(text, id=text)
        graph.invoke({"messages": [message]}, config or thread(), **options)


def said(graph, config=None):
    messages = graph.get_state(config or thread()).values.get("messages", [])
    return [message.content for message in messages]


def exchange(*texts):
    return [line for text in texts for line in (text, f"re: {text}")]


def save(saver, values, parent=None, **metadata):
    """Put a checkpoint without a graph, and return its config."""
    versions = dict.fromkeys(values, 1)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(parent or thread(checkpoint_ns=""), checkpoint, metadata, versions)


def load(saver, config=None):
    return saver.get_tuple(config or thread()).checkpoint["channel_values"]


def logged(board, after=None):
    """Every value in the board's history, as one text."""
    return json.dumps([event.value for event in board.log(after=after)])
