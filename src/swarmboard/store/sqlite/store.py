"""The SQLite store: one connection at a time writes, and a few read."""

import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import apsw

from swarmboard.model.batch import Applied, Batch, Head
from swarmboard.model.errors import Invalid, NotFound, OutcomeUnknown, Unavailable
from swarmboard.model.values import dumps
from swarmboard.store import base
from swarmboard.store.base import Hints, Rows, Statement, Store
from swarmboard.store.bulk import SqliteBulk
from swarmboard.store.forks import ForkAware
from swarmboard.store.polling import Poller
from swarmboard.store.pool import Pool, Slot
from swarmboard.store.reentry import Mark, reentered
from swarmboard.store.sqlite import migrations
from swarmboard.store.sqlite.apply import apply
from swarmboard.store.sqlite.dialect import BOARD_TIME, translate
from swarmboard.store.sqlite.errors import explained
from swarmboard.store.sqlite.identity import Identity, remove_leftovers
from swarmboard.store.sqlite.mounts import network_file_system
from swarmboard.store.sqlite.snapshot import Snapshot
from swarmboard.store.sqlite.wal_room import CHECKPOINT_PAGES, PAGE_BYTES, WalRoom
from swarmboard.store.sqlite.writing import MEMORY, Writing

T = TypeVar("T")

_READERS = 8
# `secure_delete` zeroes old values as they go, so that a purge leaves none in free pages.
# A commit touches a page of each index, so small pages make it quicker. Old files keep their size.
_SETTINGS = f"""
PRAGMA page_size = {PAGE_BYTES}; PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES};
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16000; PRAGMA journal_size_limit = 67108864;
"""
_HEAD = f"""
SELECT revision, floor, time, {BOARD_TIME}, alarm, changes, work, releases, setup, holds
FROM swarmboard_heads WHERE id = ?
"""
_TICK = f"""
UPDATE swarmboard_boards SET (revision, time, changes, work, positions) = (
    SELECT revision, {BOARD_TIME}, changes, work, positions FROM swarmboard_heads WHERE id = ?1
) WHERE id = ?1 RETURNING id
"""
# The stores of one file wait for each other.
_marks = weakref.WeakValueDictionary[str, Mark]()


