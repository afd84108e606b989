"""Deleting, pruning and copying threads."""

from functools import partial

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.types import Command, interrupt

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver, rewrite, transcripts
from tests.adapters.langgraph.graphs import (
    STATES,
    DeltaState,
    chat,
    echo,
    exchange,
    load,
    logged,
    padded,
    said,
    save,
    say,
    thread,
)

each_channel = pytest.mark.parametrize("state", STATES.values(), ids=STATES)


def once_before(monkeypatch, owner, name, action):
    """Run `action` just before the next call of that method."""
    method = getattr(owner, name)

    def patched(*args, **options):
        monkeypatch.setattr(owner, name, method)
        action()
        return method(*args, **options)

    monkeypatch.setattr(owner, name, patched)


def test_deleted_thread_is_gone_from_history_and_can_start_again(board):
    graph = chat(BoardSaver(board))
    say(graph, "secret")
    say(graph, "neighbour", config=thread("t2"))

    BoardSaver(board).delete_thread("t")

    assert "secret" not in logged(board)
    assert said(graph) == []
    say(graph, "new", "secret")  # the saver remembers pieces that no longer exist
    assert said(chat(BoardSaver(board))) == exchange("new", "secret")
    assert said(graph, thread("t2")) == exchange("neighbour")


@each_channel
def test_pruned_thread_keeps_its_state_and_goes_on(board, state):
    graph, texts = chat(BoardSaver(board), state), []
    for turn in ("abcdefghi", "j", "kl"):
        say(graph, *turn)
        texts += turn
        BoardSaver(board).prune(["t"])

        assert said(graph) == exchange(*texts)
        assert len(list(graph.get_state_history(thread()))) == 1


@pytest.mark.parametrize("name", ["list", "transcript"])
def test_pruning_erases_a_removed_message_from_history(memory_board, name):
    saver = BoardSaver(memory_board)
    graph = chat(saver, STATES[name])
    say(graph, "a", "secret")
    graph.update_state(
        thread(), {"messages": [RemoveMessage("secret"), RemoveMessage("re-secret")]}
    )

    saver.prune(["t"])

    assert said(graph) == exchange("a")
    assert "secret" not in logged(memory_board)


def test_pruning_keeps_an_interrupted_subgraph_and_drops_finished_ones(board):
    def ask(state):
        if state["messages"][-1].content == "wait":
            return {"messages": [AIMessage(interrupt("Go on?"))]}
        return echo(state)

    saver = BoardSaver(board)
    graph = chat(saver, node=chat(None, node=ask))
    say(graph, "a", "b", "wait")

    saver.prune(["t"])

    assert len(list(saver.list(thread()))) == 2
    graph.invoke(Command(resume="yes"), thread())
    assert said(graph) == [*exchange("a", "b"), "wait", "yes"]


@each_channel
def test_deleting_runs_leaves_the_other_checkpoints_as_they_were(board, state):
    saver = BoardSaver(board)
    graph = chat(saver, state)
    for text in ["a", "b", "c", "d", "secret"]:
        say(graph, text, config=thread(run_id=text))
    history = [(past.metadata, past.values) for past in graph.get_state_history(thread())]

    saver.delete_for_runs(["b", "secret"])

    assert [(past.metadata, past.values) for past in graph.get_state_history(thread())] == [
        past for past in history if past[0]["run_id"] in "acd"
    ]
    assert "secret" not in logged(board)
    say(graph, "e")
    assert said(graph) == exchange(*"abcde")


@each_channel
def test_copy_is_whole_and_outlives_its_source(board, state, monkeypatch):
    monkeypatch.setattr(rewrite, "CHANGES_PER_COMMIT", 7)
    saver = BoardSaver(board)
    graph = chat(saver, state)
    say(graph, *"abcd")
    history = [past.values for past in graph.get_state_history(thread())]

    saver.copy_thread("t", "copy")
    saver.delete_thread("t")

    assert [past.values for past in graph.get_state_history(thread("copy"))] == history
    say(graph, "e", config=thread("copy"))
    assert said(graph, thread("copy")) == exchange(*"abcde")


