import random
from pathlib import Path

import pytest

import swarmboard
from swarmboard.engine.history import batches, purge
from swarmboard.engine.history.export import Export
from swarmboard.model import limits


def logged_values(board, path=""):
    return [e.value for e in board.log(path=path) if e.type in ("put", "append")]


def values(items):
    return [item.value for item in items]


def test_purge_deletes_entries_and_streams_in_one_commit_and_erases_their_past(board):
    first = board.put("user/1", "old", version=0)
    board.put("user/1", "new", version=first.version)
    board.delete("user/1/gone", version=board.put("user/1/gone", "x", version=0).version)
    board.append("user/1/chat", ["hello"])
    board.put("other", "also", version=0)
    board.put("user/10", "stays", version=0)
    before = board.revision()

    board.purge(["user/1", "user/1/chat", "other"], reason="asked to")

    assert board.revision() == before + 1
    assert board.document() == board.document(at=before) == {"user/10": "stays"}
    assert board.streams() == board.read("user/1/chat", at=before) == []
    assert logged_values(board) == [None] * 5 + ["stays"]
    assert [(e.type, e.key, e.reason) for e in board.log(after=before)] == [
        ("delete", "other", "asked to"),
        ("delete", "user/1", "asked to"),
        ("truncate", "user/1/chat", "asked to"),
        ("purge", "other", "asked to"),
        ("purge", "user/1", "asked to"),
    ]
    assert board.append("user/1/chat", ["again"], length=0) == 1
    assert values(board.read("user/1/chat")) == ["again"]


def test_purge_is_refused_under_a_lock_of_another_and_allowed_to_the_holder(board):
    board.put("user/1/name", "Ada", version=0)
    with board.lock("user/1/name") as held:
        with pytest.raises(swarmboard.Locked):
            board.purge("user")
        assert logged_values(board) == ["Ada"]
        held.purge("user")
    assert logged_values(board) == [None]


def test_purge_fires_subscriptions_as_a_delete_does(board):
    board.put("user/name", "Ada", version=0)
    board.append("user/chat", [1])
    board.subscribe("user", "index")
    while step := board.claim("index"):
        step.complete()
    board.purge("user")
    fired = {task.context["key"] for task in board.tasks(status="PENDING")}
    assert fired == {"user/name", "user/chat"}


def test_a_transaction_that_read_what_was_purged_conflicts(board):
    board.put("user/name", "Ada", version=0)
    tx = board.transaction()
    tx.put("copy", tx.get("user/name").value)
    board.purge("user")
    with pytest.raises(swarmboard.Conflict):
        tx.commit()


def test_what_changes_between_the_listing_and_the_commit_is_purged_too(board, monkeypatch):
    early = board.put("user/early", 1, version=0)
    listing = purge.Purge._next_commit

    def overtaken(self, reader):
        command = listing(self, reader)
        board.delete("user/early", version=early.version)
        board.put("user/late", 2, version=0)
        return command

    monkeypatch.setattr(purge.Purge, "_next_commit", overtaken)
    board.purge("user")
    assert logged_values(board) == [None, None]
    assert [e.key for e in board.log(type="delete")] == ["user/early", "user/late"]


def test_more_than_a_commit_holds_is_purged_in_several(board, monkeypatch):
    with board.transaction() as tx:
        for n in range(25):
            tx.put(f"many/{n}", n)
    monkeypatch.setattr(limits, "COMMIT_CHANGES", 10)
    monkeypatch.setattr(batches, "ROWS", 4)
    board.purge("")
    assert (board.revision(), board.document()) == (4, {})
    assert logged_values(board) == [None] * 25


def test_deleted_erases_only_what_entries_held_before_their_last_delete(
    board, clock, small_batches
):
    for value in range(7):
        board.delete("a/again", version=board.put("a/again", value, version=0).version)
    for key in ("a", "a/expired", "ab"):
        board.put(key, "old", version=0, ttl=1)
    for key in ("a/again", "a/again/below", "a/again/below"):
        board.update(key, lambda _: "kept")
    board.append("a", ["kept"])
    clock.advance(2)

    board.purge("a", deleted=True)

    assert [(e.key, e.value) for e in board.log() if e.value is not None] == [
        ("ab", "old"),
        *((key, "kept") for key in ("a/again", "a/again/below", "a/again/below", "a")),
    ]
    assert board.document() == {"a/again": "kept", "a/again/below": "kept"}


def test_after_erases_only_the_truncated_items_beyond_it(board):
    board.append("chat", ["a", "b", "c", "d"])
    board.truncate("chat", 1, length=4)
    board.append("chat", ["B", "C"])
    board.put("chat", "entry", version=0)
    board.append("chat/0", ["x", "y", "z"])
    before = board.revision()

    board.purge("chat", after=2)

    assert board.revision() == before
    assert values(board.read("chat")) == ["a", "B", "C"]
    assert logged_values(board) == ["a", "b", None, None, "B", "C", "entry", "x", "y", "z"]


@pytest.mark.parametrize(
    "arguments", [{"path": None}, {"path": ["a//b"]}, {"path": "", "after": 0}]
)
def test_a_bad_path_purges_nothing(board, arguments):
    board.put("a", 1, version=0)
    with pytest.raises(swarmboard.Invalid):
        board.purge(**arguments)
    assert logged_values(board) == [1]


def test_purged_values_are_gone_from_the_bytes_of_sqlite_files(tmp_path):
    rng = random.Random(1)
    with swarmboard.connect(tmp_path / "board.db") as board:
        for _ in range(30):
            with board.transaction() as tx:
                for _ in range(100):
                    owner = rng.choice(["private", "public"])
                    value = f"<{owner}>" * rng.choice([1, 5, 30, 100, 700])
                    tx.put(f"{owner}/{rng.randrange(500)}", value)
                tx.append("private/chat", ["<private>"])
        board.purge("private")
        # Closing a descriptor of the database would drop this process's locks, so it comes last.
        assert Path(tmp_path / "board.db-wal").stat().st_size == 0
        stored = (tmp_path / "board.db").read_bytes()
    assert b"<public>" in stored
    assert stored.count(b"<private>") == 0


def test_purge_says_so_when_a_long_read_keeps_copies_in_the_wal(sqlite_url):
    with swarmboard.connect(sqlite_url, timeout=0.2) as board:
        board.put("secret", 1, version=0)
        reading = board._backend.call(Export())
        next(reading)
        with pytest.raises(swarmboard.OutcomeUnknown, match="Purge again"):
            board.purge("secret")
        reading.close()
        board.purge("secret")
        assert Path(f"{sqlite_url}-wal").stat().st_size == 0
