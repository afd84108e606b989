"""One round: clients work on a new board while faults strike, and then the history is checked."""

import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import swarmboard
from faults import client
from faults.checker import Ending, Violation, check
from faults.client import LAST_KEY, Brief, Role
from faults.history import Intent, Journal, Outcome, count_operations, is_read, read_journal
from faults.model import INBOX, ON_CHANGE
from faults.targets import Fault, Target
from faults.workload import BY_HAND, LEASE

ROLES = (
    Role("threads", is_proxied=True),
    Role("threads", watches="k/0"),
    Role("asyncio", is_proxied=True),
    Role("asyncio"),
    Role("swarm", watches="", is_proxied=True),
)

# How long a client's calls keep trying. With the short one, an outage ends in errors.
_TIMEOUTS = (0.4, 3)
# Seconds after which something that must happen counts as never.
_PATIENCE = 60
_STRESS = 3
_INTERRUPTS = 30
_CANCELLATIONS = 50
# So many revisions are left by a compaction, which some readers then need.
_KEPT_REVISIONS = 100

_processes = multiprocessing.get_context("forkserver")


@dataclass
class Report:
    operations: int
    #: How many commits landed, were refused, or were left unknown.
    verdicts: Counter[str]
    faults: Counter[str]
    violations: list[Violation]
    #: Where the journals and the clients' output are kept, if there are violations.
    folder: Path


class Stuck(Exception):
    pass


class Member:
    """A client process, seen from outside."""

    def __init__(self, brief: Brief) -> None:
        self.name, self.role = brief.name, brief.role
        self._pipe, far_end = _processes.Pipe()
        self.process = _processes.Process(target=client.main, args=(brief, far_end))
        self.process.start()
        far_end.close()
        self._said: list[str] = []

    def order(self, *order: Any) -> None:
        with suppress(ConnectionError):
            self._pipe.send(order)

    def has_said(self, word: str) -> bool:
        try:
            while word not in self._said and self._pipe.poll():
                self._said.append(self._pipe.recv())
        except (EOFError, ConnectionError):
            raise Stuck(f"the client {self.name} ended by itself") from None
        return word in self._said

    def signal(self, number: int) -> None:
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def kill(self) -> None:
        """Kill it, and its forked child with it."""
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        self.process.join()
        self._pipe.close()


