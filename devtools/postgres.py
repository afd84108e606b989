"""A throw-away PostgreSQL cluster on loopback, for tests and benchmarks."""

import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

from devtools.postgres_binaries import binaries, environment
from devtools.programs import run

# Waits for a line or for the end of its input, so it also cleans up after an owner that was killed.
JANITOR = 'read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2"'
END_SESSIONS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = %s AND backend_type = 'client backend'
"""


class Cluster:
    """A server of its own, with its data in a temporary folder.

        with Cluster({"commit_delay": 1000}) as cluster:
            url = cluster.create_database()

    `settings` are PostgreSQL's, and a change to them holds from the next start. With `linguistic`,
    text sorts as English does, like on most real servers; otherwise it sorts by bytes.
    """

    host = "127.0.0.1"
    user = "postgres"

    def __init__(self, settings: Mapping[str, object] | None = None, *, linguistic: bool = False):
        self.settings = dict(settings or {})
        self.password = secrets.token_hex(12)
        self.port = free_port()
        pg_ctl = binaries() / "pg_ctl"
        self._folder = Path(tempfile.mkdtemp(prefix="swarmboard-postgres-"))
        self.data_dir = self._folder / "data"
        self.log_file = self._folder / "server.log"
        self._process_options = {"cwd": "/", "env": environment(), **unprivileged()}
        self._give_to_server(self._folder)
        self._janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, "janitor", pg_ctl, self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **self._process_options,
        )
        try:
            self._initialise(linguistic)
        except BaseException:
            self.close()
            raise

    @property
    def url(self) -> str:
        """The address of the `postgres` database, as the superuser."""
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/postgres"

    def start(self) -> None:
        """Start the server and wait until it takes connections."""
        self._write_settings()
        try:
            self._run("pg_ctl", "start", "--wait", "--log", self.log_file)
        except RuntimeError as error:
            error.add_note(self.log_file.read_text(errors="replace"))
            raise

    def stop(self) -> None:
        """Shut down cleanly, ending open sessions. The data stays."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    def crash(self) -> None:
        """Stop at once, losing what is only in the server's memory. The next start recovers."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def restart(self) -> None:
        """Start again on the same port, after a clean stop if the server is running."""
        if (self.data_dir / "postmaster.pid").exists():
            self.stop()
        self.start()

    def follow(self, primary: "Cluster", *, via: int | None = None) -> None:
        """Start afresh as a standby of `primary`, which it reaches on the port `via` if given."""
        self.password = primary.password
        shutil.rmtree(self.data_dir)
        self._run("pg_basebackup", "--dbname", primary.url, "--checkpoint=fast", "--no-sync")
        (self.data_dir / "standby.signal").touch()
        source = primary.url.replace(f":{primary.port}/", f":{via or primary.port}/")
        self.settings["primary_conninfo"] = source
        self.start()

    def promote(self) -> None:
        """Make this standby a primary."""
        self._run("pg_ctl", "promote", "--wait")

    def reconfigure(self, **settings: object) -> None:
        """Change settings of the running server."""
        self.settings.update(settings)
        self._write_settings()
        self._run("pg_ctl", "reload")

    def create_database(self) -> str:
        """Create an empty database and return its address."""
        return create_database(self.url)

    def close(self) -> None:
        """Stop the server and delete its data."""
        if self._janitor.returncode is None:
            self._janitor.communicate(b"\n")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write_settings(self) -> None:
        settings = {
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 300,
            "timezone": "UTC",
            **self.settings,
        }
        lines = [f"{name} = {_quoted(value)}\n" for name, value in settings.items()]
        (self.data_dir / "postgresql.conf").write_text("".join(lines))

    def _initialise(self, linguistic: bool) -> None:
        password_file = self._folder / "password"
        password_file.write_text(self.password)
        self._give_to_server(password_file)
        # A password keeps the machine's other users out; md5 costs less per connection than SCRAM.
        options = ["--auth=md5", f"--username={self.user}", f"--pwfile={password_file}"]
        options += ["--encoding=UTF8", "--locale=C", "--no-sync"]
        if linguistic and self._major_version() >= 15:
            options += ["--locale-provider=icu", "--icu-locale=en-US"]
        self._run("initdb", *options)

    def _major_version(self) -> int:
        return int(
            re.findall(r"\d+", run(binaries() / "pg_ctl", "--version", env=environment()))[0]
        )

    def _give_to_server(self, path: Path) -> None:
        if user := self._process_options.get("user"):
            shutil.chown(path, user)

    def _run(self, program: str, *arguments: str | Path) -> None:
        run(binaries() / program, "--pgdata", self.data_dir, *arguments, **self._process_options)


def create_database(server_url: str, *, copy_of: str | None = None) -> str:
    """Create a database on any server and return its address. `copy_of` is another's address."""
    url = _new_url(server_url)
    template = _name(copy_of) if copy_of else sql.Identifier("template1")
    ask(server_url, sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(_name(url), template))
    return url


@contextmanager
def temporary_database(server_url: str, *, copy_of: str | None = None) -> Iterator[str]:
    """A new database that is dropped afterwards, even if sessions are still open."""
    url = create_database(server_url, copy_of=copy_of)
    try:
        yield url
    finally:
        _drop(server_url, url)


class ReusedDatabase:
    """For users that touch only Swarmboard's schema: dropping that costs less than a database."""

    def __init__(self, server_url: str):
        self._server_url = server_url
        self._admin = psycopg.connect(server_url, autocommit=True)
        self._spare: list[str] = []

    @contextmanager
    def lend(self) -> Iterator[str]:
        """An empty database to which nobody else is connected."""
        url = self._spare.pop() if self._spare else create_database(self._server_url)
        try:
            yield url
        finally:
            self._take_back(url)

    def close(self) -> None:
        while self._spare:
            _drop(self._server_url, self._spare.pop())
        self._admin.close()

    def _take_back(self, url: str) -> None:
        self._admin.execute(END_SESSIONS, [urlsplit(url).path.removeprefix("/")])
        # Under a new name, it is out of reach of any thread or process that was left running.
        renamed = _new_url(self._server_url)
        rename = sql.SQL("ALTER DATABASE {} RENAME TO {}").format(_name(url), _name(renamed))
        try:
            self._admin.execute(rename)
        except psycopg.errors.ObjectInUse:  # one of them connected again
            _drop(self._server_url, url)
            return
        ask(renamed, "DROP SCHEMA IF EXISTS swarmboard CASCADE")
        self._spare.append(renamed)


def ask(url: str, statement: str | sql.Composed) -> list[tuple[Any, ...]]:
    """Run SQL on a connection of its own, and return its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return [] if cursor.description is None else cursor.fetchall()


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind((Cluster.host, 0))
        return probe.getsockname()[1]


def _new_url(server_url: str) -> str:
    parts = urlsplit(server_url)
    query = f"?{parts.query}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc}/swarmboard_{secrets.token_hex(8)}{query}"


def _drop(server_url: str, url: str) -> None:
    ask(server_url, sql.SQL("DROP DATABASE IF EXISTS {} (FORCE)").format(_name(url)))


def _name(url: str) -> sql.Identifier:
    return sql.Identifier(urlsplit(url).path.removeprefix("/"))


def _quoted(value: object) -> str:
    return "'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"


def unprivileged() -> dict[str, Any]:
    """Process options that drop root, as whom PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
