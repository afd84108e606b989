"""Run functions of a test module in real processes.

    def worker(parent, url):            # at module level; `parent` has send() and receive()
        parent.send("claimed")
        return 42

    with Child(worker, url) as child:   # killed on the way out
        assert child.receive() == "claimed"
        assert child.result() == 42     # or raises what the function raised

Children fork from a clean server process that has only imported the libraries. They start in
milliseconds and inherit nothing from the test: no connection, no thread, no patched environment.
"""

import fcntl
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path

from swarmboard.store.urls import scheme_of
from tests.support.waiting import PATIENCE, wait_until

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "psycopg",
        "pytest",
        "swarmboard.api",
        "swarmboard.store.postgres.store",
        "swarmboard.store.sqlite.store",
        "tests.support.processes",
    ]
)


class Parent:
    """A child's line to the test."""

    def __init__(self, pipe):
        self._pipe = pipe

    def send(self, message=None):
        self._pipe.send(("message", message))

    def receive(self):
        return self._pipe.recv()

    def freeze(self):
        """Stop every thread of this process, here, until the test calls `thaw`."""
        os.kill(os.getpid(), signal.SIGSTOP)


class Child:
    """`function(parent, *args, **kwargs)` in a process of its own, started at once."""

    def __init__(self, function, *args, **kwargs):
        self._pipe, far_end = _context.Pipe()
        self._process = _context.Process(target=_main, args=(far_end, function, args, kwargs))
        self._process.start()
        far_end.close()
        self.pid = self._process.pid

    def send(self, message=None):
        self._pipe.send(message)

    def receive(self):
        """The next message that the child sent."""
        return self._next("message")

    def result(self):
        """What the function returned."""
        return self._next("result")

    def exit_code(self):
        """Wait for the process to end."""
        self._process.join(PATIENCE)
        assert self._process.exitcode is not None, "The child did not exit"
        return self._process.exitcode

    def signal(self, number):
        os.kill(self.pid, number)

    def freeze(self, url):
        """Stop the child, and return once it has stopped. `url` is the database that it uses.

        On SQLite that is between its commits, as inside one it would stop every other writer.
        """
        with _no_sqlite_writer(url):
            self.signal(signal.SIGSTOP)
            wait_until(lambda: _has_stopped(self.pid))

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        if self._process.is_alive():
            self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._pipe.close()

    def _next(self, expected):
        assert self._pipe.poll(PATIENCE), f"The child sent no {expected}"
        kind, value = self._pipe.recv()
        if kind == "error":
            raise value
        assert kind == expected, f"Expected a {expected} from the child, got the {kind} {value!r}"
        return value


def race_processes(count, function, *args):
    """Run `function(index, start, *args)` in `count` processes, and return the results.

    `start()` returns in all of them at the same instant, so each can get ready before the race.
    """
    with ExitStack() as stack:
        barrier = _context.Barrier(count)
        children = [
            stack.enter_context(Child(_race, function, index, barrier, args))
            for index in range(count)
        ]
        return [child.result() for child in children]


def shell_environment(**variables):
    """The environment of a user who has activated this installation."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **variables}


def run_program(*command, cwd=None, **variables):
    """Run a command as a user would, check that it succeeds, and return what it printed."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=shell_environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, f"Exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@contextmanager
def _no_sqlite_writer(url):
    """Hold both files of the writers' queue, as even a place in it holds up those behind."""
    with ExitStack() as files:
        for suffix in () if scheme_of(url) else ("gate", "lock"):
            file = files.enter_context(Path(f"{url}-{suffix}").open())
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _has_stopped(pid):
    try:
        threads = [stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat")]
    except (FileNotFoundError, ProcessLookupError):  # a thread ended meanwhile
        return False
    return all(stat.rpartition(") ")[2].startswith("T") for stat in threads)


def _race(parent, function, index, barrier, args):
    return function(index, lambda: barrier.wait(PATIENCE), *args)


def _main(pipe, function, args, kwargs):
    gc.freeze()  # a collection would copy every page that is shared with the server process
    try:
        pipe.send(("result", function(Parent(pipe), *args, **kwargs)))
    except Exception as error:
        error.add_note(f"In the child:\n{traceback.format_exc()}")
        pipe.send(("error", error))
