"""The saver's own interface, beyond what the conformance suite asks."""

import uuid

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import INTERRUPT

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver, threads
from tests.adapters.langgraph.graphs import (
    STATES,
    chat,
    exchange,
    load,
    logged,
    padded,
    said,
    save,
    say,
    thread,
)
from tests.support.processes import Child
from tests.support.threads import race_threads


def test_names_with_any_character_stay_apart(board, awkward_names):
    saver = BoardSaver(board)
    names = [*awkward_names, "", "head", "a-b"]
    spaces = ["", "a", "a/b", ".."]
    for name in names:
        for space in spaces:
            config = save(saver, {"v": [name, space]}, thread(name, checkpoint_ns=space))
        saver.put_writes(config, [("v", name)], task_id=name)

    saver.delete_thread("a")

    found = {
        (scope["thread_id"], scope["checkpoint_ns"]): (checkpoint["channel_values"]["v"], writes)
        for config, checkpoint, _, _, writes in saver.list(None)
        for scope in [config["configurable"]]
    }
    assert found == {
        (name, space): ([name, space], [(name, "v", name)] if space == ".." else [])
        for name in names
        for space in spaces
        if name != "a"
    }


def test_thread_id_may_be_a_number_or_a_uuid(memory_board):
    graph = chat(BoardSaver(memory_board))
    for name in (7, uuid.uuid4()):
        say(graph, "a", config=thread(name))
        assert said(graph, thread(str(name))) == exchange("a")


def test_savers_on_different_paths_share_nothing(memory_board):
    save(BoardSaver(memory_board, path="apps/one/"), {"v": 1})

    assert load(BoardSaver(memory_board, path="apps/one")) == {"v": 1}
    assert BoardSaver(memory_board).get_tuple(thread()) is None


def test_list_is_newest_first_across_threads_and_namespaces(board):
    saver = BoardSaver(board)
    configs = [
        save(saver, {}, thread(f"t{n % 3}", checkpoint_ns="x" * (n % 2)), step=n, odd=n % 2 == 1)
        for n in range(30)
    ]

    def steps(config, **options):
        return [found.metadata["step"] for found in saver.list(config, **options)]

    assert steps(None) == list(range(29, -1, -1))
    assert steps(None, filter={"odd": True}, before=configs[20], limit=3) == [19, 17, 15]
    assert steps(thread("t1")) == list(range(28, 0, -3))
    assert steps(configs[4]) == [4]
    assert steps(configs[4], before=configs[4]) == []
    assert steps(None, limit=0) == []


def test_writes_that_arrive_before_their_checkpoint_wait_for_it(memory_board):
    saver = BoardSaver(memory_board)
    first = save(saver, {"v": 1})
    checkpoint = empty_checkpoint()
    early = thread(checkpoint_id=checkpoint["id"])
    saver.put_writes(early, [("v", 2)], "task")

    assert saver.get_tuple(early) is None
    assert saver.get_tuple(thread()).config == first
    saver.put(first, checkpoint, {}, {})
    assert saver.get_tuple(thread()).pending_writes == [("task", "v", 2)]


def test_first_write_stands_but_an_interrupt_is_replaced(memory_board):
    saver = BoardSaver(memory_board)
    config = save(saver, {})
    saver.put_writes(config, [("v", "first"), (INTERRUPT, "first")], "z", "path a")
    saver.put_writes(config, [("v", "second"), (INTERRUPT, "second")], "z", "path a")
    saver.put_writes(config, [("v", "other")], "a", "path b")

    assert saver.get_tuple(config).pending_writes == [
        ("z", INTERRUPT, "second"),
        ("z", "v", "first"),
        ("a", "v", "other"),
    ]


def test_thread_brought_over_from_another_saver_goes_on(memory_board):
    old, new = InMemorySaver(), BoardSaver(memory_board)
    say(chat(old), "a")
    for found in old.list(thread()):
        new.put(found.parent_config or thread(), found.checkpoint, found.metadata, {})

    say(chat(new), "b")

    assert said(chat(new)) == exchange("a", "b")


