"""Real graphs on a BoardSaver."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver
from tests.adapters.langgraph.graphs import (
    STATES,
    chat,
    echo,
    exchange,
    logged,
    padded,
    said,
    say,
    thread,
)

each_channel = pytest.mark.parametrize("state", STATES.values(), ids=STATES)


def history(graph):
    return [
        (past.values, past.next, past.metadata["step"], [task.name for task in past.tasks])
        for past in graph.get_state_history(thread())
    ]


@each_channel
def test_history_through_edits_removals_and_forks_equals_the_in_memory_savers(board, state):
    def converse(saver):
        graph = chat(saver, state)
        say(graph, *"abcdefghi")
        fork = graph.get_state(thread()).config
        graph.update_state(thread(), {"messages": [AIMessage("replaced", id="re-b")]})
        graph.update_state(thread(), {"messages": [RemoveMessage("a"), RemoveMessage("e")]})
        say(graph, "j", durability="exit")
        say(graph, "branch", config=fork)
        say(graph, "k")
        return graph

    expected = history(converse(InMemorySaver()))
    converse(BoardSaver(board))

    assert history(chat(BoardSaver(board), state)) == expected


def test_message_edited_in_place_is_saved_and_earlier_checkpoints_keep_the_old_text(board):
    def edit_first(state):
        if state["messages"][-1].content == "edit":
            state["messages"][0].content = "edited"
            state["messages"][1].additional_kwargs["seen"] = True
        return echo(state)

    graph = chat(BoardSaver(board), node=edit_first)
    say(graph, *"abcdefghi")
    before = graph.get_state(thread()).config
    say(graph, "edit", durability="sync")

    reader = chat(BoardSaver(board))
    first, second, *_ = reader.get_state(thread()).values["messages"]
    assert (first.content, second.additional_kwargs) == ("edited", {"seen": True})
    assert said(reader, before) == exchange(*"abcdefghi")


def test_interrupt_in_a_subgraph_resumes_on_another_connection(url):
    def approve(state):
        answers = [interrupt({"question": number}) for number in (1, 2)]
        return {"messages": [AIMessage(" and ".join(answers))]}

    def run(command):
        with swarmboard.connect(url) as board:
            graph = chat(BoardSaver(board), node=chat(None, node=approve))
            return graph.invoke(command, thread())

    assert run({"messages": ["deploy?"]})["__interrupt__"][0].value == {"question": 1}
    assert run(Command(resume="yes"))["__interrupt__"][0].value == {"question": 2}
    assert run(Command(resume="now"))["messages"][-1].content == "yes and now"


def test_after_a_failure_only_the_failed_branch_runs_again(board):
    class State(TypedDict):
        done: Annotated[list, operator.add]

    runs = []

    def work(number):
        runs.append(number)
        if number == 3 and runs.count(3) == 1:
            raise OSError("flaky")
        return {"done": [number]}

    builder = StateGraph(State).add_node("work", work)
    builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(4)])
    config = thread() | {"max_concurrency": 1}
    with pytest.raises(OSError, match="flaky"):
        builder.compile(BoardSaver(board)).invoke({"done": []}, config)
    graph = builder.compile(BoardSaver(board))

    assert "flaky" in graph.get_state(config).tasks[3].error
    assert graph.invoke(None, config) == {"done": [0, 1, 2, 3]}
    assert runs == [0, 1, 2, 3, 3]


def test_functional_api_keeps_task_results_across_an_interrupt(board):
    calls = []

    @task
    def draft(topic):
        calls.append(topic)
        return f"On {topic}"

    @entrypoint(checkpointer=BoardSaver(board))
    def publish(topic):
        return draft(topic).result(), interrupt("Publish?")

    publish.invoke("bees", thread())

    assert publish.invoke(Command(resume=True), thread()) == ("On bees", True)
    assert calls == ["bees"]


@each_channel
async def test_async_graph_continues_what_a_sync_one_began(aboard, state):
    say(chat(BoardSaver(aboard), state), "a")
    graph = chat(BoardSaver(aboard.sync()), state)

    result = await graph.ainvoke({"messages": [HumanMessage("b", id="b")]}, thread())

    assert [message.content for message in result["messages"]] == exchange("a", "b")
    steps = [past.metadata["step"] async for past in graph.aget_state_history(thread(), limit=4)]
    assert steps == [4, 3, 2, 1]


@each_channel
def test_each_message_is_stored_once_even_when_every_turn_has_a_new_saver(board, state):
    texts = [padded(number) for number in range(10)]
    for text in texts:
        say(chat(BoardSaver(board), state), text)

    log = logged(board)
    assert [log.count(f'"content": "{text}"') for text in exchange(*texts)] == [1] * 20


def test_subgraphs_and_sends_share_their_parents_messages(memory_board):
    builder = StateGraph(MessagesState).add_node("inner", chat(None))
    builder.add_conditional_edges(START, lambda state: [Send("inner", state)])
    texts = [padded(number) for number in range(10)]

    graph = builder.compile(BoardSaver(memory_board))
    say(graph, *texts)

    assert said(graph) == exchange(*texts)
    assert logged(memory_board).count(f'"content": "{texts[0]}"') == 1


def test_subgraphs_nest_deeper_than_their_namespace_would_fit_in_a_key(memory_board):
    graph = chat(None)
    for _ in range(6):
        graph = StateGraph(MessagesState).add_sequence([("n" * 200, graph)])
        graph = graph.add_edge(START, "n" * 200).compile()

    saver = BoardSaver(memory_board)
    say(chat(saver, node=graph), "a")

    assert said(chat(saver)) == exchange("a")
    namespaces = {found.config["configurable"]["checkpoint_ns"] for found in saver.list(thread())}
    assert len(namespaces) == 8
    assert max(map(len, namespaces)) > 1024
