"""The demo's report is exact, although a worker is killed on the way."""

import io
import os
import re
from collections import Counter

import pytest
from click.testing import CliRunner
from rich.console import Console

import swarmboard
from swarmboard.cli import main
from swarmboard.demo import run_demo
from swarmboard.demo.checks import check_file, python_files
from swarmboard.demo.run import OWN_SOURCE
from tests.support.processes import run_program

HOSTILE = "[bold]\x1b]0;title\x07:smile:\n.py"


@pytest.fixture
def project(tmp_path):
    """Twenty files with known faults, three with odd names, and others to be passed over."""
    files = {
        f"part{n % 3}/module{n}.py": "eval(x)\n" * (n % 4) + "def f(a=[]): ...\n" * (n % 2)
        for n in range(20)
    }
    files |= {
        HOSTILE: "def broken(:\n",
        os.fsdecode(b"latin-\xe9.py"): "exec(x)  # noqa\n",
        "100%41.py": "try: '\\d'\nexcept: pass\n",
        ".git/hook.py": "eval(x)\n",
        "env/pyvenv.cfg": "",
        "env/library.py": "eval(x)\n",
        "notes.txt": "eval(x)\n",
    }
    for name, text in files.items():
        file = tmp_path / "project" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "project"


def test_the_report_is_exact_and_the_users_board_is_untouched(url, board, project, capfd):
    screen = io.StringIO()
    console = Console(file=screen, width=200)
    document = run_demo(url, project, workers=3, console=console)
    assert document["report"] == {
        "files": 23,
        "waived": 1,
        "rules": {"eval": 30, "mutable-default": 10, "unreadable": 1, "broad-except": 1},
    }
    assert board.revision() == 0
    assert capfd.readouterr().err == ""

    output = screen.getvalue()
    assert r"[bold]\x1b]0;title\x07:smile:\n.py:1 invalid syntax" in output
    assert output.replace("\n", "").isprintable()
    with swarmboard.connect(url, board=re.search(r"demo-\w+", output)[0]) as demo:
        assert {task.status for task in demo.tasks()} == {"COMPLETED"}
        assert len(demo.log(type="task.completed")) == 1 + 23
        [note] = demo.log(type="note")
        killed, successor, *_ = demo.attempts(note.task)
    assert (killed.agent, killed.outcome) == ("scanner-1", "expired")
    assert successor.agent in {"scanner-2", "scanner-3"}


def test_the_command_agrees_with_one_process_and_leaves_nothing_behind(tmp_path):
    folder = OWN_SOURCE / "rules"
    files = list(python_files(folder))
    waived = Counter("noqa" in f["comment"] for file in files for f in check_file(folder / file))
    (tmp_path / "json.py").write_text("raise SystemExit('The current folder was imported')")
    output = run_program(
        "swarmboard", "demo", folder, "--workers=2", cwd=tmp_path, TMPDIR=str(tmp_path)
    )
    assert f"files {len(files)}, findings {waived[False]}, waived {waived[True]}" in output
    assert [file.name for file in tmp_path.iterdir()] == ["json.py"]


def test_the_url_may_come_before_the_command(monkeypatch):
    monkeypatch.setenv("SWARMBOARD_URL", "")  # the command sets it, and this puts it back
    refused = CliRunner().invoke(main, ["--url", ":memory:", "demo"])
    assert "cannot share a board in memory" in refused.stderr


def test_a_demo_that_cannot_work_is_refused_at_once(sqlite_url, project):
    with swarmboard.connect(sqlite_url) as board:
        board.put("report", "mine", version=0)
        for options, cause in [
            ({"folder": project / "missing"}, "missing"),
            ({"workers": 1}, "workers"),
            ({"url": ":memory:"}, "memory"),
            ({"url": sqlite_url, "board": "default"}, "in use"),
        ]:
            with pytest.raises(swarmboard.Invalid, match=cause):
                run_demo(**options)
        assert board.revision() == 1
