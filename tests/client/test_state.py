"""Versioned entries: reads, checked writes, paths and earlier revisions."""

import gc
import pickle
import weakref
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import swarmboard
from swarmboard import Conflict, Invalid
from tests.support.threads import race_threads


def fill(board, keys):
    with board.transaction() as tx:
        for key in keys:
            tx.put(key, key)


def keys_of(entries):
    return [entry.key for entry in entries]


def test_an_entry_says_who_wrote_what_and_when(board):
    assert board.get("plan") is None
    written = board.put("plan", {"steps": 3}, version=0)
    assert (written.key, written.value, written.version) == ("plan", {"steps": 3}, 1)
    assert written.agent == "tester"
    assert abs(written.time - datetime.now(UTC)) < timedelta(minutes=1)
    assert board.get("plan") == written


def test_a_version_is_the_revision_that_last_wrote_the_entry(board):
    first = board.put("a", 1, version=0)
    board.put("b", 1, version=0)
    assert board.put("a", 2, version=first.version).version == board.revision() == 3
    assert board.get("b").version == 2


def test_writing_back_a_stale_read_says_who_got_there_first(board):
    stale = board.put("plan", "draft", version=0)
    board.as_agent("architect").put("plan", "final", version=stale.version)
    with pytest.raises(Conflict, match="architect") as refusal:
        board.put("plan", "mine", version=stale.version)
    for error in (refusal.value, pickle.loads(pickle.dumps(refusal.value))):
        assert (error.key, error.expected, error.found, error.agent) == ("plan", 1, 2, "architect")
        assert (error.code, str(error)) == (Conflict.code, str(refusal.value))
    assert (board.get("plan").value, board.revision()) == ("final", 2)


def test_only_the_exact_version_is_accepted(board):
    board.put("plan", 1, version=0)
    board.put("other", 1, version=0)
    for key, version, found in [("plan", 0, 1), ("plan", 2, 1), ("plan", 9, 1), ("absent", 1, 0)]:
        with pytest.raises(Conflict) as refusal:
            board.put(key, 2, version=version)
        assert (refusal.value.expected, refusal.value.found) == (version, found)
    assert board.revision() == 2


def test_there_is_no_unversioned_write(board):
    board.put("plan", 1, version=0)
    with pytest.raises(TypeError):
        board.put("plan", 2)
    for version in (None, -1, "1", 1.5, True):
        with pytest.raises(Invalid, match="version"):
            board.put("plan", 2, version=version)
        with pytest.raises(Invalid, match="version"):
            board.delete("plan", version=version)
    assert board.revision() == 1


def test_a_delete_is_checked_and_a_version_never_repeats(board):
    board.put("plan", "old", version=0)
    with pytest.raises(Conflict):
        board.delete("plan", version=0)
    board.delete("plan", version=1)
    assert (board.get("plan"), board.scan()) == (None, [])
    assert board.put("plan", "new", version=0).version == 3
    with pytest.raises(Conflict):
        board.put("plan", "from the first life", version=1)


def test_null_is_a_value_and_not_an_absence(board):
    board.put("nothing", None, version=0)
    assert board.document() == {"nothing": None}
    assert board.update("nothing", lambda value: [value], default="absent").value == [None]


def test_a_write_from_another_connection_is_seen_at_once(url, board):
    board.put("plan", 1, version=0)
    with swarmboard.connect(url) as other:
        other.put("plan", 2, version=1)
        assert board.put("plan", 3, version=2).version == 3
        other.delete("plan", version=3)
        with pytest.raises(Conflict):
            board.put("plan", 4, version=3)
        other.put("plan", 5, version=0)
        assert (board.get("plan").value, board.revision()) == (5, 5)


def test_get_many_answers_in_the_order_asked(board):
    fill(board, ["a", "b"])
    found = board.get_many(["b", "missing", "a", "b"])
    assert [entry and entry.value for entry in found] == ["b", None, "a", "b"]
    assert board.get_many([]) == []
    with pytest.raises(Invalid):
        board.get_many("ab")


def test_a_path_covers_whole_segments(board):
    covered = ["user/1", "user/1/name", "user/1/name/first"]
    neighbours = ["user", "user/1!", "user/1.x", "user/10", "user/10/name", "users/1"]
    fill(board, covered + neighbours)
    assert keys_of(board.scan("user/1")) == keys_of(board.scan("user/1/")) == covered
    assert board.document("user/1") == {key: key for key in covered}
    assert keys_of(board.scan("")) == sorted(covered + neighbours)


def test_no_character_is_a_wildcard_and_case_matters(board):
    paths = ["a_c", "abc", "a%", "a\\c", "a\\", "ABC", "a*", "a?c", "a'; --", "[a]", "é", "e\u0301"]
    fill(board, [f"{path}/key" for path in paths])
    for path in paths:
        assert keys_of(board.scan(path)) == [f"{path}/key"]
        assert keys_of(board.log(path=path)) == [f"{path}/key"]


