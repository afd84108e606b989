"""The databases and servers under test, and the faults that each can have."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from devtools.pgbouncer import pgbouncer
from devtools.postgres import Cluster
from devtools.proxy import Mishap, Proxy
from faults.server import Server
from faults.workload import MARKER

if TYPE_CHECKING:
    from faults.rounds import Round

Fault = Callable[["Round"], None]

#: Nothing reaches the disk but by a commit that waits for it, so a crash loses all that it may.
CRASH_SETTINGS = {
    "fsync": "on",
    "wal_writer_delay": "10s",
    "wal_writer_flush_after": "1GB",
    "bgwriter_lru_maxpages": 0,
    "commit_siblings": 0,
    "shared_buffers": "64MB",
    "max_connections": 120,
}
#: Defaults on which Swarmboard must not rely.
HOSTILE_SETTINGS = {"default_transaction_isolation": "serializable", "synchronous_commit": "off"}

_SLOW_FLUSH_MICROSECONDS = 100_000
_TRAPS = 4
# Longer than a client with a short timeout waits for a reply.
_HANG_SECONDS = 1.5


@dataclass
class Target:
    name: str
    url: str
    #: The same board, by a route on which connections fail.
    proxied_url: str
    faults: dict[str, Fault] = field(default_factory=dict)
    #: What no client may ever print.
    secret: str | None = None
    #: The faults that a long run has several times as often as the others.
    stressed: tuple[str, ...] = ()


@contextmanager
def sqlite() -> Iterator[Target]:
    with tempfile.TemporaryDirectory(prefix="swarmboard-faults-") as folder:
        url = str(Path(folder, "board.db"))
        yield Target("sqlite", url, url, {"writes fail": lambda round: round.fail_writes()})


@contextmanager
def postgres() -> Iterator[Target]:
    with Cluster(CRASH_SETTINGS) as cluster, on_cluster("postgres", cluster) as target:
        yield target


@contextmanager
def pooled() -> Iterator[Target]:
    with (
        Cluster(CRASH_SETTINGS | HOSTILE_SETTINGS) as cluster,
        pgbouncer(cluster) as port,
        on_cluster("pgbouncer", cluster, port) as target,
    ):
        yield target


@contextmanager
def on_cluster(name: str, cluster: Cluster, port: int | None = None) -> Iterator[Target]:
    """A new database of a running cluster, reached through `port` if that is given."""
    url = cluster.create_database().replace(f":{cluster.port}/", f":{port or cluster.port}/")
    with Proxy(url) as proxy:
        faults = {
            "server crash": lambda round: _crash(cluster),
            "server restart": lambda round: cluster.restart(),
            **_network_faults(proxy),
        }
        yield Target(name, url, proxy.url, faults, cluster.password, ("server crash",))


@contextmanager
def replicated() -> Iterator[Target]:
    """A primary and a synchronous standby, both named in the URL."""
    with Cluster(CRASH_SETTINGS) as first, Proxy(first.url) as link:
        url = first.create_database()
        second = Cluster(CRASH_SETTINGS | {"synchronous_standby_names": "*"})
        try:
            second.follow(first, via=link.port)
            first.reconfigure(synchronous_standby_names="*")
            url = url.replace(f":{first.port}/", f":{first.port},{second.host}:{second.port}/")
            faults = {"failover": partial(_fail_over, [first, second], link)}
            yield Target("failover", url, url, faults, first.password, ("failover",))
        finally:
            second.close()


@contextmanager
def http() -> Iterator[Target]:
    with Cluster(CRASH_SETTINGS) as cluster, served_from(cluster) as target:
        yield target


@contextmanager
def served_from(cluster: Cluster) -> Iterator[Target]:
    """A Swarmboard server before a new database of a running cluster."""
    with Server(cluster.create_database()) as server, Proxy(server.url) as proxy:
        faults = {
            "HTTP server killed": lambda round: server.kill_and_start(),
            "server crash": lambda round: _crash(cluster),
            **_network_faults(proxy),
        }
        yield Target("http", server.url, proxy.url, faults, server.token, ("HTTP server killed",))


TARGETS = {
    "sqlite": sqlite,
    "postgres": postgres,
    "pgbouncer": pooled,
    "failover": replicated,
    "http": http,
}


def _crash(cluster: Cluster) -> None:
    """Slow the disk first, so that the crash finds commits that are visible but not yet safe."""
    cluster.reconfigure(commit_delay=_SLOW_FLUSH_MICROSECONDS)
    time.sleep(0.25)
    cluster.crash()
    cluster.settings["commit_delay"] = 0
    cluster.start()


def _fail_over(servers: list[Cluster], link: Proxy, round: "Round") -> None:
    """Cut the standby off first, so that the primary dies with commits that only it has."""
    primary, standby = servers
    link.stall()
    time.sleep(0.25)
    primary.crash()
    link.cut()
    link.resume()
    standby.promote()
    link.server_port = standby.port
    primary.follow(standby, via=link.port)
    servers.reverse()


def _network_faults(proxy: Proxy) -> dict[str, Fault]:
    def set_traps(mishap: Mishap, round: "Round") -> None:
        is_cut = mishap in (Mishap.CUT_BEFORE, Mishap.CUT_AFTER)
        traps = [proxy.trap(mishap, MARKER.encode()) for _ in range(_TRAPS if is_cut else 1)]
        round.wait_until(traps[-1].sprung.is_set, "no commit came through the proxy")
        round.later(round.random.uniform(0, _HANG_SECONDS), traps[-1].released.set)

    return {
        **{f"{mishap} commit": partial(set_traps, mishap) for mishap in Mishap},
        "connections cut": lambda round: proxy.cut(),
        "connections dropped silently": lambda round: proxy.forget(),
    }
