"""One INSERT a commit on PostgreSQL, with no library in between."""

from contextlib import contextmanager

import psycopg
from msgspec import json

from benchmarks.model import Run
from benchmarks.workload import expect, writes_of_processes

UNORDERED = "INSERT INTO writes (key, value) VALUES (%s, %s)"
# The usual way to keep a log in commit order: a lock that is held through the flush.
ORDERED = "INSERT INTO writes (key, value) SELECT %s, %s FROM pg_advisory_xact_lock(1)"


def write(run: Run, processes: int, ordered: bool) -> float:
    statement = ORDERED if ordered else UNORDERED

    @contextmanager
    def writer(key: str):
        with psycopg.connect(run.url, autocommit=True, prepare_threshold=0) as connection:
            cursor = connection.cursor()
            yield lambda value, _: cursor.execute(statement, (key, json.encode(value)))

    with psycopg.connect(run.url) as connection:
        connection.execute("CREATE TABLE writes (id bigserial PRIMARY KEY, key text, value bytea)")
    count, rate = writes_of_processes(run, processes, writer)
    with psycopg.connect(run.url) as connection:
        expect(connection.execute("SELECT count(*) FROM writes").fetchone(), (count,), "rows")
    return rate
