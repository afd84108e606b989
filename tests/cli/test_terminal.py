import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import swarmboard
from swarmboard.cli import main
from swarmboard.cli.root import EXIT_CODES

COMMAND = [sys.executable, "-m", "swarmboard"]
REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "cli.md"
STEERING = "\x1b]0;title\x07\x9b31m\u202e[bold]\r"


def on_terminal(*arguments):
    screen, terminal = pty.openpty()
    env = {**os.environ, "COLUMNS": "300", "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *arguments], stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux reports the end
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    return shown.decode().replace("\r\n", "\n")


@pytest.fixture
def steering_board(sqlite_url):
    with swarmboard.connect(sqlite_url, agent=STEERING) as board:
        board.put(STEERING, {STEERING: STEERING}, version=0, reason=STEERING)
        board.append("chat", [STEERING])
        board.lock(f"lock{STEERING}").detach()
        board.post(STEERING, STEERING, id="1", max_attempts=1)
        board.claim().fail(RuntimeError(STEERING))
        board.post(STEERING)
    return sqlite_url


def test_stored_text_cannot_steer_a_terminal(steering_board, local):
    commands = [["get", STEERING], ["scan"], ["read", "chat"], ["locks"], ["tasks"], ["task", "1"]]
    commands += [["log"], ["watch", "--after", "0", "-n", "3"], ["why", STEERING], ["status"]]
    shown = [local(*command, *form) for command in commands for form in ([], ["--json"])]
    shown += [local("wait", 1, code=8), local("put", STEERING, 1, "--version", 0, code=3)]
    shown += [on_terminal(command, "--url", steering_board) for command in ("log", "status")]
    for text in shown:
        assert "title" in text
        assert "[bold]" in text
        assert not re.search("\x1b\\]|[\x07\x9b\u202e\r]", text), text


def test_a_terminal_gets_a_table_with_headings(local):
    local("put", "plan", '{"a": 1}', "--version", 0, "--agent", "architect")
    shown = re.sub(r"\x1b\[[0-9;]*m", "", on_terminal("scan", "--url", local.url))
    heading, rule, row = shown.strip().splitlines()
    assert heading.split() == ["key", "version", "agent", "value"]
    assert set(rule.strip()) == {"─"}
    assert row.split() == ["plan", "1", "architect", '{"a":1}']


def test_long_work_shows_progress_on_a_terminal_only(local, tmp_path):
    local("put", "plan", 1, "--version", 0)
    assert "Exporting" in on_terminal("export", str(tmp_path / "out.jsonl"), "--url", local.url)
    assert "Exporting" not in local("export", tmp_path / "out.jsonl")


@pytest.mark.parametrize("command", ["log", "export"])
def test_a_closed_pipe_ends_it_quietly(sqlite_url, command):
    with swarmboard.connect(sqlite_url) as board:
        board.append("chat", ["x" * 1000] * 1000)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*COMMAND, command, "--url", sqlite_url], stdout=pipe, stderr=pipe
    ) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 141)


def test_a_watch_prints_at_once_and_ends_quietly_on_ctrl_c(local):
    local("put", "first", 1, "--version", 0)
    pipe, command = subprocess.PIPE, [*COMMAND, "watch", "--after", "0", "--url", local.url]
    with subprocess.Popen(command, stdout=pipe, stderr=pipe) as run:
        assert b"first" in run.stdout.readline()
        local("put", "second", 1, "--version", 0)
        assert b"second" in run.stdout.readline()
        run.send_signal(signal.SIGINT)
        assert (run.stderr.read(), run.wait()) == (b"", 130)


def test_bash_completes_commands_and_options():
    script = """
        eval "$(swarmboard completion bash 2>/dev/null)"
        COMP_WORDS=(swarmboard han); COMP_CWORD=1; _swarmboard_completion swarmboard
        COMP_WORDS=(swarmboard put --ve); COMP_CWORD=2; _swarmboard_completion swarmboard
        echo "${COMPREPLY[@]}"
    """
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run = subprocess.run(
        ["bash", "-c", script], env=env, capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == ["handoff", "--version"]


def test_the_reference_has_every_command_and_exit_code(local):
    reference, overview = REFERENCE.read_text(), local("--help")
    for name in main.list_commands(None):
        assert re.search(rf"`{name}[ `]", reference), name
        assert re.search(rf"^  {name} +\w", overview, re.MULTILINE), name
    for code, number in EXIT_CODES.items():
        assert f"| {number} | `{code}`" in reference


def test_a_read_loads_only_what_it_needs(local):
    local("put", "plan", 1, "--version", 0)
    command = [sys.executable, "-v", "-m", "swarmboard", "get", "plan", "--url", local.url]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"^import '([\w.]+)'", run.stderr, re.MULTILINE))
    assert "swarmboard.engine.engine" in loaded
    assert not loaded & {"asyncio", "rich", "swarmboard.swarm", "swarmboard.client.aio.board"}
