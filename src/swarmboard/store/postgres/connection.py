"""One connection, driven through libpq directly: that costs less, and every wait has a deadline."""

import os
import re
import selectors
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult

from swarmboard.store.base import Rows
from swarmboard.store.postgres.parameters import Parameter
from swarmboard.store.postgres.routines import PLANNER

_PREPARED_LIMIT = 200
_BINARY = pq.Format.BINARY
# A connection that answered this recently is not idle: if it is lost, it was lost in use.
_IN_USE_SECONDS = 0.001
_FAILED = (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.BAD_RESPONSE)
_DEFAULTS = {
    "fallback_application_name": "swarmboard",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_SESSION = {"default_transaction_isolation": "'read committed'", **PLANNER}
_GREETING = "SELECT pg_backend_pid(), pg_is_in_recovery()"


class Silence(psycopg.OperationalError):
    """The server did not answer in time."""


class Connection:
    _pid: int | None = None

    def __init__(self, settings: dict[str, Any], timeout: float) -> None:
        #: How long the server may be silent.
        self.timeout = timeout
        self.opened = self._answered = time.monotonic()
        options: dict[str, Any] = {
            "connect_timeout": max(2, round(timeout)),
            **_DEFAULTS,
            **({"target_session_attrs": "primary"} if "," in settings.get("host", "") else {}),
            **settings,
            "client_encoding": "utf8",
        }
        self._psycopg = psycopg.connect(**options, autocommit=True)
        self._pid = os.getpid()
        self._pq = self._psycopg.pgconn
        self._transformer = Transformer(self._psycopg)
        self._prepared: dict[str, bytes] = {}
        self._selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self._selector.register(self._pq.socket, selectors.EVENT_READ)
        self._cut_short = cut_short = list[str]()
        self._psycopg.add_notice_handler(lambda notice: _note_cancelled_wait(notice, cut_short))
        try:
            ((process, is_standby),) = self.script(_GREETING)[0]
            if is_standby:
                raise psycopg.OperationalError("the server is a standby, and not the primary")
            # A pooler makes up the process id. Behind one, nothing may rest on the session.
            self.is_pooled = process != self._pq.backend_pid
            if not self.is_pooled:
                self.script(";".join(f"SET {name} = {value}" for name, value in _SESSION.items()))
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, params: Sequence[bytes | None]) -> Rows:
        return self._rows(self._execute(sql, params))

    def text(self, sql: str, params: Sequence[Parameter]) -> bytes | None:
        """The one value that a statement gives, undecoded."""
        return self._execute(sql, params).get_value(0, 0)

    def script(self, sql: str) -> list[Rows]:
        """Run statements as one message, and so as one transaction."""
        self._pq.send_query(sql.encode())
        return [self._rows(result) for result in self._results()]

    def stream(self, sql: str) -> Generator[tuple[Any, ...], None, None]:
        """Rows one by one, however many and large they are."""
        self._pq.send_query_params(sql.encode(), [], result_format=_BINARY)
        self._pq.set_single_row_mode()
        self._send()
        is_first = True
        while (result := self._next_result()) is not None:
            if result.status in _FAILED:
                raise psycopg.errors.error_from_result(result)
            if result.ntuples:
                self._transformer.set_pgresult(result, set_loaders=is_first)
                is_first = False
                yield self._transformer.load_row(0, tuple)

    def inlined(self, sql: str, params: Sequence[bytes | None]) -> str:
        """A statement for `script`, with its parameters quoted by libpq."""
        quote = pq.Escaping(self._pq).escape_literal
        literals = ["NULL" if param is None else quote(param).decode() for param in params]
        return re.sub(r"\$(\d+)", lambda number: literals[int(number[1]) - 1], sql)

    def notifications(self) -> list[bytes]:
        """The payloads that have arrived."""
        self._pq.consume_input()
        return [notification.extra for notification in iter(self._pq.notifies, None)]

    def fileno(self) -> int:
        return self._pq.socket

    @property
    def was_dropped(self) -> bool:
        """An idle connection has something to read only if the server has ended it."""
        is_idle = time.monotonic() > self._answered + _IN_USE_SECONDS
        return is_idle and bool(self._selector.select(0))

    def close(self) -> None:
        self._psycopg.close()

    def __del__(self) -> None:
        # In a forked child, closing would end the parent's session.
        if self._pid == os.getpid():
            self.close()

    def _execute(self, sql: str, params: Sequence[Parameter]) -> PGresult:
        name = self._prepared.get(sql)
        if name is None and not self.is_pooled and len(self._prepared) < _PREPARED_LIMIT:
            name = b"swarmboard_%d" % len(self._prepared)
            self._pq.send_prepare(name, sql.encode())
            self._results()
            self._prepared[sql] = name
        formats = None
        if bytearray in map(type, params):
            formats = [_BINARY if type(param) is bytearray else pq.Format.TEXT for param in params]
        if name is None:
            self._pq.send_query_params(sql.encode(), params, None, formats, _BINARY)
        else:
            self._pq.send_query_prepared(name, params, formats, _BINARY)
        return self._results()[0]

    def _results(self) -> list[PGresult]:
        self._send()
        results = list(iter(self._next_result, None))
        self._answered = time.monotonic()
        for result in results:
            if result.status in _FAILED:
                raise psycopg.errors.error_from_result(result)
        if self._cut_short:
            raise psycopg.OperationalError(self._cut_short.pop())
        return results

    def _send(self) -> None:
        if self._pq.flush():
            self._selector.modify(self._pq.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while self._pq.flush():
                self._wait()
            self._selector.modify(self._pq.socket, selectors.EVENT_READ)

    def _next_result(self) -> PGresult | None:
        while self._pq.is_busy():
            self._wait()
        return self._pq.get_result()

    def _wait(self) -> None:
        # A process that was frozen past the timeout looks once more, as the answer may be there.
        if not (self._selector.select(self.timeout) or self._selector.select(0)):
            raise Silence(f"the server did not answer within {self.timeout:.3g} s")
        self._pq.consume_input()

    def _rows(self, result: PGresult) -> Rows:
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)


def _note_cancelled_wait(notice: psycopg.errors.Diagnostic, found: list[str]) -> None:
    """Cancelled while it waits for a standby, a commit reports success with only a warning."""
    if notice.severity_nonlocalized == "WARNING" and notice.source_file == "syncrep.c":
        found.append("the wait for a synchronous standby was cancelled")
