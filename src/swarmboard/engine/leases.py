"""Renews leases in the background, for as long as their holders are alive."""

import logging
import math
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from swarmboard.engine.bell import Bell
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_name, check_optional_seconds
from swarmboard.model.errors import Error, Invalid, OutcomeUnknown, will_pass
from swarmboard.model.rows import NEXT, after
from swarmboard.rules.command import Operation, split_step_token
from swarmboard.store.base import NOW
from swarmboard.store.forks import ForkAware

Kind = Literal["step", "lock", "ticket", "worker"]

# Between renewals, holders learn this often of a cancelled task or a broken lock.
_CHECK_SECONDS = 0.5
_IDLE_ROUNDS = 10
# PostgreSQL holds the board's lock until it has sent a renewal's answer. That must fit in the
# socket's buffer, or a client that is frozen would hold everyone up.
_ANSWER_BYTES = 2**16
_ROW_BYTES = 11

logger = logging.getLogger("swarmboard")


class Renew(Query[list[str]]):
    """Extend leases to `lease` seconds from now, or without that only check them.

    Gives the names of those that are lost. Steps and locks are named by their tokens.
    """

    kind: Kind
    names: list[str]
    lease: float | None = None

    def __post_init__(self) -> None:
        self.lease = check_optional_seconds(self.lease, "lease", positive=True)

    def run(self, reader: Reader) -> list[str]:
        longest = max((len(name.encode(errors="replace")) for name in self.names), default=0)
        most = max(1, _ANSWER_BYTES // (longest + _ROW_BYTES) if self.lease else len(self.names))
        parts = (self.names[first : first + most] for first in range(0, len(self.names), most))
        return [name for part in parts for name in self._lost_of(part, reader)]

    def _lost_of(self, names: list[str], reader: Reader) -> list[str]:
        if self.kind == "step":
            table, name = "task_rows", "claim || ':' || id"
            where = f"id = ANY($3) AND status = 'RUNNING' AND ({name}) = ANY($2)"
            params: list[Any] = [names, [split_step_token(token)[0] for token in names]]
        else:
            table, name = "records", "version || ''" if self.kind == "lock" else "key"
            where = f"space = $3 AND ({name}) = ANY($2)"
            params = [[check_name(each, "token") for each in names], self.kind]
        if self.lease is None:
            columns = f"{name}, expires"
            if self.kind == "step":
                rows = reader.each(
                    params[1], columns, table, "id = given_key AND status = 'RUNNING'"
                )
            else:
                sql = f"SELECT {columns} FROM swarmboard.{table} WHERE board = $1 AND {where}"
                rows = reader.rows(sql, *params)
            held = {found for found, expires in rows if (expires or NEXT) > reader.head.now}
        else:
            sql = f"""
                UPDATE swarmboard.{table} SET expires = greatest(expires, {NOW} + $4)
                WHERE board = $1 AND {where} AND expires + 0 > {NOW} RETURNING {name}
            """
            (rows,) = reader.store.run(reader.board, [(sql, [*params, after(self.lease) - NEXT])])
            held = {found for (found,) in rows}
        return [each for each in names if each not in held]


class Lease:
    """Renewed until it is ended or its holder drops it."""

    __slots__ = ("__weakref__", "ended", "kind", "lost", "name", "on_lost", "renewed", "seconds")

    def __init__(self, kind: Kind, name: str, seconds: float) -> None:
        self.kind, self.name, self.seconds = kind, name, seconds
        self.renewed = time.monotonic()
        self.ended = self.lost = False
        #: Called on the keeper's thread.
        self.on_lost: Callable[[], None] | None = None


class Keeper(ForkAware):
    """A thread, so that it works while user code blocks, on an event loop too."""

    def __init__(self, call: Callable[[Operation[Any]], Any]) -> None:
        super().__init__()
        self._call, self._closed = call, False
        self.after_fork_in_child()

    def after_fork_in_child(self) -> None:
        """The parent's leases stay the parent's."""
        self._leases: dict[int, weakref.ref[Lease]] = {}
        self._lock = threading.RLock()  # a signal's handler may take a lease too
        self._nudge = Bell()
        self._wakes_at = math.inf
        self._thread: threading.Thread | None = None

    def keep(self, kind: Kind, name: str, seconds: float) -> Lease:
        lease = Lease(kind, name, seconds)
        self._leases[id(lease)] = weakref.ref(lease)
        if lease.renewed + seconds / 3 < self._wakes_at:
            with self._lock:
                self._nudge.ring()
                if self._thread is None or not self._thread.is_alive():
                    self._thread = threading.Thread(
                        target=self._run, name="swarmboard-leases", daemon=True
                    )
                    self._thread.start()
        return lease

    def end(self, lease: Lease) -> None:
        lease.ended = True
        self._leases.pop(id(lease), None)

    def close(self) -> None:
        self._closed = True
        self._leases.clear()
        self._nudge.ring()

    def renew_all(self, extra: float = 0) -> None:
        """Renew every lease now, for `extra` seconds more than usual."""
        for lease in self._alive():
            self._send(lease.kind, lease.seconds + extra, [lease])

    def _alive(self) -> list[Lease]:
        alive = []
        for key, reference in self._leases.copy().items():
            if (lease := reference()) is not None:
                alive.append(lease)
            elif self._leases.get(key) is reference:
                self._leases.pop(key, None)
        return alive

    def _run(self) -> None:
        idle = 0
        while True:
            # Until the next time is known, every new lease nudges.
            self._wakes_at = math.inf
            with self._lock:
                idle = 0 if self._leases else idle + 1
                if idle > _IDLE_ROUNDS or self._closed:
                    self._thread = None
                    return
            pause = self._tend()
            self._wakes_at = time.monotonic() + pause
            self._nudge.wait(pause)

    def _tend(self) -> float:
        """Renew what is due and check the rest. Returns how long to sleep."""
        now = time.monotonic()
        alive = self._alive()
        groups: defaultdict[tuple[Kind, float | None], list[Lease]] = defaultdict(list)
        for lease in alive:
            age = now - lease.renewed
            # Those that are nearly due go along, so that renewals stay few.
            if age >= lease.seconds / 4:
                groups[lease.kind, lease.seconds].append(lease)
            elif age >= _CHECK_SECONDS / 2 and lease.kind in ("step", "lock"):
                groups[lease.kind, None].append(lease)
        for (kind, seconds), leases in groups.items():
            self._send(kind, seconds, leases)
        due = min((lease.renewed + lease.seconds / 3 for lease in alive), default=math.inf)
        return max(0.01, min(_CHECK_SECONDS, due - time.monotonic()))

    def _send(self, kind: Kind, seconds: float | None, leases: list[Lease]) -> None:
        started = time.monotonic()
        names = [lease.name for lease in leases]
        try:
            lost = set(self._call(Renew(kind, names, seconds)))
        except Error as error:
            if isinstance(error, OutcomeUnknown) or will_pass(error):
                logger.warning("Leases could not be renewed: %s", error)
                time.sleep(0.1)
                return
            lost = set(names)
            logger.log(logging.DEBUG if isinstance(error, Invalid) else logging.ERROR, "%s", error)
        for lease in leases:
            if lease.name not in lost:
                lease.renewed = lease.renewed if seconds is None else started
            elif self._leases.pop(id(lease), None) is not None:
                lease.lost = True
                if (on_lost := lease.on_lost) is not None:
                    on_lost()