def test_thread_survives_compaction_and_goes_its_own_way_in_a_fork(board):
    graph = chat(BoardSaver(board))
    say(graph, "a")
    board.compact(board.revision())

    with board.fork("trial") as fork:
        say(chat(BoardSaver(fork)), "c")
        say(graph, "b")
        assert said(chat(BoardSaver(fork))) == exchange("a", "c")
    assert said(chat(BoardSaver(board))) == exchange("a", "b")


def test_forgotten_thread_is_not_stored_again(memory_board, monkeypatch):
    monkeypatch.setattr(threads, "REMEMBERED_THREADS", 10)
    saver = BoardSaver(memory_board)
    parent = save(saver, {"v": [padded("old")]})
    for number in range(256):
        saver.get_tuple(thread(number))
    assert "t" not in saver._threads._memories

    save(saver, {"v": [padded("old"), padded("new")]}, parent)

    assert logged(memory_board).count(padded("old")) == 1


def test_parallel_tasks_of_two_savers_lose_no_write(board):
    savers = [BoardSaver(board), BoardSaver(board)]
    config = save(savers[0], {})

    def write(index):
        for number in range(5):
            name = f"{index}-{number}"
            savers[index % 2].put_writes(config, [("v", padded(name))], name)

    race_threads(6, write)

    writes = savers[0].get_tuple(config).pending_writes
    assert len(writes) == 30
    assert all(value == padded(task) for task, _, value in writes)


def converse(other_process, url, speaker):
    """Returns the state that each of its turns ended with."""
    with swarmboard.connect(url) as board:
        graphs = {name: chat(BoardSaver(board), STATES[name]) for name in STATES}
        results = []
        for number in range(4):
            for name, graph in graphs.items():
                other_process.send()
                other_process.receive()
                text = padded(f"{speaker} {number}")
                turn = {"messages": [HumanMessage(text, id=text)]}
                results.append((name, graph.invoke(turn, thread(name))))
        return results


def converse_on_each(other_process, urls, speaker):
    return [converse(other_process, url, speaker) for url in urls]


def test_two_processes_on_one_conversation_lose_nothing(sqlite_url, postgres_url):
    urls = [sqlite_url, postgres_url]  # one child serves both, as it takes seconds to import
    with Child(converse_on_each, urls, "child") as child:
        ours, theirs = converse_on_each(child, urls, "parent"), child.result()

    for url, *results in zip(urls, ours, theirs, strict=True):
        with swarmboard.connect(url) as board:
            for name in STATES:
                graph = chat(BoardSaver(board), STATES[name])
                history = [past.values for past in graph.get_state_history(thread(name))]
                ends = [state for each in results for owner, state in each if owner == name]
                assert (len(history), len(ends)) == (24, 8)
                for end in ends:
                    # The oldest checkpoint that has this turn's reply is the turn's last.
                    saved = next(h for h in history[::-1] if end["messages"][-1] in h["messages"])
                    assert name == "delta" or saved == end
                    # With any saver, a DeltaChannel also replays what the other run wrote to a
                    # checkpoint after this run had started from it.
                    assert [m for m in saved["messages"] if m in end["messages"]] == end["messages"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda saver: saver.prune("t"), "list of ids"),
        (lambda saver: saver.delete_for_runs("run"), "list of ids"),
        (lambda saver: saver.prune(["t"], strategy="oldest"), "'oldest'"),
        (lambda saver: saver.copy_thread("t", "t"), "'t' exists"),
        (lambda saver: save(saver, {"v": "x" * 2**24}), "16 MiB"),
        (lambda saver: save(saver, {}, thread("x" * 1024)), "1,024"),
    ],
)
def test_bad_call_is_refused_and_changes_nothing(memory_board, call, message):
    saver = BoardSaver(memory_board)
    save(saver, {"v": 1}, run_id="r")
    revision = memory_board.revision()

    with pytest.raises(swarmboard.Invalid, match=message):
        call(saver)

    assert memory_board.revision() == revision
    assert load(saver, save(saver, {"v": padded(2)})) == {"v": padded(2)}