class SqliteStore(Store, ForkAware):
    is_local = True
    bulk = SqliteBulk()

    def __init__(self, location: str, *, create: bool, timeout: float) -> None:
        self.is_private = self._in_memory = location == MEMORY
        self.path, self._timeout = location, timeout
        if not self._in_memory:
            try:
                self.path = _checked_path(location, create=create)
            except OSError as error:
                raise self._explained(error) from None
        self.mark = Mark() if self._in_memory else _marks.setdefault(self.path, Mark())
        self._writer, self._poller = Slot(self._connect), Slot(self._connect)
        self._readers = Pool(self._connect, _READERS)
        self._snapshots = weakref.WeakSet[Snapshot]()
        if self._in_memory:
            self._readers = Pool(self._connect, 1)
            self._writer = self._poller = self._readers.slots[0]
        self._writing = Writing(self._writer, self.path, timeout, self.mark)
        ForkAware.__init__(self)
        try:
            self._prepare(create=create)
        except BaseException as error:
            self.close()
            if isinstance(error, apsw.Error | OSError):
                raise self._explained(error) from None
            raise

    def open_board(self, name: str, *, create: bool) -> int:
        def find(cursor: apsw.Cursor) -> Any:
            return cursor.execute("SELECT id FROM swarmboard_boards WHERE name = ?", (name,)).get

        def add(cursor: apsw.Cursor) -> Any:
            sql = "INSERT INTO swarmboard_boards (name) VALUES (?) RETURNING id"
            return find(cursor) or cursor.execute(sql, (name,)).get

        board = self._reading(self._readers.pick(), find)
        if board is None and not create:
            raise base.no_such_board(name)
        return int(board or self._writing.commit(add))

    def find_board(self, condition: str) -> str | None:
        sql = f"SELECT name FROM swarmboard_boards WHERE {condition} LIMIT 1"
        name: str | None = self._reading(self._readers.pick(), lambda c: c.execute(sql).get)
        return name

    def read(self, board: int, sql: str, params: Sequence[Any]) -> tuple[Head, Rows]:
        def query(cursor: apsw.Cursor) -> tuple[Head, Rows]:
            rows: Rows = []
            head = None
            # While this statement is open, the one inside it shares its snapshot.
            for columns in cursor.execute(_HEAD, (board,)):
                head = Head(*columns)
                if sql:
                    rows = cursor.connection.execute(
                        translate(sql), _bound(board, params)
                    ).fetchall()
            if head is None:
                raise base.board_dropped()
            return head, rows

        return self._reading(self._readers.pick(), query)

    def glance(self, board: int, sql: str, params: Sequence[str]) -> tuple[None, Rows]:
        statement, rows = (_on_a_board(sql), (board, *params)), None
        # A commit empties the other connections' caches, so its thread reads on the writer's.
        if self._writing.last_thread == threading.get_ident() and not self._writer.lock.locked():
            try:  # noqa: SIM105 (`suppress` would add a tenth)
                rows = self._reading(self._writer, _fetch, statement)
            except Unavailable:
                pass  # that connection waits for no lock
        if rows is None:
            rows = self._reading(self._readers.pick(), _fetch, statement)
        if not rows:
            raise base.board_dropped()
        return None, [] if rows[0][0] is None else rows

    def has_free_connection(self) -> bool:
        return not self._readers.pick().lock.locked()

    def apply(self, board: int, batch: Batch, at_once: bool = False) -> Applied:
        commit = self._writing.commit_at_once if at_once else self._writing.commit
        try:
            return commit(apply, (board, batch, self._writing.known))
        except apsw.ConstraintError:  # a row has changed, or a new one exists already
            return Applied("stale", self.read(board, "", ())[0])

    def run(self, board: int, statements: Sequence[Statement]) -> list[Rows]:
        def run_all(cursor: apsw.Cursor) -> list[Rows]:
            if not cursor.execute(_TICK, (board,)).fetchall():
                raise base.board_dropped()
            return [
                cursor.execute(translate(sql), _bound(board, params)).fetchall()
                for sql, params in statements
            ]

        if self.mark.is_held():
            raise reentered()
        with self.mark.held:
            return self._writing.commit(run_all)

    def snapshot(self, board: int, queries: Sequence[str]) -> base.LongRead:
        def connect_again(cursor: apsw.Cursor) -> Snapshot:
            connection = self._connect()
            if self._in_memory:
                with connection.backup("main", cursor.connection, "main") as backup:
                    backup.step()
            # Under the slot's lock, so that a fork cannot come in between.
            self._snapshots.add(snapshot := Snapshot(connection))
            return snapshot

        snapshot = self._reading(self._readers.pick(), connect_again)
        try:
            yield from snapshot.rows(board, queries)
        except apsw.Error as error:
            raise self._explained(error) from None

    def scrub(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self._in_memory and not self._empty_wal():
            if time.monotonic() > deadline:
                raise OutcomeUnknown(
                    f"The values are erased, but a long read keeps copies in {self.path}-wal. "
                    "Purge again when it has ended."
                )
            time.sleep(0.02)
        if self._writing.wal_room is not None:
            self._writing.wal_room.restart()

    def _empty_wal(self) -> bool:
        def checkpoint(cursor: apsw.Cursor) -> bool:
            # Writers wait while this waits for readers, so it gives up soon.
            cursor.connection.set_busy_timeout(10)
            return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]

        return self.exclusively(lambda: self._reading(self._writer, checkpoint))

    def hints(self, board: int) -> Hints:
        seen = None

        def probe(cursor: apsw.Cursor) -> Head | None:
            nonlocal seen
            version = cursor.execute("PRAGMA data_version").get
            if version == seen:
                return None
            if (columns := cursor.execute(_HEAD, (board,)).get) is None:
                raise base.board_dropped()
            seen = version
            return Head(*columns)

        return Poller(lambda: self._reading(self._poller, probe), fastest=0.0001, slowest=0.03)

    def exclusively(self, work: Callable[[], T]) -> T:
        return self._writing.exclusively(work)

    def close(self) -> None:
        with self._writing.lock:
            for slot in self._slots():
                slot.close()
            self._writing.let_go()

    # A connection carried across a fork loses commits, so none is open while it happens.

    def before_fork(self) -> None:
        with ExitStack() as held:
            held.enter_context(self.mark.held)
            held.enter_context(self._writing.lock)
            for slot in self._slots():
                held.enter_context(slot.lock)
                if not self._in_memory:
                    slot.disconnect()
            for snapshot in self._snapshots:
                snapshot.close()
            self._writing.let_go()
            self._held_for_fork = held.pop_all()

    def after_fork_in_parent(self) -> None:
        self._held_for_fork.close()

    def after_fork_in_child(self) -> None:
        for slot in self._slots():
            slot.lock = threading.Lock()
        self._writing.lock = threading.RLock()
        self.mark.held.release()

    def _slots(self) -> list[Slot[apsw.Connection]]:
        return list(dict.fromkeys([self._writer, self._poller, *self._readers.slots]))

    def _connect(self) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READWRITE | (
            0 if self._writing.identity else apsw.SQLITE_OPEN_CREATE
        )
        connection = apsw.Connection(self.path, flags=flags, statementcachesize=300)
        try:
            connection.set_busy_timeout(round(min(self._timeout, 86_400) * 1000))
            # A plan then never depends on the parameters, and is not made again when they change.
            connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
            connection.execute(_SETTINGS).fetchall()
            if self._writing.identity is not None:
                self._writing.identity.note_log()
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, *, create: bool) -> None:
        """Check the file before anything is written to it or beside it, then migrate."""
        if not self._in_memory:
            if not Path(self.path).exists():
                self.exclusively(self._create)
            Identity(self.path).check_pair()
        had_bytes = Path(self.path).exists() and Path(self.path).stat().st_size > 0
        with self._writer.lock:
            connection = self._writer.open()
            # SQLite takes a file of one byte for an empty database.
            if had_bytes and not self._in_memory and not connection.pragma("page_count"):
                raise self._explained(apsw.NotADBError())
            version = migrations.stored_version(connection)
            is_wal = self._in_memory or connection.pragma("journal_mode") == "wal"
        base.check_format(version, len(migrations.MIGRATIONS), repr(self.path))
        if not version and not create:
            raise NotFound(f"{self.path!r} holds no board.")
        if not is_wal:
            self.exclusively(self._switch_to_wal)
        if version < len(migrations.MIGRATIONS):
            self._writing.commit(lambda cursor: migrations.migrate(cursor.connection))
        if not self._in_memory:
            self._writing.identity, self._writing.wal_room = Identity(self.path), WalRoom(self.path)

    def _create(self) -> None:
        if not Path(self.path).exists():
            remove_leftovers(self.path)
            apsw.Connection(self.path).close()

    def _switch_to_wal(self) -> None:
        # The busy handler does not cover this, and other first opens may be reading.
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            with suppress(apsw.BusyError), self._writer.lock:
                if self._writer.open().pragma("journal_mode", "wal") == "wal":
                    return
            time.sleep(0.002)
        raise Unavailable(f"{self.path!r} could not be switched to write-ahead logging.")

    def _reading(self, slot: Slot[apsw.Connection], query: Callable[..., T], *given: Any) -> T:
        with self.mark.held, slot.lock:
            try:
                if self._writing.identity is not None:
                    self._writing.identity.check()
                cursor = (slot.connection or slot.open()).cursor()
                try:
                    return query(cursor, *given)
                finally:
                    cursor.close(True)
            except (apsw.Error, OSError) as error:
                raise self._explained(error) from None

    def _explained(self, error: Exception) -> Exception:
        return explained(error, self.path, self._timeout)


def _checked_path(location: str, *, create: bool) -> str:
    if "\0" in location:
        raise Invalid("The database's path holds a NUL character.")
    path = Path(location).expanduser().resolve()
    if path.exists() and not path.is_file():
        raise Invalid(f"{str(path)!r} is not a file. Name the database file, such as board.db.")
    if kind := network_file_system(path):
        raise Invalid(
            f"{str(path)!r} is on a network file system ({kind}), where SQLite's locks are not "
            "safe. Use a local disk, or PostgreSQL for several machines."
        )
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise NotFound(f"There is no database at {str(path)!r}.")
    return str(path)


def _fetch(cursor: apsw.Cursor, statement: Statement) -> Rows:
    return cursor.execute(*statement).fetchall()


@cache
def _on_a_board(sql: str) -> str:
    """The query, with no row if the board is gone, and one of nulls if it finds nothing."""
    return translate(f"SELECT q.* FROM swarmboard.boards b LEFT JOIN ({sql}) q WHERE b.id = $1")


def _bound(board: int, params: Sequence[Any]) -> list[Any]:
    return [board, *[dumps(param) if type(param) is list else param for param in params]]