def test_turn_that_lands_during_a_prune_is_kept(board, monkeypatch):
    graph = chat(BoardSaver(board), DeltaState)
    say(graph, "a")
    once_before(monkeypatch, rewrite.Stage, "fill", lambda: say(graph, "b"))

    BoardSaver(board).prune(["t"])

    assert said(graph) == exchange("a", "b")
    assert len(board.streams("langgraph/threads/t")) == 1


def test_thread_deleted_during_a_prune_stays_deleted(board, monkeypatch):
    saver = BoardSaver(board)
    say(chat(saver), "secret")
    once_before(monkeypatch, rewrite.Stage, "fill", lambda: saver.delete_thread("t"))

    BoardSaver(board).prune(["t"])

    assert saver.get_tuple(thread()) is None
    assert "secret" not in logged(board)


@pytest.mark.parametrize("meeting", ["before the write", "during the write", "before the purge"])
def test_write_that_meets_a_prune_lands_in_what_is_left(board, monkeypatch, meeting):
    saver = BoardSaver(board)
    parent = save(saver, {"v": [padded("b")]}, save(saver, {"v": [padded("a")]}))
    prune = partial(BoardSaver(board).prune, ["t"])
    write = partial(save, saver, {"v": [padded("b")], "w": 1}, parent)

    match meeting:
        case "before the write":
            prune()
            write()
        case "during the write":
            once_before(monkeypatch, rewrite.Packer, "pack", prune)
            write()
        case "before the purge":
            once_before(monkeypatch, type(board), "purge", write)
            prune()

    assert load(BoardSaver(board)) == {"v": [padded("b")], "w": 1}


def test_transcript_write_that_meets_a_prune_is_checked_against_what_is_left(board, monkeypatch):
    graph = chat(BoardSaver(board), STATES["transcript"])
    say(graph, "a")
    once_before(monkeypatch, transcripts.Writer, "store", lambda: BoardSaver(board).prune(["t"]))

    say(graph, "b", durability="sync")

    assert said(graph) == exchange("a", "b")


def test_read_that_meets_a_prune_gives_the_whole_checkpoint(board, monkeypatch):
    saver = BoardSaver(board)
    save(saver, {"v": [padded("b")]}, save(saver, {"v": [padded("a")]}))
    once_before(monkeypatch, type(board), "read", lambda: BoardSaver(board).prune(["t"]))

    assert load(saver) == {"v": [padded("b")]}


def test_listing_goes_on_through_a_deletion(memory_board):
    saver = BoardSaver(memory_board)
    for number in range(12):
        save(saver, {"v": padded(number)}, step=number, run_id=str(number % 2))
    listing = saver.list(thread())
    next(listing)

    saver.delete_for_runs(["0"])

    assert [found.metadata["step"] for found in listing] == [9, 7, 5, 3, 1]


def test_pruning_keeps_writes_whose_checkpoint_is_still_on_its_way(memory_board):
    saver = BoardSaver(memory_board)
    parent = save(saver, {}, save(saver, {}))
    checkpoint = empty_checkpoint()
    saver.put_writes(thread(checkpoint_id=checkpoint["id"]), [("v", padded("early"))], "task")

    saver.prune(["t"])
    saver.put(parent, checkpoint, {}, {})

    assert saver.get_tuple(thread()).pending_writes == [("task", "v", padded("early"))]


def test_pruning_again_finishes_the_purge_that_a_failure_cut_short(board, monkeypatch):
    def fail():
        raise swarmboard.Unavailable("The database is away.")

    saver = BoardSaver(board)
    save(saver, {"v": "kept"}, save(saver, {"v": "secret"}))
    once_before(monkeypatch, type(board), "purge", fail)
    with pytest.raises(swarmboard.Unavailable):
        saver.prune(["t"])
    assert load(saver) == {"v": "kept"}

    saver.prune(["t"])

    assert load(saver) == {"v": "kept"}
    assert "secret" not in logged(board)


def test_delta_channel_whose_past_was_deleted_under_a_run_fails_rather_than_shrinks(memory_board):
    saver = BoardSaver(memory_board)

    def delete_then_echo(state):
        saver.delete_thread("t")
        return echo(state)

    graph = chat(saver, DeltaState, delete_then_echo)
    say(graph, "a", durability="sync")

    with pytest.raises(swarmboard.NotFound, match="history of 'messages' is incomplete"):
        said(graph)