class Round:
    """The seed fixes the calls and the faults. How they interleave is up to the machine."""

    def __init__(
        self, target: Target, seed: object, *, prepare: Callable[[], None] | None = None
    ) -> None:
        self.random = random.Random(str(seed))
        self.faults: dict[str, Fault] = {
            "client killed": Round._kill,
            "client frozen": Round._freeze,
            "client forked": lambda round: round._pick().order("fork"),
            "calls cancelled": lambda round: round._pick("asyncio").order("cancel", _CANCELLATIONS),
            "calls interrupted": Round._interrupt,
            "clock jump": lambda round: round._pick().order("jump_clock"),
            **target.faults,
        }
        self._target, self._seed, self._prepare = target, str(seed), prepare
        self._folder = Path(tempfile.mkdtemp(prefix="swarmboard-round-"))
        self._numbers = itertools.count()
        self._members: list[Member] = []
        self._timers: list[tuple[threading.Timer, Callable[[], None]]] = []
        self._log: list[swarmboard.Event] = []

    def every_fault(self) -> list[str]:
        return self.random.sample(sorted(self.faults), len(self.faults))

    def many_faults(self, count: int) -> list[str]:
        """Every kind in turn, in a seeded order."""
        kinds = [*sorted(self.faults), *self._target.stressed * _STRESS]
        self.random.shuffle(kinds)
        return list(itertools.islice(itertools.cycle(kinds), count))

    def run(self, faults: Sequence[str], *, gap: int, drains: bool = True) -> Report:
        """Inject these faults, with `gap` operations before, between and after them.

        With `drains`, all tasks must then finish, and all watches reach the end.
        """
        struck: Counter[str] = Counter()
        violations = []
        with self._connect() as self._board:
            try:
                self._board.subscribe(INBOX, ON_CHANGE)
                self._members += map(self._start, ROLES)
                self._wait_for_all("ready", self._members)
                for number, fault in enumerate(faults):
                    self._let_work(gap)
                    if number % 3 == 1:
                        self._compact()
                    self.faults[fault](self)
                    struck[fault] += 1
                self._let_work(gap)
                if drains:
                    self._wind_down()
            except (Stuck, swarmboard.Error) as error:
                violations.append(Violation("progress", f"The round could not go on: {error}."))
                self._dump_stacks()
            finally:
                self._heal()
                for member in self._members:
                    member.kill()
        return self._report(struck, violations)

    # For faults.

    def wait_until(self, condition: Callable[[], object], otherwise: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise Stuck(otherwise)
            time.sleep(0.02)

    def later(self, seconds: float, undo: Callable[[], None]) -> None:
        """End a fault after a while, or with the round. Other faults strike meanwhile."""
        timer = threading.Timer(seconds, undo)
        self._timers.append((timer, undo))
        timer.start()

    def fail_writes(self) -> None:
        """For a moment, the system refuses one client's writes to any file."""
        member = self._pick()

        def limit(size: int) -> None:
            with suppress(ProcessLookupError):
                if member.process.is_alive():
                    limits = (size, resource.RLIM_INFINITY)
                    resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE, limits)

        # A fork in that time could not make its journal.
        member.order("confirm", word := f"settled {next(self._numbers)}")
        self._wait_for_all(word, [member])
        limit(self.random.randrange(2**20))
        time.sleep(0.1)
        limit(resource.RLIM_INFINITY)

    def _pick(self, style: str | None = None) -> Member:
        member = self.random.choice([m for m in self._members if style in (None, m.role.style)])
        self._wait_for_all("ready", [member])
        return member

    def _kill(self) -> None:
        member = self._pick()
        member.kill()
        self._members[self._members.index(member)] = self._start(member.role)

    def _freeze(self) -> None:
        member = self._pick()
        member.signal(signal.SIGSTOP)
        self.later(1.5 * LEASE, lambda: member.signal(signal.SIGCONT))

    def _interrupt(self) -> None:
        member = self._pick("threads")
        for _ in range(_INTERRUPTS):
            member.signal(signal.SIGINT)
            time.sleep(self.random.uniform(0, 0.005))

    # The course of a round.

    def _connect(self) -> swarmboard.Board:
        return swarmboard.connect(self._target.url, board=self._folder.name, timeout=_PATIENCE)

    def _start(self, role: Role) -> Member:
        brief = Brief(
            name=f"{role.style}{next(self._numbers)}",
            role=role,
            url=self._target.proxied_url if role.is_proxied else self._target.url,
            board=self._folder.name,
            seed=self._seed,
            folder=self._folder,
            timeout=self.random.choice(_TIMEOUTS),
            watch_after=self._log[-1].revision if self._log else 0,
            prepare=self._prepare,
        )
        return Member(brief)

    def _wait_for_all(self, word: str, members: Iterable[Member]) -> None:
        for member in members:
            self.wait_until(lambda m=member: m.has_said(word), f"{member.name} is not {word}")

    def _let_work(self, operations: int) -> None:
        def count() -> int:
            return sum(map(count_operations, self._folder.glob("*.journal")))

        goal = count() + operations
        self.wait_until(lambda: count() >= goal, "the clients make no progress")

    def _copy_log(self, board: swarmboard.Board) -> None:
        self._log += board.log(after=self._log[-1].cursor if self._log else 0)

    def _compact(self) -> None:
        """The checker needs the whole log, so only what has been copied may go."""
        self._copy_log(self._board)
        self._pick().order("compact", max(1, self._log[-1].revision - _KEPT_REVISIONS))

    def _heal(self) -> None:
        while self._timers:
            timer, undo = self._timers.pop()
            timer.cancel()
            undo()

    def _wind_down(self) -> None:
        """The workers and watchers that lived through the faults must catch up by themselves."""
        self._heal()
        for member in self._members:
            member.order("rest")
            member.order("confirm", "idle")
        self._wait_for_all("idle", self._members)
        self._wait_for_all("rested", [m for m in self._members if m.role.style != "swarm"])
        self.wait_until(self._is_drained, "tasks are left that the swarm does not finish")
        last = Intent(LAST_KEY, time.monotonic(), [("put", LAST_KEY, 0)])
        Journal(self._folder / "harness.journal").add(last)
        self._board.put(LAST_KEY, 0, version=0, reason=LAST_KEY)
        for member in self._members:
            member.order("finish")
        for member in self._members:
            self.wait_until(lambda m=member: not m.process.is_alive(), f"{member.name} hangs")

    def _is_drained(self) -> bool:
        for status in ("PENDING", "RUNNING"):
            for task in self._board.tasks(status=status, kind=BY_HAND):
                self._board.cancel(task.id)
        finished = all(count.status.finished for count in self._board.task_counts())
        return finished and not self._board.locks()

    def _dump_stacks(self) -> None:
        for member in self._members:
            member.signal(signal.SIGUSR1)
        time.sleep(0.2)

    def _read_ending(self, board: swarmboard.Board) -> Ending:
        while True:
            self._copy_log(board)
            ending = Ending(
                self._log,
                {entry.key: (entry.version, entry.value) for entry in board.scan()},
                {s.name: [item.value for item in board.read(s.name)] for s in board.streams()},
                {task.id: task.status for task in board.tasks()},
            )
            # Otherwise something has expired meanwhile.
            if not board.log(after=self._log[-1].cursor, limit=1):
                return ending

    def _report(self, struck: Counter[str], violations: list[Violation]) -> Report:
        with self._connect() as board:
            ending = self._read_ending(board)
        journals = [read_journal(path) for path in self._folder.glob("*.journal")]
        violations = check(journals, ending) + violations
        for output in self._folder.glob("*.log"):
            if self._target.secret and self._target.secret in output.read_text():
                violations.append(Violation("secret", f"The password is in {output.name}."))
        records = [record for journal in journals for record in journal]
        tags = {record.tag for record in records if type(record) is Intent}
        verdicts = Counter(record.verdict for record in records if type(record) is Outcome)
        reads = sum(map(is_read, records))
        if not (reads and verdicts["landed"]):
            violations.append(Violation("progress", "No read or no commit was there to check."))
        if not violations:
            shutil.rmtree(self._folder)
        return Report(len(tags) + reads, verdicts, struck, violations, self._folder)
