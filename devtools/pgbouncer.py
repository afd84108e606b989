"""A throw-away PgBouncer in transaction mode, before a cluster."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from devtools import programs
from devtools.postgres import Cluster, free_port, unprivileged

# Ends with its input, so it also cleans up after an owner that was killed.
_RUN = '"$1" "$2/pgbouncer.ini" & read -r _; kill -9 $!; wait; rm -rf "$2"'
# Few server connections, taken in turn, so that a client's next transaction gets another.
_SETTINGS = """
[databases]
* = host={host} port={server_port}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = {folder}/users
pool_mode = transaction
default_pool_size = 12
server_round_robin = 1
server_login_retry = 0.1
max_client_conn = 500
"""


@contextmanager
def pgbouncer(cluster: Cluster) -> Iterator[int]:
    """Gives the port on which all of the cluster's databases are served."""
    program = programs.get(programs.PGBOUNCER)
    folder, port, options = (
        Path(tempfile.mkdtemp(prefix="swarmboard-")),
        free_port(),
        unprivileged(),
    )
    (folder / "users").write_text(f'"{cluster.user}" "{cluster.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        _SETTINGS.format(host=cluster.host, server_port=cluster.port, port=port, folder=folder)
    )
    if options:
        shutil.chown(folder, options["user"])
    command = ["sh", "-c", _RUN, "pgbouncer", program, folder]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, cwd="/", start_new_session=True, **quiet, **options
    ) as process:
        try:
            wait_for_port(port)
            yield port
        finally:
            process.communicate(b"\n")


def wait_for_port(port: int, patience: float = 60) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection((Cluster.host, port)):
            return
        time.sleep(0.01)
    raise RuntimeError(f"Nothing listens on port {port} after {patience:g} s.")
