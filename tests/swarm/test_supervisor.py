"""`swarmboard run`, as a user starts it."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest

import swarmboard
from tests.support.processes import Child, shell_environment
from tests.support.waiting import PATIENCE, wait_until

APP = """
import asyncio, os, pathlib, time
import swarmboard

if pathlib.Path("broken").exists():
    os._exit(7)
swarm = swarmboard.Swarm(grace=600)

def started(step):
    step.board.sync().put(f"started/{step.task.kind}", os.getpid(), version=0)

@swarm.task("pid")
def pid(step):
    return os.getpid()

@swarm.task("finish")
def finish(step):
    started(step)
    while not step.board.get("go"):
        time.sleep(0.01)

@swarm.task("hang")
def hang(step):
    started(step)
    time.sleep(600)

@swarm.task("hang_in_pool")
async def hang_in_pool(step):
    await asyncio.to_thread(hang, step)

@swarm.task("block_loop")
async def block_loop(step):
    hang(step)
"""


class Run:
    def __init__(self, folder, *arguments):
        self._log = folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                ["swarmboard", "run", *arguments],
                cwd=folder,
                env=shell_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def signal_group(self, number):
        """As a terminal or a service manager does."""
        os.killpg(self.process.pid, number)

    def end(self):
        """The exit code, once every process has ended, as they all hold the output open."""
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode


@pytest.fixture
def start(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    runs = []

    def start(*arguments):
        runs.append(Run(tmp_path, *arguments))
        return runs[-1]

    yield start
    for run in runs:
        if not run.process.stdout.closed:
            with suppress(ProcessLookupError):
                run.signal_group(signal.SIGKILL)
            run.end()


@pytest.fixture
def local(sqlite_url):
    """For what does not depend on the database."""
    with swarmboard.connect(sqlite_url) as board:
        yield board


def running(board, kind):
    task = board.post(kind)
    wait_until(lambda: board.get(f"started/{kind}"))
    return task


def state(board, task):
    task = board.task(task.id)
    return task.status, task.attempts


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_workers_are_listed_replaced_and_stopped_by_ctrl_c(url, board, start):
    run = start("app:swarm", "--processes", "2", "--url", url)
    victim, _ = wait_until(lambda: len(workers := board.workers()) == 2 and workers)
    assert victim.kinds["pid"] == 10
    os.kill(victim.pid, signal.SIGKILL)
    pids = wait_until(
        lambda: len(ids := {w.pid for w in board.workers()} - {victim.pid}) == 2 and ids
    )
    assert board.result(board.post("pid").id, timeout=PATIENCE) in pids
    task = running(board, "finish")

    run.signal_group(signal.SIGINT)
    wait_until(lambda: "Stopping" in run.log)
    board.put("go", True, version=0)

    assert run.end() == 0
    assert state(board, task) == ("COMPLETED", 1)
    assert {worker.pid for worker in board.workers()} <= {victim.pid}
    assert f"Worker {victim.pid} was ended by signal 9" in run.log
    assert "Traceback" not in run.log


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_no_handler_outlasts_the_grace_period(url, board, start):
    run = start("app.py", "--url", url, "--grace", "0.2")
    tasks = [running(board, kind) for kind in ("hang", "block_loop")]
    run.process.terminate()
    assert run.end() == 0
    assert [state(board, task) for task in tasks] == [("PENDING", 0)] * 2
    assert board.workers() == []


def test_a_signal_to_all_keeps_the_grace_period_and_a_second_ends_it(sqlite_url, local, start):
    run = start("app", "--url", sqlite_url)
    finishing, hanging = running(local, "finish"), running(local, "hang")
    run.signal_group(signal.SIGTERM)
    wait_until(lambda: "Stopping" in run.log)
    local.put("go", True, version=0)
    local.result(finishing.id, timeout=PATIENCE)
    assert state(local, hanging) == ("RUNNING", 1)
    run.process.terminate()
    assert run.end() == 0
    assert state(local, hanging) == ("PENDING", 0)


def test_workers_free_their_tasks_and_end_when_the_supervisor_is_killed(sqlite_url, local, start):
    run = start("app:swarm", "--url", sqlite_url)
    task = running(local, "hang_in_pool")
    run.process.kill()
    run.end()
    assert state(local, task) == ("PENDING", 0)


def test_a_worker_that_cannot_stop_is_killed(sqlite_url, local, start):
    run = start("app:swarm", "--url", sqlite_url, "--grace", "0")
    wait_until(lambda: "Serving" in run.log)
    (worker,) = wait_until(local.workers)
    os.kill(worker.pid, signal.SIGSTOP)
    run.process.terminate()
    assert run.end() == 0
    assert f"Worker {worker.pid} did not stop" in run.log


def test_a_crash_loop_backs_off_and_recovers(tmp_path, sqlite_url, local, start):
    run = start("app:swarm", "--url", sqlite_url)
    (worker,) = wait_until(local.workers)
    (tmp_path / "broken").touch()
    os.kill(worker.pid, signal.SIGKILL)
    wait_until(lambda: "exited with code 7" in run.log)
    (tmp_path / "broken").unlink()
    assert local.result(local.post("pid").id, timeout=PATIENCE) != worker.pid
    assert re.findall(r"starts in (\S+) s", run.log)[:2] == ["0.25", "0.5"]


def test_an_import_error_is_reported_once_with_its_line(tmp_path, sqlite_url, start):
    (tmp_path / "bad.py").write_text("import os\nimport no_such_library\n")
    run = start("bad:swarm", "--processes", "2", "--url", sqlite_url)
    assert run.end() == 1
    assert run.log.splitlines() == [
        "Error: bad:swarm could not be loaded.",
        f'  File "{tmp_path / "bad.py"}", line 2, in <module>',
        "    import no_such_library",
        "ModuleNotFoundError: No module named 'no_such_library'",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere:swarm"], "There is no module 'nowhere'"),
        (["app:pid"], "'pid' is a function, not a Swarm. Try app:swarm."),
        (["app:swarm", "--url", ":memory:"], "cannot reach a board in memory"),
    ],
)
def test_a_mistake_gets_one_line(start, sqlite_url, arguments, message):
    run = start("--url", sqlite_url, *arguments)
    assert run.end() != 0
    [line] = run.log.splitlines()
    assert message in line


def blocked_worker(parent, url):
    swarm = swarmboard.Swarm(grace=0.1)

    @swarm.task("job")
    async def block(step):
        parent.send()
        time.sleep(600)

    with swarmboard.connect(url) as board:
        return swarm.run(board)


def test_without_a_supervisor_sigterm_also_ends_a_handler_that_blocks_the_loop(url, board):
    task = board.post("job")
    with Child(blocked_worker, url) as child:
        child.receive()
        child.signal(signal.SIGTERM)
        assert child.result() == {"released": 1}
    assert state(board, task) == ("PENDING", 0)
