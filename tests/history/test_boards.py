import io

import pytest

import swarmboard
from swarmboard.client.tokens import create_token, list_tokens
from swarmboard.engine.history import fork as forking
from swarmboard.testing import Clock
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE


def names(board):
    return [info.name for info in board.boards()]


def test_a_fork_has_the_state_of_its_revision_and_then_goes_its_own_way(board):
    board.set_schema("plan", {"type": "string"})
    old = board.put("plan", "A", version=0)
    board.append("chat", ["a", "b"])
    board.post("work")
    create_token(board, "agent")
    at = board.revision()
    board.put("plan", "B", version=old.version)
    board.put("later", 1, version=0)
    board.truncate("chat", 1, length=2)

    with board.lock("plan"), board.fork("what-if", at=at) as fork:
        assert (fork.name, fork.agent, list(fork.scan())) == ("what-if", "tester", [old])
        assert fork.read("chat") == board.read("chat", at=at)
        assert fork.tasks() == fork.locks() == list_tokens(fork) == []
        (event,) = fork.log()
        assert (event.revision, event.value) == (at + 1, {"board": "default", "revision": at})
        with pytest.raises(swarmboard.Invalid, match="schema"):
            fork.put("plan", 3, version=old.version)
        fork.put("plan", "C", version=old.version)
        assert fork.append("chat", ["c"]) == 3
    assert (board.get("plan").value, board.length("chat")) == ("B", 1)


def test_an_entry_expires_in_a_fork_as_it_does_in_the_original(board):
    board.put("session", 1, version=0, ttl=1000)
    with board.fork("copy") as fork, Clock(fork) as clock:
        assert fork.document() == {"session": 1}
        clock.advance(1001)
        assert fork.document() == {}


def test_a_fork_that_is_refused_leaves_nothing(board, stored, monkeypatch):
    board.put("secret", 1, version=0)
    with pytest.raises(swarmboard.Conflict, match="named 'default' already"):
        board.fork("default")
    with pytest.raises(swarmboard.Invalid, match="not yet at 9"):
        board.fork("new", at=9)
    find = forking._Copier._places

    def purged_meanwhile(self, keys):
        places = find(self, keys)
        board.purge("secret")
        return places

    monkeypatch.setattr(forking._Copier, "_places", purged_meanwhile)
    with pytest.raises(swarmboard.Conflict, match="purged"):
        board.fork("new")
    assert stored("name", "boards") == [("default",)]


def test_a_board_in_memory_forks_and_its_fork_outlives_it():
    with swarmboard.connect(":memory:") as board:
        board.put("key", 1, version=0)
        fork = board.fork("copy")
    with fork:
        assert fork.document() == {"key": 1}
        assert fork.export(io.BytesIO()) == 2


def test_drop_removes_one_board_and_tells_those_who_use_it(board, url, stored, small_batches):
    board.put("stays", 1, version=0)
    with swarmboard.connect(url, board="doomed") as doomed:
        doomed.post_many("work", range(7))
        doomed.append("chat", range(7))
        assert [(b.name, b.revision) for b in board.boards()] == [("default", 1), ("doomed", 2)]
        watching = in_thread(next, doomed.watch())
        doomed.drop()
        assert isinstance(watching.exception(PATIENCE), swarmboard.NotFound)
        with pytest.raises(swarmboard.NotFound):
            doomed.put("key", 1, version=0)
    assert stored("name", "boards") == [("default",)]
    but_own_receipts = "NOT (board = $1 AND space = 'receipt')"
    assert stored("key", "log") == stored("key", "records", but_own_receipts) == [("stays",)]
    assert stored("id", "task_rows") == []
    with swarmboard.connect(url, board="doomed") as anew:
        assert anew.revision() == 0


async def test_async_boards_have_the_same_methods(aboard, url, tmp_path):
    await aboard.put("key", 1, version=0)
    await aboard.set_retention(revisions=100)
    assert (await aboard.retention()).revisions == 100
    assert (await aboard.why("key")).agent == "tester"
    async with aboard.fork("copy") as fork:
        await fork.purge("key")
        await fork.drop()
    assert (await aboard.compact(2)).floor == await aboard.export(tmp_path / "backup") == 2
    async with swarmboard.connect_async(url, board="restored") as restored:
        assert await restored.import_(tmp_path / "backup") == 2
        assert await restored.document() == {"key": 1}
    assert names(aboard.sync()) == ["default", "restored"]
