"""Opening a board: addresses, defaults, handles, and databases that must be left alone."""

import os
import socket
import sys
from pathlib import Path

import apsw
import psycopg
import pytest

import swarmboard
from swarmboard import Conflict, Invalid
from tests.support.processes import run_program
from tests.support.waiting import PATIENCE

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]


def write_through(url=None, key="seen"):
    with swarmboard.connect(url) as board:
        board.put(key, True, version=0)


def keys_in(url=None):
    with swarmboard.connect(url) as board:
        return list(board.document())


def test_a_new_board_is_empty_and_connecting_takes_no_revision(url):
    for _ in range(2):
        with swarmboard.connect(url) as board:
            assert board.revision() == 0
            assert (board.scan(), board.tasks(), board.log()) == ([], [], [])


def test_everything_outlives_the_connection(url):
    with swarmboard.connect(url) as board:
        entry = board.put("plan", {"steps": 3}, version=0)
        task = board.post("scan", {"file": "a.py"})
        events = board.log()
    with swarmboard.connect(url) as board:
        assert (board.get("plan"), board.task(task.id), board.log()) == (entry, task, events)


def test_boards_in_one_database_share_nothing(url):
    with swarmboard.connect(url, board="a") as a, swarmboard.connect(url, board="A") as other:
        a.put("plan", "mine", version=0)
        a.post("scan", id="1")
        assert other.revision() == 0
        assert (other.get("plan"), other.task("1"), other.claim()) == (None, None, None)
        assert other.put("plan", "theirs", version=0).version == 1
        assert other.post("review", id="1").kind == "review"
        assert a.get("plan").value == "mine"
        assert len(a.log()) == 2


def test_the_agent_defaults_to_host_and_process(url):
    with swarmboard.connect(url) as board:
        agent = board.put("plan", 1, version=0).agent
    assert socket.gethostname().partition(".")[0] in agent
    assert str(os.getpid()) in agent


def test_a_handle_writes_under_its_own_name(board):
    assert board.as_agent("coder").put("code", 1, version=0).agent == "coder"
    assert board.put("plan", 1, version=0).agent == "tester"


def test_closing_ends_the_thread_that_renews_leases(sqlite_url, monkeypatch):
    monkeypatch.setattr("swarmboard.engine.leases._IDLE_ROUNDS", 10**6)
    with swarmboard.connect(sqlite_url) as board:
        board.lock("path").release()
        thread = board._backend.keeper._thread
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_a_closed_board_refuses_calls(url):
    board = swarmboard.connect(url)
    board.close()
    board.close()
    with pytest.raises(swarmboard.Error, match="closed"):
        board.put("plan", 1, version=0)
    assert keys_in(url) == []


def test_a_sqlite_file_has_one_board_however_it_is_spelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "my böard.db"
    spellings = [name, tmp_path / name, f"sqlite:///{name}", f"sqlite:///{tmp_path / name}"]
    for index, spelling in enumerate(spellings):
        write_through(spelling, key=str(index))
    assert keys_in(name) == ["0", "1", "2", "3"]


def test_a_board_stays_on_its_file_when_the_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    with swarmboard.connect("board.db") as board:
        monkeypatch.chdir("elsewhere")
        board.put("plan", 1, version=0)
        assert board.get("plan").value == 1
    assert list(Path().iterdir()) == []


def test_postgres_has_one_board_however_it_is_spelled(postgres_url):
    schemes = ["postgresql", "postgres", "postgresql+asyncpg", "postgresql+psycopg2"]
    for index, scheme in enumerate(schemes):
        write_through(postgres_url.replace("postgresql", scheme, 1), key=str(index))
    assert keys_in(postgres_url) == ["0", "1", "2", "3"]


def test_memory_boards_are_private_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with swarmboard.connect(":memory:") as board:
        board.put("plan", 1, version=0)
        with pytest.raises(Conflict):
            board.put("plan", 2, version=0)
        assert keys_in(":memory:") == []
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_scheme_is_refused_without_showing_the_password(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Invalid, match="mysql") as refusal:
        swarmboard.connect("mysql://me:hunter2@localhost/db")
    assert "hunter2" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_the_environment_names_the_default_board(sqlite_url, monkeypatch):
    monkeypatch.setenv("SWARMBOARD_URL", sqlite_url)
    write_through()
    assert keys_in(sqlite_url) == ["seen"]


def test_outside_git_the_default_board_is_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_through()
    assert keys_in(tmp_path / ".swarmboard" / "board.db") == ["seen"]


def test_worktrees_share_a_default_board_that_git_ignores(tmp_path, monkeypatch):
    main, worktree = tmp_path / "main", tmp_path / "feature"
    (main / "src").mkdir(parents=True)
    run_program(*GIT, "init", cwd=main)
    run_program(*GIT, "commit", "--allow-empty", "--no-gpg-sign", "-m", "Start", cwd=main)
    run_program(*GIT, "worktree", "add", worktree, cwd=main)
    for folder in (main / "src", worktree):
        monkeypatch.chdir(folder)
        write_through(key=folder.name)
    assert keys_in(main / ".swarmboard" / "board.db") == ["feature", "src"]
    assert run_program(*GIT, "status", "--porcelain", cwd=main) == ""


def test_a_file_that_is_not_a_database_is_refused_and_left_untouched(tmp_path):
    notes = tmp_path / "notes.txt"
    for text in ("x", "Remember the milk.\n" * 100):
        notes.write_text(text)
        with pytest.raises(swarmboard.Error, match=r"notes\.txt"):
            write_through(notes)
        assert notes.read_text() == text
        assert list(tmp_path.iterdir()) == [notes]


def test_a_folder_is_refused_by_name(tmp_path):
    with pytest.raises(swarmboard.Error, match=tmp_path.name):
        swarmboard.connect(tmp_path)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_an_application_keeps_its_own_tables(database, request):
    url = request.getfixturevalue(f"{database}_url")
    names = ["boards", "records", "entries", "tasks", "events", "log"]
    own = apsw.Connection(url) if database == "sqlite" else psycopg.connect(url, autocommit=True)
    for name in names:
        own.execute(f"CREATE TABLE {name} AS SELECT 'mine' AS owner")
    with swarmboard.connect(url) as board:
        board.put("plan", 1, version=0)
        board.post("scan")
        board.claim().complete()
    for name in names:
        assert own.execute(f"SELECT * FROM {name}").fetchall() == [("mine",)]
    own.close()


def test_a_sqlite_board_loads_no_extra_and_not_the_standard_sqlite(sqlite_url):
    program = "import sys, swarmboard; swarmboard.connect(sys.argv[1]).close(); print(*sys.modules)"
    loaded = set(run_program(sys.executable, "-c", program, sqlite_url).split())
    extras = {"psycopg", "starlette", "mcp", "langgraph", "agents", "opentelemetry", "pydantic"}
    assert not loaded & {*extras, "sqlite3"}


def test_the_bundled_sqlite_is_safe_with_several_writers():
    assert tuple(map(int, apsw.sqlite_lib_version().split("."))) >= (3, 51, 3)
