"""One client process. It works until it is told to finish, and does to itself what it is told."""

import asyncio
import faulthandler
import itertools
import logging
import multiprocessing
import os
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import swarmboard
from faults.history import Journal, Surprise, Watched, Watching, fingerprint
from faults.model import ON_CHANGE
from faults.workload import BY_SWARM, LEASE, Actor, Alarm, run_now
from swarmboard.engine import overlap

#: A round's last commit writes this key, under every path that is watched.
LAST_KEY = "k/0/last"

_COROUTINES = 6
_CALLS_IN_A_FORK = 100
_YEAR = 365 * 86_400
_AWAY = (swarmboard.Unavailable, swarmboard.OutcomeUnknown)


@dataclass(frozen=True)
class Role:
    style: Literal["threads", "asyncio", "swarm"]
    #: The path that it watches.
    watches: str | None = None
    #: It takes the target's route on which connections fail.
    is_proxied: bool = False


@dataclass(frozen=True)
class Brief:
    name: str
    role: Role
    url: str
    board: str
    seed: str
    folder: Path
    timeout: float
    watch_after: int
    #: Called first, to switch a deliberate bug in.
    prepare: Callable[[], None] | None


def main(brief: Brief, orders: Connection) -> None:
    os.setsid()
    client = _Client(brief, orders)
    signal.signal(signal.SIGINT, client.on_ctrl_c)
    with (brief.folder / f"{brief.name}.log").open("w") as log:
        os.dup2(log.fileno(), 2)
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(level=logging.WARNING)
    overlap.CROWD = 2  # so that a few coroutines have two batches under way, if commits are quick
    threading.excepthook = lambda hook: client.report(hook.exc_value)
    try:
        if brief.prepare is not None:
            brief.prepare()
        client.run()
    except BaseException as error:
        client.report(error)


class _Client:
    def __init__(self, brief: Brief, orders: Connection) -> None:
        self._brief, self._orders = brief, orders
        self._journal = Journal(brief.folder / f"{brief.name}.journal")
        self._random = random.Random(f"{brief.seed} {brief.name}")
        self._swarm = swarmboard.Swarm(lease=LEASE)
        self._is_working = True
        self._is_interruptible = False
        self._interruptions = itertools.cycle((KeyboardInterrupt, Alarm))
        self._cancellations = 0
        self._forks = 0

    def report(self, error: BaseException) -> None:
        self._journal.add(Surprise("".join(traceback.format_exception(error))))

    def on_ctrl_c(self, number: int, frame: object) -> None:
        if self._is_interruptible:
            self._is_interruptible = False
            raise next(self._interruptions)

    def run(self) -> None:
        role = self._brief.role
        self._board = self._connect()
        obeying = _spawn(self._obey)
        watching = None if role.watches is None else _spawn(self._watch, role.watches)
        self._confirm("ready")
        if role.style == "threads":
            other = _spawn(self._work, self._actor("b"))
            self._work_interruptibly(self._actor("a"))
            other.join()
        elif role.style == "asyncio":
            asyncio.run(self._work_together())
        else:
            self._serve()
        self._confirm("rested")
        obeying.join()
        if watching is not None:
            watching.join()
        self._board.close()

    def _connect(self) -> swarmboard.Board:
        brief = self._brief
        while True:
            with suppress(*_AWAY):
                return swarmboard.connect(brief.url, board=brief.board, timeout=brief.timeout)
            if not multiprocessing.parent_process().is_alive():
                os._exit(1)

    def _actor(self, suffix: object, board: Any = None) -> Actor:
        name = f"{self._brief.name}.{suffix}"
        return Actor(board or self._board, name, self._journal, self._brief.seed)

    # Ways of working.

    def _work(self, actor: Actor) -> None:
        while self._is_working:
            run_now(actor.act())

    def _work_interruptibly(self, actor: Actor) -> None:
        while self._is_working:
            call = actor.act()
            try:
                self._is_interruptible = True
                run_now(call)
                self._is_interruptible = False
            except (KeyboardInterrupt, Alarm):
                call.close()

    async def _work_together(self) -> None:
        actors = [self._actor(number, self._board.aio()) for number in range(_COROUTINES)]
        await asyncio.gather(*map(self._work_cancellably, actors))

    async def _work_cancellably(self, actor: Actor) -> None:
        while self._is_working:
            if self._cancellations <= 0:
                await actor.act()
                continue
            try:
                async with asyncio.timeout(self._random.expovariate(1000)):
                    await actor.act()
            except TimeoutError:
                self._cancellations -= 1

    def _serve(self) -> None:
        actor = self._actor("swarm")
        for kind in (BY_SWARM, ON_CHANGE):
            self._swarm.task(kind, concurrency=4, agent=self._brief.name)(actor.handle)
        self._swarm.run(self._board)

    def _watch(self, path: str) -> None:
        after, floor = self._brief.watch_after, None
        while True:
            self._journal.add(Watching(path, after, floor))
            try:
                for event in self._board.watch(path, after=after):
                    self._journal.add(Watched(event.revision, fingerprint(event)))
                    if event.key == LAST_KEY:
                        return
            except swarmboard.Compacted as compacted:
                after = floor = compacted.floor

    # Orders.

    def _obey(self) -> None:
        try:
            while (order := self._orders.recv()) != ("finish",):
                getattr(self, f"_{order[0]}")(*order[1:])
        except (EOFError, ConnectionError):  # the harness has died
            os.killpg(0, signal.SIGKILL)
        self._swarm.stop()

    def _confirm(self, word: str) -> None:
        self._orders.send(word)

    def _rest(self) -> None:
        self._is_working = False

    def _cancel(self, calls: int) -> None:
        self._cancellations = calls

    def _jump_clock(self) -> None:
        shift = self._random.uniform(-10 * _YEAR, 10 * _YEAR)
        time.time = lambda: time.clock_gettime(time.CLOCK_REALTIME) + shift
        time.time_ns = lambda: int(time.time() * 1e9)

    def _compact(self, before: int) -> None:
        with suppress(*_AWAY):
            self._board.compact(before)

    def _fork(self) -> None:
        """The child goes on with the same board, whatever the other threads were doing."""
        self._forks += 1
        if child := os.fork():
            if status := os.waitpid(child, 0)[1]:
                self._journal.add(Surprise(f"A forked child ended with status {status}."))
            return
        status = 1
        try:
            suffix = f"fork{self._forks}"
            self._journal = Journal(self._brief.folder / f"{self._brief.name}.{suffix}.journal")
            actor = self._actor(suffix)
            for _ in range(_CALLS_IN_A_FORK):
                run_now(actor.act())
            self._board.close()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


def _spawn(function: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread
