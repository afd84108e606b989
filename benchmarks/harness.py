"""Find the rows and measure them: each run in a fresh process, on a fresh database."""

import asyncio
import faulthandler
import importlib
import inspect
import multiprocessing
import pkgutil
import shutil
import signal
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
import uvloop

from benchmarks import rows
from benchmarks.model import Row, Run, Side, Verdict
from devtools.postgres import Cluster, temporary_database

_COMMON_IMPORTS = [
    __name__,
    "swarmboard.api",
    "swarmboard.store.postgres.store",
    "swarmboard.store.sqlite.store",
]


def all_rows() -> list[Row]:
    """The rows of every module in `benchmarks.rows`, grouped by database."""
    modules = pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")
    found = [row for module in modules for row in importlib.import_module(module.name).ROWS]
    return sorted(found, key=lambda row: row.database)


@dataclass
class Result:
    row: Row
    runs: dict[Side, list[float]] = field(default_factory=dict)
    errors: dict[Side, Exception] = field(default_factory=dict)

    def median(self, side: Side) -> float | None:
        if side in self.errors or side not in self.runs:
            return None
        return statistics.median(self.runs[side])

    @property
    def verdict(self) -> Verdict | None:
        """None unless every side was measured."""
        medians = [self.median(side) for side in self.row.sides]
        return None if None in medians else self.row.judge(*medians)


class Harness(ExitStack):
    """Owns the servers and prepared databases that rows share, until it is closed."""

    def __init__(self, *, scale: float, repeats: int, in_process: bool = False) -> None:
        super().__init__()
        self._scale = scale
        self._repeats = repeats
        self._in_process = in_process
        self._forked: set[Side] = set()
        self._servers: dict[frozenset, str] = {}
        self._prepared: dict[tuple, Run] = {}

    def import_once(self, sides: Iterable[Side]) -> None:
        """Fork these sides' runs from one process that has all their imports.

        That saves seconds a run, but a larger heap distorts the figure of a busy side.
        """
        self._forked = set(sides)
        modules = sorted({_module_of(side) for side in self._forked})
        multiprocessing.set_forkserver_preload([*_COMMON_IMPORTS, *modules])

    def measure(self, row: Row, sides: list[Side]) -> Result:
        """Let the sides take turns, so that a busy spell on the machine falls on all of them."""
        result = Result(row)
        for side in sides * self._repeats:
            if side in result.errors:
                continue
            try:
                prepared = self._prepare(row, side)
                with self._fresh_run(row, prepared) if side.copy else nullcontext(prepared) as run:
                    result.runs.setdefault(side, []).append(self._call(row, side, run))
            except Exception as error:
                result.errors[side] = error
        return result

    def _prepare(self, row: Row, side: Side) -> Run | None:
        if side.prepare is None:
            return None
        key = (side.prepare, row.database, frozenset(row.settings.items()))
        if key not in self._prepared:
            if row.database == "postgres":
                self._server(row)  # started first, so that it is closed last
            run = self.enter_context(self._fresh_run(row, copy_of=None))
            self._in_fresh_process(
                Side("prepare", side.prepare), run, row.timeout, side in self._forked
            )
            self._prepared[key] = run
        return self._prepared[key]

    @contextmanager
    def _fresh_run(self, row: Row, copy_of: Run | None) -> Iterator[Run]:
        with tempfile.TemporaryDirectory(prefix="swarmboard-bench-") as scratch:
            folder = Path(scratch)
            if copy_of:
                shutil.copytree(copy_of.folder, folder, dirs_exist_ok=True)
            if row.database == "sqlite":
                yield Run(str(folder / "bench.db"), folder, self._scale)
                return
            with temporary_database(self._server(row), copy_of=copy_of and copy_of.url) as url:
                with psycopg.connect(url, autocommit=True) as connection:
                    connection.execute("CHECKPOINT")  # no run pays for the writes of another
                yield Run(url, folder, self._scale)

    def _server(self, row: Row) -> str:
        key = frozenset(row.settings.items())
        if key not in self._servers:
            self._servers[key] = self.enter_context(Cluster(row.settings)).url
        return self._servers[key]

    def _call(self, row: Row, side: Side, run: Run) -> float:
        if self._in_process:
            return _perform(side, run)
        return self._in_fresh_process(side, run, row.timeout, side in self._forked)

    def _in_fresh_process(self, side: Side, run: Run, timeout: int, fork: bool) -> float:
        context = multiprocessing.get_context("forkserver" if fork else "spawn")
        with ProcessPoolExecutor(1, context, _die_after, (timeout,)) as process:
            return process.submit(_perform, side, run).result()


def _module_of(side: Side) -> str:
    function = side.slow_import or side.function
    return function.partition(":")[0] if isinstance(function, str) else function.__module__


def _die_after(seconds: int) -> None:
    """A side that hangs prints where, and ends."""
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(seconds)


def _perform(side: Side, run: Run) -> float:
    # A policy, so that loops which a library makes for itself are the same kind too.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    function = side.function
    if isinstance(function, str):
        function = pkgutil.resolve_name(function)
    figure = function(run, **side.options)
    return asyncio.run(figure) if inspect.iscoroutine(figure) else figure
