import io
import json
import os

import pytest

import swarmboard
from swarmboard.client.tokens import create_token, list_tokens
from swarmboard.engine.history import batches, hidden, parsing
from swarmboard.engine.history.export import Export
from swarmboard.testing import Clock
from tests.support.processes import Child

# Over HTTP the file is read ahead of the import, so `progress` cannot catch that midway.
midway = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
ODD = {"z": 2**70, "a": [1.0, "\0\n\\'\"$1 é😀", None], "": {}}


def fill(board):
    board.set_schema("typed", {"type": "integer"})
    board.subscribe("typed", "react")
    board.delete("gone", version=board.put("gone", 1, version=0).version)
    board.put("odd'\"\\{$2}\t/é", ODD, version=0, reason="NULL")
    board.put("null", None, version=0, ttl=1000)
    board.append("chat", ["a", None, "c"])
    board.truncate("chat", 2, length=3)
    board.put("secret", 1, version=0)
    board.purge("secret")
    board.post("work", {"n": 1}, id="first", serial="line")
    board.post("work", id="second", depends_on=["first"], priority=-1)
    step = board.claim("work")
    step.once("call", lambda: step.get("null").version)
    board.compact(4)
    return step.detach()


def exported(board):
    file = io.BytesIO()
    board.export(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def sample():
    with swarmboard.connect(":memory:") as board:
        fill(board)
        return exported(board)


@pytest.fixture
def empty():
    with swarmboard.connect(":memory:") as board:
        yield board


def test_a_board_goes_on_after_moving_to_postgresql_and_back(
    sqlite_url, postgres_url, tmp_path, small_batches
):
    backup = tmp_path / "backup.jsonl"
    with (
        swarmboard.connect(sqlite_url) as original,
        swarmboard.connect(postgres_url) as moved,
        swarmboard.connect(sqlite_url, board="back") as back,
    ):
        token = fill(original)
        assert original.export(backup) == moved.import_(backup) == original.revision()
        back.import_(io.BytesIO(exported(moved)))
        assert exported(back).splitlines()[1:] == backup.read_bytes().splitlines()[1:]
        for copy in (moved, back):
            assert copy.log() == original.log()
            assert (copy.scan(), copy.tasks()) == (original.scan(), original.tasks())
            with copy.resume(token) as step:
                assert step.once("call", lambda: "ran again") == original.get("null").version
                step.put("typed", 1)
            assert [task.kind for task in copy.tasks(status="PENDING")] == ["work", "react"]
            with Clock(copy) as clock:
                clock.advance(1001)
                assert copy.get("null") is None


def test_an_export_is_one_snapshot_and_holds_up_no_writer(board):
    board.put("key", "before", version=0)
    expected = exported(board).splitlines(keepends=True)
    lines = board._backend.call(Export())
    next(lines)
    board.put("key", "after", version=1)
    board.post("work")
    board.compact(3)
    assert list(lines) == expected[1:]


def test_tokens_are_not_exported_and_those_of_the_new_board_stay(board, empty):
    create_token(empty, "original")
    create_token(board, "importer")
    assert b"token" not in exported(empty)
    assert board.import_(io.BytesIO(exported(empty))) == 0
    assert [token.agent for token in list_tokens(board)] == ["importer"]


@midway
def test_import_refuses_a_board_that_is_written_to_before_or_while_it_runs(board, sample, stored):
    def write(lines, size):
        board.put("mine", 1, version=0)

    for _ in range(2):
        with pytest.raises(swarmboard.Conflict, match="has been written to"):
            board.import_(io.BytesIO(sample), progress=write)
    assert board.document() == {"mine": 1}
    assert stored("name", "boards") == [("default",)]


def test_a_file_that_was_cut_short_leaves_no_rows(board, sample, stored, small_batches):
    lines = sample.splitlines(keepends=True)[:-1]
    with pytest.raises(swarmboard.Invalid, match=f"Line {len(lines)}: .* cut short"):
        board.import_(io.BytesIO(b"".join(lines)))
    assert stored("name", "boards") == [("default",)]
    assert stored("key", "records") == stored("type", "log") == stored("id", "task_rows") == []


def import_until_killed(parent, url, sample):
    def hang(lines, size):
        parent.send("copied")
        parent.receive()

    batches.ROWS = 3
    swarmboard.connect(url).import_(io.BytesIO(sample), progress=hang)


@midway
def test_a_killed_import_leaves_no_board_and_its_rows_are_cleared_later(
    board, url, sample, stored, monkeypatch
):
    with Child(import_until_killed, url, sample) as child:
        child.receive()
    assert [(info.name, info.revision) for info in board.boards()] == [("default", 0)]
    assert board.document() == {}
    assert len(stored("DISTINCT board", "records")) == 1

    monkeypatch.setattr(hidden, "_UNTOUCHED_FOR", -1)
    board.import_(io.BytesIO(sample))
    assert stored("DISTINCT board", "records") == stored("id", "boards")


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
    ids=["byte-order mark", "CRLF", "blank lines", "no final newline"],
)
def test_a_file_as_editors_save_it_gives_the_same_board(empty, sample, saved):
    empty.import_(io.BytesIO(saved(sample)))
    assert exported(empty).splitlines()[1:] == sample.splitlines()[1:]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (b'"swarmboard":1', b'"swarmboard":2', "format 2"),
        (b'"swarmboard":1', b'"other":1', "not the header"),
        (b'"key":"null"', b'"key""null"', "malformed"),
        (b'"key":"null"', b'"key":"n//"', "empty"),
        (b'"key":"null"', b'"key":"n\\u0000"', "NUL"),
        (b'"key":"null"', b'"key":"n\xff"', "UTF-8"),
        (b'"key":"null"', b'"key":"gone"', "repeats"),
        (b'"key":"null"', b'"key":"null","extra":1', "unknown field"),
        (b'"space":"stream"', b'"space":"token"', "'token'"),
        (b'"z":1180591620717411303424', b'"z":1e999', "out of range"),
        (b'"z":1180591620717411303424', b'"z":' + b"[" * 300 + b"]" * 300, "200"),
        (b'"status":"RUNNING"', b'"status":"DONE"', "'DONE'"),
        (b'"revision":5,"seq":0', b'"revision":7,"seq":0', "Revision 5 is missing"),
        (b'"revision":5,"seq":0', b'"revision":99,"seq":0', "later than the header"),
        (b"chat//000000000001", b"chat//1", "stream's item"),
        (b'"rows":', b'"rows":1', "this file has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_by_its_number(empty, sample, old, new, fault):
    number = sample[: sample.index(old)].count(b"\n") + 1
    with pytest.raises(swarmboard.Invalid, match=f"^Line {number}: .*{fault}"):
        empty.import_(io.BytesIO(sample.replace(old, new, 1)))
    assert empty.revision() == 0


def test_what_is_no_export_is_refused(empty, sample, monkeypatch):
    monkeypatch.setattr(parsing, "LINE_BYTES", 1000)
    for file, fault in [
        (io.BytesIO(), "empty"),
        (io.BytesIO(sample * 2), "after the end"),
        (io.BytesIO(b"x" * 2000), "longer than"),
        (io.StringIO(sample.decode()), "binary mode"),
    ]:
        with pytest.raises(swarmboard.Invalid, match=fault):
            empty.import_(file)


def test_progress_counts_lines_and_bytes(empty, sample):
    calls = []
    empty.import_(io.BytesIO(sample), progress=lambda *counts: calls.append(counts))
    empty.export(io.BytesIO(), progress=lambda *counts: calls.append(counts))
    assert calls == [(sample.count(b"\n"), len(sample))] * 2


def test_an_export_that_fails_keeps_the_earlier_backup(empty, tmp_path):
    def interrupt(lines, size):
        raise KeyboardInterrupt

    backup = tmp_path / "backup.jsonl"
    empty.export(backup)
    empty.put("key", 1, version=0)
    with pytest.raises(KeyboardInterrupt):
        empty.export(backup, progress=interrupt)
    assert list(tmp_path.iterdir()) == [backup]
    assert json.loads(backup.read_text().splitlines()[-1])["revision"] == 0
    assert os.name != "posix" or backup.stat().st_mode & 0o077 == 0


def test_an_export_never_overwrites_its_own_database(sqlite_url):
    with swarmboard.connect(sqlite_url) as board:
        board.put("key", 1, version=0)
        with pytest.raises(swarmboard.Invalid, match="is a SQLite database"):
            board.export(sqlite_url)
        assert board.document() == {"key": 1}
