"""Keeps a number of worker processes running. It runs none of the program's code itself."""

import logging
import multiprocessing
import signal
import time
from multiprocessing.connection import wait

from swarmboard.model.checks import Duration, check_integer, check_name, check_optional_seconds
from swarmboard.model.errors import Invalid
from swarmboard.store.urls import resolve_url
from swarmboard.swarm.worker import EXIT_SECONDS, Orders, Ready, work

_MOST_PROCESSES = 1024
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30.0
# A worker that lasts this long was not in a crash loop.
_HEALTHY_SECONDS = 30.0
_LOOK_SECONDS = 0.2

logger = logging.getLogger("swarmboard.supervisor")


class StartFailed(Exception):
    """The swarm could not be loaded, or its board not opened."""


def supervise(
    target: str,
    *,
    processes: int = 1,
    url: str | None = None,
    board: str = "default",
    grace: Duration | None = None,
) -> None:
    """Run the swarm at `target`, such as `app:swarm`, until SIGTERM or Ctrl-C."""
    count = check_integer(processes, "number of processes", 1, _MOST_PROCESSES)
    seconds = check_optional_seconds(grace, "grace")
    orders = Orders(target, resolve_url(url, create=True), check_name(board, "board name"), seconds)
    if orders.url.endswith(":memory:"):
        raise Invalid("Other processes cannot reach a board in memory. Use a file or a server.")
    Supervisor(orders, count).run()


class WorkerProcess:
    def __init__(self, orders: Orders, pause: float = 0) -> None:
        """`pause` is how long its start was put off."""
        spawn = multiprocessing.get_context("spawn")
        # The orders travel by a pipe, so a password in the URL shows in no process list.
        self.pipe, far_end = spawn.Pipe()
        self.process = spawn.Process(target=work, args=(orders, far_end), name="swarmboard-worker")
        self.process.start()
        far_end.close()
        self.started, self.pause = time.monotonic(), pause
        self.has_reported = False

    def report(self) -> Ready | str | None:
        """The one message that it sends, when that has come."""
        if self.has_reported or not self.pipe.poll():
            return None
        self.has_reported = True
        try:
            return self.pipe.recv()  # type: ignore[no-any-return]
        except (EOFError, OSError):
            return None

    def stop(self, grace: float) -> None:
        try:
            self.pipe.send(grace)
        except OSError:
            return  # it has ended already

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.pipe.close()

    @property
    def fate(self) -> str:
        code = self.process.exitcode or 0
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"Worker {self.process.pid} {how}"


class Supervisor:
    def __init__(self, orders: Orders, count: int) -> None:
        self._orders, self._count = orders, count
        self._workers: list[WorkerProcess] = []
        #: When to replace each dead worker, and the pause that this is after.
        self._restarts: list[tuple[float, float]] = []
        self._ready: Ready | None = None
        self._signals = 0

    def run(self) -> None:
        replaced = {
            number: signal.signal(number, self._on_signal)
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            while len(self._workers) < self._count and not self._signals:
                self._workers.append(WorkerProcess(self._orders))
            while not self._signals:
                self._tend()
                self._wait()
        finally:
            self._shut_down()
            for number, handler in replaced.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1

    def _wait(self) -> None:
        silent = [worker.pipe for worker in self._workers if not worker.has_reported]
        wait([*silent, *(worker.process.sentinel for worker in self._workers)], _LOOK_SECONDS)

    def _tend(self) -> None:
        for worker in list(self._workers):
            has_ended = worker.process.exitcode is not None
            self._hear(worker.report())
            if has_ended and not self._signals:
                self._replace(worker)
        for restart in [each for each in self._restarts if each[0] <= time.monotonic()]:
            self._restarts.remove(restart)
            self._workers.append(WorkerProcess(self._orders, pause=restart[1]))

    def _hear(self, report: Ready | str | None) -> None:
        if isinstance(report, Ready):
            if self._ready is None:
                kinds, plural = ", ".join(report.kinds), "es" * (self._count > 1)
                logger.info("Serving %s in %d process%s.", kinds, self._count, plural)
            self._ready = report
        elif report is not None:
            if self._ready is None:
                raise StartFailed(report)
            logger.error("%s", report)

    def _replace(self, worker: WorkerProcess) -> None:
        if self._ready is None:
            raise StartFailed(f"{worker.fate} while it loaded {self._orders.target}.")
        now = time.monotonic()
        earlier = 0 if now - worker.started > _HEALTHY_SECONDS else worker.pause
        pause = min(max(2 * earlier, _FIRST_PAUSE), _LONGEST_PAUSE)
        logger.warning("%s. Another starts in %g s.", worker.fate, pause)
        self._restarts.append((now + pause, pause))
        self._workers.remove(worker)
        worker.close()

    def _shut_down(self) -> None:
        """The first signal starts the grace period, and the next ends it."""
        grace = self._ready.grace if self._ready and self._signals else 0.0
        if grace:
            logger.info("Stopping. Running steps have %g s; signal again to free them now.", grace)
        deadline = self._order_stop(grace)
        while self._workers and time.monotonic() < deadline:
            if grace and self._signals > 1:
                grace = 0
                deadline = min(deadline, self._order_stop(grace))
            for worker in [each for each in self._workers if each.process.exitcode is not None]:
                self._workers.remove(worker)
                worker.close()
            if self._workers:
                wait([worker.process.sentinel for worker in self._workers], _LOOK_SECONDS)
        for worker in self._workers:
            logger.warning("Worker %d did not stop, and is killed.", worker.process.pid)
            worker.close()

    def _order_stop(self, grace: float) -> float:
        """Returns when to kill those that are left."""
        for worker in self._workers:
            worker.stop(grace)
        return time.monotonic() + grace + EXIT_SECONDS + 0.5
