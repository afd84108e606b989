"""On SQLite, a thread that has just committed gets entries on the writer's connection."""

import threading
from datetime import timedelta

import pytest

import swarmboard
from swarmboard.store.sqlite import store as sqlite_store
from swarmboard.store.tables import BLOCK
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE


@pytest.fixture
def board(sqlite_url):
    with swarmboard.connect(sqlite_url, agent="a") as board:
        board.put("key", "first", version=0)
        yield board


@pytest.fixture
def other(sqlite_url):
    with swarmboard.connect(sqlite_url, agent="b") as other:
        yield other


def pass_two_hours(board):
    later = "UPDATE swarmboard.boards SET time = time + 7200000000 WHERE id = $1"
    board._backend.store.run(board._backend.board, [(later, [])])


def test_a_get_sees_anothers_commit(board, other):
    entry = other.put("key", "second", version=1)
    assert (board.get("key"), board.get("absent")) == (entry, None)


def test_a_get_does_not_hide_anothers_change_of_the_boards_row_from_the_next_write(board, other):
    pass_two_hours(other)
    before = board.get("key")
    assert board.put("key", "second", version=1).time - before.time >= timedelta(hours=2)


def test_a_get_gives_an_entry_only_until_it_expires(board, other):
    entry = board.put("brief", 1, version=0, ttl=3600)
    assert board.get("brief") == entry
    pass_two_hours(other)
    assert board.get("brief") is None


def test_a_get_finds_that_its_board_has_been_dropped(board, other):
    other.drop()
    with pytest.raises(swarmboard.NotFound):
        board.get("key")


def test_a_get_neither_waits_for_another_threads_commit_nor_sees_it_early(board, monkeypatch):
    apply, written, may_commit = sqlite_store.apply, threading.Event(), threading.Event()

    def pausing(*arguments):
        applied = apply(*arguments)
        written.set()
        assert may_commit.wait(PATIENCE)
        return applied

    monkeypatch.setattr(sqlite_store, "apply", pausing)
    put = in_thread(board.put, "key", "second", version=1)
    assert written.wait(PATIENCE)
    seen = board.get("key")
    may_commit.set()
    assert (seen.value, put.result(PATIENCE)) == ("first", board.get("key"))


def test_an_agents_log_is_whole_when_lone_commits_of_two_agents_open_blocks_in_turn(board):
    for revision in range(2, 4 * BLOCK):
        opener, second = "ab" if revision // BLOCK % 2 == 0 else "ba"
        board.as_agent(second if revision % BLOCK % 3 else opener).append("stream", [1])
        if revision == BLOCK + 1:
            board.compact(0)  # the next commit loads the board's row, and this block's opener
    for agent in "ab":
        assert board.log(agent=agent) == [each for each in board.log() if each.agent == agent]
