"""A batch of plain puts is the one that the rules would have made."""

import asyncio
import random

import pytest

import swarmboard
from swarmboard.engine import committer
from swarmboard.engine.reader import Reader
from swarmboard.model.values import encode
from swarmboard.rules.command import Caller
from swarmboard.rules.draft import Draft
from swarmboard.rules.plain_puts import plain_puts
from swarmboard.rules.schemas import InstallSchema
from swarmboard.rules.state import Delete, Put
from swarmboard.rules.tickets import Queue, Turn
from swarmboard.testing import Clock

KEYS = [f"keys/{number}" for number in range(6)]
ROOM = 1000
USUAL_CALLERS = (Caller("a"), Caller("b", task="some"), Caller("c", trace="00-1-2-01"))


@pytest.fixture
def taken(monkeypatch):
    """For each batch, whether it did without a draft."""
    found = []

    def noting(*arguments):
        found.append((plain := plain_puts(*arguments)) is not None)
        return plain

    monkeypatch.setattr(committer, "plain_puts", noting)
    return found


def any_command(chance, newest):
    def mostly(usual, *others):
        return chance.choice(others if chance.random() < 0.1 else usual)

    by = mostly(USUAL_CALLERS, Caller("d", "some", claim=1), Caller("e", locks=(1,)))
    key, version = chance.choice(KEYS), mostly((1, newest), 0, newest + 1)
    put = Put(
        by,
        key,
        version,
        encode(mostly((None, 1, {"é": "\n"}), "x" * 500, "x" * 800)),
        reason=chance.choice((None, "why")),
        ttl=mostly((None,), 60),
        keep_ttl=chance.random() < 0.5,
        turn=mostly((None, Turn()), Turn("ticket")),
    )
    return mostly((put,), Delete(by, key, version))


def test_any_batch_that_does_without_a_draft_is_what_a_draft_gives(sqlite_url):
    chance, sizes = random.Random(0), set()
    with swarmboard.connect(sqlite_url) as board:
        newest = max(board.put(key, 0, version=0).version for key in KEYS)
        source = board._backend._writer._committer._source
        for horizon in range(2000):
            commands = [any_command(chance, newest) for _ in range(chance.randint(1, 3))]
            if plain := plain_puts(commands, source, horizon, ROOM):
                draft = Draft(source, hopeful=True)
                decisions = committer._decide(draft, commands)
                assert plain == (draft.seal(horizon), decisions)
                assert draft.size <= ROOM
                sizes.add(len(commands))
    assert sizes == {1, 2, 3}


def prime(board, taken):
    """Leaves the board believing that no rule has a say, and gives the entry's version."""
    entry = board.put("key", 1, version=board.put("key", 0, version=0).version)
    assert taken[-1]
    taken.clear()
    return entry.version


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
class TestWhatAnotherProcessHasJustDone:
    @pytest.fixture
    def other(self, url):
        with swarmboard.connect(url, agent="other") as other:
            yield other

    def test_a_newer_version_refuses_the_put(self, board, other, taken):
        version = prime(board, taken)
        newer = other.put("key", 2, version=version)
        with pytest.raises(swarmboard.Conflict) as refused:
            board.put("key", 3, version=version)
        assert (refused.value.found, refused.value.agent) == (newer.version, "other")
        assert (taken[-1], board.get("key")) == (True, newer)

    def test_a_conflict_spoils_no_neighbour_and_costs_one_load(
        self, board, other, taken, monkeypatch
    ):
        puts = [Put(Caller("a"), k, board.put(k, 0, version=0).version, encode(1)) for k in KEYS]
        other.put(KEYS[2], 2, version=puts[2].version)
        loads, read = [], Reader.records
        monkeypatch.setattr(Reader, "records", lambda *args: loads.append(args[2]) or read(*args))
        answers = asyncio.run(board._backend.async_call_many(puts))
        assert (taken[-1], loads) == (True, [KEYS])
        assert type(answers[2]) is swarmboard.Conflict
        assert [entry.value for entry in board.scan()] == [1, 1, 2, 1, 1, 1]

    def test_a_lock_refuses_the_put(self, board, other, taken):
        version = prime(board, taken)
        with other.lock("key"):
            with pytest.raises(swarmboard.Locked):
                board.put("key", 2, version=version)
            assert (taken[-1], board.get("key").value) == (True, 1)

    def test_a_schema_refuses_the_put(self, board, other, taken):
        version = prime(board, taken)
        other.set_schema("key", {"type": "integer"})
        with pytest.raises(swarmboard.Invalid):
            board.put("key", "text", version=version)
        assert (taken[-1], board.get("key").value) == (True, 1)

    def test_a_subscription_fires(self, board, other, taken):
        version = prime(board, taken)
        other.subscribe("key", "review")
        board.put("key", 2, version=version)
        assert (taken[-1], [task.kind for task in board.tasks()]) == (True, ["review"])

    def test_a_ticket_comes_first(self, board, other, taken):
        version = prime(board, taken)
        other._backend.call(Queue(Caller("other"), "ticket", ["key"]))
        with pytest.raises(swarmboard.Conflict) as refused:
            board._backend.call(Put(Caller("a"), "key", version, encode(2), turn=Turn()))
        assert (taken[-1], refused.value.out_of_turn) == (True, True)


SET_UP = {
    "nothing": lambda board: None,
    "lock": lambda board: board.lock("path").detach(),
    "schema": lambda board: board.set_schema("path", {"type": "integer"}),
    "trial": lambda board: board._backend.call(InstallSchema(Caller("a"), "path", encode({}))),
    "subscription": lambda board: board.subscribe("path", "review"),
    "ticket": lambda board: board._backend.call(Queue(Caller("a"), "ticket", ["path"])),
}


@pytest.mark.parametrize("existing", SET_UP)
def test_whatever_may_have_a_say_when_a_board_is_opened_calls_for_a_draft(
    sqlite_url, taken, existing
):
    with swarmboard.connect(sqlite_url) as other, Clock(other):
        SET_UP[existing](other)
        with swarmboard.connect(sqlite_url) as board:
            board.put("key", 1, version=board.put("key", 0, version=0).version)
            assert taken[-1] == (existing == "nothing")