def test_scan_pages_in_code_point_order_both_ways(board):
    keys = sorted(f"p/{name}" for name in ["a", "B", "a/b", "a-b", "_", "9", "10", "\uffff", "😀"])
    fill(board, ["o", *reversed(keys), "q"])
    for reverse in (False, True):
        seen = []
        while page := board.scan("p", after=seen[-1] if seen else None, limit=2, reverse=reverse):
            assert len(page) <= 2
            seen += keys_of(page)
        assert seen == sorted(keys, reverse=reverse)


def test_a_limit_counts_only_live_entries(board):
    fill(board, "abcd")
    with board.transaction() as tx:
        tx.delete("a")
        tx.delete("b")
    assert keys_of(board.scan(limit=1)) == ["c"]
    assert keys_of(board.scan(limit=1, at=1)) == ["a"]
    assert keys_of(board.scan(limit=1, at=2)) == ["c"]
    with pytest.raises(Invalid, match="limit"):
        board.scan(limit=-1)


def test_a_bad_key_is_refused_everywhere(board):
    for key in ["/a", "a//b", "a/./b", "..", "a\0b", "\ud800", "é" * 513, 7, b"a"]:
        for read in (board.get, board.scan, board.document):
            with pytest.raises(Invalid):
                read(key)
        with pytest.raises(Invalid):
            board.put(key, 1, version=0)
    with pytest.raises(Invalid):
        board.put("", 1, version=0)
    assert board.revision() == 0


def test_the_longest_key_and_id_fit(board):
    longest = "".join(chr(0x1F300 + 7 * n % 600) for n in range(256))
    assert len(longest.encode()) == 1024
    board.put(longest, 1, version=0)
    board.post("scan", id=longest)
    assert keys_of(board.scan(longest)) == [longest]
    assert board.claim(id=longest).task.id == longest


def test_every_earlier_revision_can_be_read(board):
    first = board.put("p/a", 1, version=0)
    board.put("p/b", 2, version=0)
    board.put("p/a", 3, version=1)
    board.delete("p/b", version=2)
    board.put("p/b", 5, version=0)
    history = [{}, {"a": 1}, {"a": 1, "b": 2}, {"a": 3, "b": 2}, {"a": 3}, {"a": 3, "b": 5}]
    for revision, values in enumerate(history):
        expected = {f"p/{name}": value for name, value in values.items()}
        document, entries = board.document("p", at=revision), board.scan("p", at=revision)
        assert document == {entry.key: entry.value for entry in entries} == expected
        assert document.revision == entries.revision == revision
    assert board.get("p/a", at=2) == first
    assert board.get("p/b", at=4) is None
    assert board.document("empty").revision == board.scan("empty").revision == 5


def test_a_revision_that_does_not_exist_yet_cannot_be_read(board):
    board.put("plan", 1, version=0)
    for revision in (2, -1, 2**70):
        with pytest.raises(Invalid):
            board.get("plan", at=revision)


def test_update_starts_from_a_fresh_copy_of_the_default(board):
    default = []
    for key in ("a", "b"):
        entry = board.update(key, lambda items: items.append("x") or items, default=default)
        assert entry.value == ["x"]
    assert default == []


def test_update_runs_again_on_the_value_that_won(url, board):
    board.put("doc", {}, version=0)
    seen = []
    with swarmboard.connect(url) as rival:

        def add_code(doc):
            seen.append(dict(doc))
            if len(seen) == 1:
                rival.put("doc", {"design": "theirs"}, version=1)
            return {**doc, "code": "mine"}

        assert board.update("doc", add_code).value == {"design": "theirs", "code": "mine"}
    assert seen == [{}, {"design": "theirs"}]


def test_an_update_that_raises_writes_nothing_and_blocks_nobody(board):
    with pytest.raises(ZeroDivisionError):
        board.update("count", lambda count: 1 / count, default=0)
    assert board.update("count", lambda count: count + 1, default=0).version == 1


def test_threads_that_share_a_board_lose_no_update(board):
    def count(_):
        return [board.update("count", lambda n: n + 1, default=0).value for _ in range(10)]

    counts = [value for values in race_threads(8, count) for value in values]
    assert sorted(counts) == list(range(1, 81))
    assert board.revision() == 80


def test_a_refusal_spoils_no_neighbour_and_takes_no_revision(board):
    def create(index):
        try:
            return board.put("contested" if index % 2 else f"own/{index}", index, version=0).version
        except Conflict:
            return None

    versions = race_threads(16, create)
    assert all(versions[::2])
    assert sorted(filter(None, versions)) == list(range(1, 10))
    assert versions[board.get("contested").value] == board.get("contested").version


def test_a_refused_write_keeps_nothing_of_its_caller_alive(board):
    def lose(held):
        with suppress(swarmboard.Conflict):
            board.put("key", 1, version=9)
        return weakref.ref(held)

    gc.disable()
    try:
        held = lose(set())
        assert held() is None
    finally:
        gc.enable()
