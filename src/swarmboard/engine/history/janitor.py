"""Keeps a board within its retention, from the processes that write to it."""

import logging
import math
import threading
import time
from bisect import bisect_left

import msgspec

from swarmboard.engine.history.compactor import PROGRESS, Compactor
from swarmboard.engine.reader import Reader
from swarmboard.model.batch import Head
from swarmboard.model.errors import Error, Unavailable
from swarmboard.model.history import Retention
from swarmboard.model.rows import Record, Space
from swarmboard.rules.retention import RETENTION, SLACK, floor_by_count
from swarmboard.store.base import Store
from swarmboard.store.tables import UNDER_WAY

_SECOND = 1_000_000
# How soon a change of the setting by another process is noticed.
_LOOK_EVERY = 30 * _SECOND
# A compaction that has made no progress for this long has lost its process.
_ABANDONED_AFTER = 10 * _SECOND
_REST_SECONDS = 1
# A process that closes the board works on for this long, so that short-lived ones get somewhere.
_CLOSING_SECONDS = 1
_TIME_OF = "SELECT time FROM swarmboard.log WHERE board = $1 AND revision = $2 AND seq = 0"
_CLAIMS = f"""
SELECT claim FROM swarmboard.task_rows
WHERE board = $1 AND {UNDER_WAY} = 1 AND expires IS NOT NULL AND status || '' = 'RUNNING'
ORDER BY expires
"""

logger = logging.getLogger("swarmboard")


def retention_in(settings: list[Record]) -> Retention | None:
    values = [record.value for record in settings if record.key == RETENTION and record.value]
    return msgspec.json.decode(values[0], type=Retention) if values else None


class Janitor:
    def __init__(self, store: Store, board: int) -> None:
        self._store, self._board = store, board
        self._retention: Retention | None = None
        self._next_look = 0
        self._stop_at = math.inf
        self.after_fork_in_child()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_wanted = False

    def load(self) -> None:
        """Learn the setting, so that a board without one starts no thread for a while."""
        reader = Reader(self._store, self._board)
        self._retention = retention_in(reader.records(Space.SETTING, [RETENTION]))
        self._next_look = 0 if self._retention else reader.head.now + _LOOK_EVERY

    def notice(self, head: Head) -> None:
        """Called after every batch of commits."""
        retention = self._retention
        if head.now >= self._next_look or (
            retention and floor_by_count(retention, head.revision, head.floor) > head.floor
        ):
            self._plan_next_look(head)
            self.wake()

    def wake(self) -> None:
        with self._lock:
            self._is_wanted = True
            if self._thread is None and not self._closing.is_set():
                thread = threading.Thread(target=self._run, name="swarmboard-janitor", daemon=True)
                try:
                    thread.start()
                except RuntimeError:  # the interpreter is exiting, and the commit must not fail
                    return
                self._thread = thread

    def close(self) -> None:
        self._stop_at = time.monotonic() + _CLOSING_SECONDS
        with self._lock:
            self._closing.set()
            thread = self._thread
        if thread is not None:
            thread.join(2 * _CLOSING_SECONDS)

    def _plan_next_look(self, head: Head) -> None:
        age = self._retention.age if self._retention else None
        pause = _LOOK_EVERY if age is None else round(age * (SLACK - 1) * _SECOND)
        self._next_look = head.now + min(pause, _LOOK_EVERY)

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._is_wanted or time.monotonic() > self._stop_at:
                    self._thread = None
                    return
                self._is_wanted = False
            try:
                self._tidy()
            except Error as error:
                level = logging.WARNING if isinstance(error, Unavailable) else logging.DEBUG
                logger.log(level, "Old history could not be compacted: %s", error)
            if self._retention:
                self._closing.wait(_REST_SECONDS)

    def _tidy(self) -> None:
        reader = Reader(self._store, self._board)
        settings = reader.records(Space.SETTING, [RETENTION, PROGRESS])
        head = reader.head
        self._retention = retention = retention_in(settings)
        self._plan_next_look(head)
        if retention is None:
            return
        floor = _due_floor(reader, retention, head)
        unfinished = [r for r in settings if r.key == PROGRESS and r.data[0] < head.floor]
        if unfinished and head.now - unfinished[0].time < _ABANDONED_AFTER and floor == head.floor:
            return
        if unfinished or floor > head.floor:
            for _ in Compactor(self._store, self._board).steps(floor):
                if time.monotonic() > self._stop_at:
                    return


def _due_floor(reader: Reader, retention: Retention, head: Head) -> int:
    floor = floor_by_count(retention, head.revision, head.floor)
    if retention.age is not None:
        age = retention.age * _SECOND
        if _time_of(reader, max(head.floor, 1)) < head.now - age * SLACK:
            floor = max(floor, _first_since(reader, head, head.now - age))
    if floor > head.floor:
        # A step reads as of its claim. Claims that come after this read are above the floor.
        claims = [claim for (claim,) in reader.rows(_CLAIMS)]
        # Counted from the same snapshot, as a step may have ended since the head was read.
        floor = max(floor, floor_by_count(retention, reader.head.revision, head.floor))
        floor = min([floor, *claims])
    return max(floor, head.floor)


def _time_of(reader: Reader, revision: int) -> int:
    """0 for one that is gone."""
    return sum(moment for (moment,) in reader.rows(_TIME_OF, revision))


def _first_since(reader: Reader, head: Head, moment: float) -> int:
    """The first revision from that time on, or else the newest. A board's time never goes back."""
    revisions = range(head.floor, head.revision)
    return head.floor + bisect_left(revisions, moment, key=lambda each: _time_of(reader, each))
