"""The PostgreSQL store. The usual call is one round trip, made again if the connection fails."""

import itertools
import logging
import math
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict

from swarmboard.model.batch import Applied, Batch, Head, Take
from swarmboard.model.errors import (
    Denied,
    Error,
    Invalid,
    NotFound,
    Rewound,
    Unavailable,
    in_doubt,
    will_pass,
)
from swarmboard.model.values import decode
from swarmboard.store import base
from swarmboard.store.backoff import back_off
from swarmboard.store.base import Hints, Rows, Statement, Store
from swarmboard.store.bulk import PostgresBulk
from swarmboard.store.forks import ForkAware
from swarmboard.store.polling import Poller
from swarmboard.store.pool import Pool, Slot
from swarmboard.store.postgres import calls, migrations
from swarmboard.store.postgres.bookmarks import Bookmarks
from swarmboard.store.postgres.connection import Connection, Silence
from swarmboard.store.postgres.fence import Fence
from swarmboard.store.postgres.listener import Listener
from swarmboard.store.postgres.parameters import array, parameter
from swarmboard.store.postgres.routines import BOARD_TIME, LOCK_CLASS, PLANNER
from swarmboard.store.reentry import Mark

T = TypeVar("T")

_CONNECTIONS = 6
# A mistyped address should fail soon, so the first connection gets less patience than later ones.
_FIRST_PATIENCE = 3
# An outage is logged once it has lasted this long.
_QUIET_SECONDS = _FIRST_PATIENCE
# Classes of SQLSTATE: connection, read-only (a standby), rollback, resources, lock, operator, I/O.
_PASSING = ("08", "25", "40", "53", "55", "57", "58")
# What a flush cannot meet: bad data, read-only, rollback, rights, a full table, limits, a lock.
_BEFORE_COMMIT = ("22", "23", "25", "40", "42", "53100", "54", "55P03")
_REFUSED_LOGIN = re.compile(r"authentication failed|no password supplied|role .* does not|pg_hba")
_Picked = tuple[str, str, int, int, int, int, int, str | None, int, msgspec.Raw, msgspec.Raw]
_decode_reply = msgspec.json.Decoder(tuple[Any, list[int], int, int, list[list[_Picked]]]).decode
_HEAD = f"""
SELECT concat('[', concat_ws(',', revision, floor, time, {BOARD_TIME}, alarm, changes, work,
    releases, setup, holds), ']') AS head FROM swarmboard.boards WHERE id = $1 OFFSET 0
"""
_BEGIN_UPKEEP = [
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
    *(f"SET LOCAL {name} = {value}" for name, value in PLANNER.items()),
    f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, $1), swarmboard.flush()",
    f"UPDATE swarmboard.boards SET time = {BOARD_TIME} WHERE id = $1 RETURNING id",
]
_BEGIN_SNAPSHOT = [
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    *(f"SET LOCAL {name} = {value}" for name, value in PLANNER.items()),
    "SET LOCAL statement_timeout = 0",
    "SET LOCAL idle_in_transaction_session_timeout = 0",
    "SELECT 1",  # takes the snapshot
]
_FIND_BOARD = "SELECT id FROM swarmboard.boards WHERE name = $1"
_ADD_BOARD = "INSERT INTO swarmboard.boards (name) VALUES ($1) ON CONFLICT DO NOTHING"

logger = logging.getLogger("swarmboard")


class PostgresStore(Store, ForkAware):
    bulk = PostgresBulk()

    def __init__(self, url: str, *, create: bool, timeout: float) -> None:
        try:
            self._settings: dict[str, Any] = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            self._settings = {}
        # With an unescaped @ or / in a password, its parts land in fields that errors repeat.
        if (not self._settings and url != "postgresql://") or not _is_well_formed(url):
            raise Invalid(
                "The PostgreSQL URL is not valid. It reads postgresql://user:password@host:port/"
                "database, with special characters in the password percent-encoded."
            )
        self._timeout, self.mark = timeout, Mark()
        self._closed = False
        self._is_pooled = self._is_away = False
        # A third of the patience, so that a connection that hangs leaves time for another.
        self._reply_timeout = max(timeout / 3, min(timeout, 1))
        self._last_silence = -math.inf
        self._fence = Fence()
        self._bookmarks = Bookmarks()
        self._abandoned: list[Pool[Connection]] = []
        self._start()
        ForkAware.__init__(self)
        try:
            self._retrying(lambda c: self._prepare(c, create=create), min(timeout, _FIRST_PATIENCE))
        except BaseException:
            self.close()
            raise

    def open_board(self, name: str, *, create: bool) -> int:
        def find_or_add(connection: Connection) -> Rows:
            found = connection.query(_FIND_BOARD, [name.encode()])
            if found or not create:
                return found
            script = f"{_ADD_BOARD}; SELECT swarmboard.flush(); {_FIND_BOARD}"
            return connection.script(connection.inlined(script, [name.encode()]))[-1]

        found = self._retrying(find_or_add, self._timeout)
        if not found:
            raise base.no_such_board(name)
        return int(found[0][0])

    def find_board(self, condition: str) -> str | None:
        sql = f"SELECT name FROM swarmboard.boards WHERE {condition} LIMIT 1"
        found = self._retrying(lambda connection: connection.query(sql, []), self._timeout)
        return str(found[0][0]) if found else None

    def read(self, board: int, sql: str, params: Sequence[Any]) -> tuple[Head, Rows]:
        bound = [b"%d" % board, *map(parameter, params)]

        def read_durably(connection: Connection) -> tuple[Head, Rows]:
            durable, era = self._fence.durable(board), self._fence.era
            rows = connection.query(_with_head(sql), bound)
            if not rows:
                raise base.board_dropped()
            head = Head(*decode(rows[0][0]))
            if head.revision != durable:
                self._fence.secure(connection, board, head, durable, era)
            return head, [row[1:] for row in rows] if sql and rows[0][1] is not None else []

        return self._retrying(read_durably, self._timeout)

    def has_free_connection(self) -> bool:
        return not self._pool.pick().lock.locked()

    def apply(self, board: int, batch: Batch, at_once: bool = False) -> Applied:
        try:
            writer = self._idle_writers.pop()
        except IndexError:
            writer = int.from_bytes(os.urandom(8)) >> 1
        try:
            return self._apply_as(writer, board, batch)
        finally:
            self._idle_writers.append(writer)

    def _apply_as(self, writer: int, board: int, batch: Batch) -> Applied:
        durable = self._fence.durable(board)
        sender = board, writer, next(self._serials), durable
        if batch.reopens:
            self._bookmarks.forget()
        is_in_doubt = was_in_doubt = False

        def send(connection: Connection) -> Any:
            nonlocal is_in_doubt, was_in_doubt
            was_in_doubt, is_in_doubt = is_in_doubt, True
            try:
                call = None if was_in_doubt else calls.shortcut(sender, batch)
                if call and (reply := connection.text(*call)) is not None:
                    return reply
                takes = [self._take_row(board, take) for take in batch.takes]
                return connection.text(*calls.general(sender, batch, takes, is_resent=was_in_doubt))
            except psycopg.errors.UniqueViolation:
                return b""
            except psycopg.Error as error:
                is_in_doubt = was_in_doubt or not _was_rolled_back(error)
                raise

        try:
            reply = self._retrying(send, self._timeout)
        except Error as error:
            # Whatever stopped the last try, such as a refused login, says nothing of the first.
            if is_in_doubt and (batch.topics or batch.takes) and not isinstance(error, Rewound):
                raise in_doubt(error, "The commit may or may not have landed.") from None
            raise
        if reply is None:
            raise base.board_dropped()
        if not reply:  # a row has changed, or a new one exists already
            return Applied("stale", self.read(board, "", ())[0])
        state, counters, first, when, taken = _decode_reply(reply)
        head = Head(*counters)
        if head.revision < durable:
            head = self.read(board, "", ())[0]  # raises if the board has lost commits
        if state == "done":
            self._fence.note_durable(board, head)
        applied = Applied(state, head, first, when, [])
        for take, rows in zip(batch.takes, taken, strict=False):
            applied.taken.append(picked := take.picked(rows, when))
            if not was_in_doubt:  # a receipt leaves out the tasks behind gates
                self._bookmarks.move(board, take, picked, head)
        return applied

    def run(self, board: int, statements: Sequence[Statement]) -> list[Rows]:
        def run_all(connection: Connection) -> list[Rows]:
            script = (
                connection.inlined(sql, [parameter(each) for each in (board, *params)])
                for sql, params in (*((sql, ()) for sql in _BEGIN_UPKEEP), *statements)
            )
            return connection.script(";\n".join(script))[len(_BEGIN_UPKEEP) - 1 :]

        ticked, *results = self._retrying(run_all, self._timeout)
        if not ticked:
            raise base.board_dropped()
        return results

    def snapshot(self, board: int, queries: Sequence[str]) -> base.LongRead:
        try:
            with closing(self._connect()) as connection:
                connection.script(";".join(_BEGIN_SNAPSHOT))
                self.read(board, "", ())  # waits until all that the snapshot holds is durable
                for number, sql in enumerate(queries):
                    with closing(connection.stream(sql.replace("$1", str(board)))) as rows:
                        for row in rows:
                            yield number, row
        except psycopg.Error as error:
            raise self._explained(error) from None

    def hints(self, board: int) -> Hints:
        if self._is_pooled:
            return Poller(lambda: self.read(board, "", ())[0], fastest=0.005, slowest=0.1)
        return Listener(self._connect, board)

    def close(self) -> None:
        self._closed = True
        for slot in self._pool.slots:
            slot.close()

    def after_fork_in_child(self) -> None:
        self._abandoned.append(self._pool)
        self._start()

    def _take_row(self, board: int, take: Take) -> tuple[Any, ...]:
        kinds, receipt = array(take.kinds).decode(), take.receipt or (None,) * 3
        return kinds, take.limit, take.lease, take.agent, *receipt, *self._bookmarks.of(board, take)

    def _start(self) -> None:
        self._pool = Pool(self._connect, _CONNECTIONS)
        # A writer sends one batch at a time. With a serial number, it names that batch's receipt.
        self._idle_writers: list[int] = []
        self._serials = itertools.count(1)

    def _connect(self) -> Connection:
        connection = Connection(self._settings, self._reply_timeout)
        try:
            self._fence.admit(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: Connection, *, create: bool) -> None:
        self._is_pooled = connection.is_pooled
        tables, encoding = connection.script(f"{migrations.HAS_TABLES}; SHOW server_encoding")
        if encoding[0][0] not in ("UTF8", "SQL_ASCII"):
            raise Invalid(f"The database's encoding is {encoding[0][0]}. A board needs UTF8.")
        if not tables and not create:
            raise NotFound("This database holds no board.")
        version = 0
        if tables:
            version = connection.script("SELECT version FROM swarmboard.format")[0][0][0]
        base.check_format(version, len(migrations.MIGRATIONS), "The database")
        if version < len(migrations.MIGRATIONS):
            try:
                connection.script(migrations.migration_script())
            except psycopg.errors.InsufficientPrivilege as error:
                raise Denied(
                    f"This role cannot create or migrate the tables ({self._said(error)}). "
                    "Connect once as one that can, then grant this one the schema `swarmboard`."
                ) from None

    def _retrying(self, call: Callable[[Connection], T], patience: float) -> T:
        started = time.monotonic()
        deadline, pause, was_silent = started + patience, 0.0, False
        failure: Error | None = None
        while True:
            slot = self._pool.pick()
            with self.mark.held, slot.lock:
                if self._closed:
                    raise base.closed()
                if self._last_silence > started and time.monotonic() > deadline:
                    # Those who queued behind calls that hang must not each hang in turn.
                    raise failure or self._explained(Silence("the server does not answer"))
                try:
                    connection = self._usable(slot)
                    # A statement that is only slow gets all the time that is left.
                    left = deadline - time.monotonic() if was_silent else 0
                    connection.timeout = max(self._reply_timeout, left)
                    result = call(connection)
                    if self._is_away:
                        self._is_away = False
                        logger.warning("PostgreSQL is back.")
                    return result
                except BaseException as error:
                    # It may be in the middle of a statement.
                    slot.disconnect()
                    if not isinstance(error, psycopg.Error):
                        raise
                    if isinstance(error, Silence | psycopg.errors.ConnectionTimeout):
                        was_silent, self._last_silence = True, time.monotonic()
                    failure = self._explained(error)
            left = deadline - time.monotonic()
            if left <= 0 or not will_pass(failure):
                raise failure
            if not self._is_away and left < patience - _QUIET_SECONDS:
                self._is_away = True
                logger.warning("Trying again for %.0f s: %s", left, failure)
            pause = back_off(pause, left)

    def _usable(self, slot: Slot[Connection]) -> Connection:
        """When one connection falls silent, the others of its time are likely dead too."""
        old = slot.connection
        if old is not None and (old.opened < self._last_silence or old.was_dropped):
            slot.disconnect()
        return slot.open()

    def _explained(self, error: psycopg.Error) -> Error:
        said, state = self._said(error), error.sqlstate
        if state == "42501" or (state is None and _REFUSED_LOGIN.search(str(error))):
            return Denied(f"PostgreSQL refused: {said}.")
        if state is None and re.search(r"database .* does not exist", str(error)):
            return NotFound(f"PostgreSQL refused: {said}. Create the database first.")
        return Unavailable(
            f"PostgreSQL cannot be used: {said}. Nothing was written.",
            permanent=state is not None and not state.startswith(_PASSING),
        )

    def _said(self, error: psycopg.Error) -> str:
        said = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        password = self._settings.get("password")
        # Only where it stands alone, as gaps inside known words would spell it out.
        return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", said) if password else said


def _is_well_formed(url: str) -> bool:
    address, _, rest = url.removeprefix("postgresql://").partition("/")
    return address.count("@") <= 1 and "@" not in rest.partition("?")[0]


@lru_cache(maxsize=512)
def _with_head(sql: str) -> str:
    # A nested loop over one outer row keeps the inner query's order.
    return f"SELECT head, q.* FROM ({_HEAD}) AS h LEFT JOIN ({sql}) AS q ON true" if sql else _HEAD


def _was_rolled_back(error: psycopg.Error) -> bool:
    """Whether a call of `apply` surely failed before its commit, and not in the flush after it."""
    return (
        error.diag.severity_nonlocalized == "ERROR"
        and (error.sqlstate or "").startswith(_BEFORE_COMMIT)
        and not re.search("flush|pg_logical_emit_message", error.diag.message_primary or "")
    )
