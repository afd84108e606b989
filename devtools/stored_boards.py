"""Store a small board of the current format, as SQL for each database, for the tests to open.

    python -m devtools.stored_boards

Run it once for each new format version. The files of released versions never change.
"""

import re
import tempfile
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import apsw

import swarmboard
from devtools.postgres import Cluster, ask
from devtools.postgres_binaries import binaries, environment
from devtools.programs import run
from swarmboard.store.postgres import migrations as postgres_migrations
from swarmboard.store.sqlite import migrations as sqlite_migrations

FOLDER = Path(__file__).parents[1] / "tests/store/formats"
VERSIONS = {
    "sqlite": len(sqlite_migrations.MIGRATIONS),
    "postgres": len(postgres_migrations.MIGRATIONS),
}

_AGES = timedelta(days=90 * 365)


def stored_file(kind: str, version: int) -> Path:
    return FOLDER / f"{kind}-{version}.sql"


def populate(url: str) -> None:
    """Something of each kind, with work under way."""
    with swarmboard.connect(url, agent="author") as board:
        board.set_schema("plan", {"type": "object"})
        draft = board.put("plan", {"draft": True}, version=0)
        board.put("plan", {"z": "é\0'", "a": 2**70}, version=draft.version, reason="final")
        board.delete("gone", version=board.put("gone", 1, version=0).version)
        board.put("brief", 1, version=0, ttl=1)
        board.append("chat", ["one", "two", "dropped"])
        board.truncate("chat", 2, length=3)
        board.subscribe("inbox", "on-inbox")
        board.lock("code", lease=_AGES).detach()

        board.post("write", {"n": 1}, id="done")
        board.claim("write").complete("result")
        board.post("write", id="running", serial="line")
        board.post("write", id="queued", serial="line")
        board.post("review", id="dependent", depends_on=["running"])
        step = board.claim("write", lease=_AGES)
        board.put("token", step.detach(), version=0)

        board.post("deploy", id="asking")
        step = board.claim("deploy")
        step.once("estimate", lambda: 42)
        with suppress(swarmboard.Suspended):
            step.ask("Go ahead?")
    with swarmboard.connect(url, board="second", agent="author") as board:
        board.put("plan", "of another board", version=0)


def dump(kind: str, url: str, *, rows: bool = True) -> str:
    return _dump_sqlite(url, rows) if kind == "sqlite" else _dump_postgres(url, rows)


def restore(kind: str, url: str, script: str) -> None:
    if kind == "postgres":
        ask(url, script)
        return
    with closing(apsw.Connection(url)) as connection, connection:
        connection.execute(script).fetchall()


def _dump_sqlite(path: str, rows: bool) -> str:
    own = "FROM sqlite_schema WHERE name LIKE 'swarmboard%'"
    with closing(apsw.Connection(path)) as connection:
        order = "ORDER BY type <> 'table', name"
        lines = [sql for (sql,) in connection.execute(f"SELECT sql {own} {order}")]
        for (table,) in connection.execute(f"SELECT name {own} AND type = 'table' AND ?", (rows,)):
            for row in connection.execute(f"SELECT * FROM {table}"):
                values = ", ".join(map(apsw.format_sql_value, row))
                lines.append(f"INSERT INTO {table} VALUES ({values})")
    return "".join(f"{line};\n" for line in lines)


def _dump_postgres(url: str, rows: bool) -> str:
    options = ["--no-owner", "--inserts" if rows else "--schema-only"]
    script = run(binaries() / "pg_dump", *options, url, env=environment(), encoding="utf-8")
    # Its comments, settings and psql commands differ from one release of PostgreSQL to the next.
    return re.sub(r"^(--.*|SET \w+ = .*;|\\.*|)\n", "", script, flags=re.MULTILINE)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        for kind, url in {"sqlite": f"{folder}/board.db", "postgres": cluster.url}.items():
            populate(url)
            file = stored_file(kind, VERSIONS[kind])
            file.write_text(dump(kind, url), encoding="utf-8")
            print(file)


if __name__ == "__main__":
    main()
