"""Servers with other roles and settings, standbys, and poolers."""

import pytest

import swarmboard
from devtools.pgbouncer import pgbouncer
from devtools.postgres import Cluster, ask
from devtools.proxy import Mishap, Proxy
from faults.targets import CRASH_SETTINGS
from swarmboard.rules.tickets import Queue
from tests.support.threads import in_thread, race_threads
from tests.support.waiting import PATIENCE, wait_until

# The same as in docs/guarantees.md.
GRANTS = """
GRANT USAGE ON SCHEMA swarmboard TO {0};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA swarmboard TO {0};
"""


def test_a_role_that_cannot_create_tables_is_told_so_and_works_once_they_exist(
    own_server, database
):
    role = database.rpartition("/")[2]
    ask(database, f"CREATE ROLE {role} LOGIN PASSWORD '{own_server.password}'")
    limited = database.replace("//postgres", f"//{role}")
    with pytest.raises(swarmboard.Denied, match="cannot create or migrate the tables"):
        swarmboard.connect(limited)

    swarmboard.connect(database).close()
    with pytest.raises(swarmboard.Denied, match="permission denied for schema swarmboard"):
        swarmboard.connect(limited)

    ask(database, GRANTS.format(role))
    with swarmboard.connect(limited, board="its own") as board:
        board.post("job")
        with board.resume(board.claim().detach()) as step:
            step.put("key", 1)
        board.compact(board.revision())

        ask(database, f"REVOKE INSERT ON swarmboard.log FROM {role}")
        with pytest.raises(swarmboard.Denied):
            board.put("other", 1, version=0)
        assert board.document() == {"key": 1}


def test_behind_pgbouncer_first_opens_updates_and_watches_need_no_setting(own_server, database):
    name = database.rpartition("/")[2]
    ask(database, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    with pgbouncer(own_server) as port:
        pooled = database.replace(f":{own_server.port}/", f":{port}/")

        def count(index):
            with swarmboard.connect(pooled) as board:
                for _ in range(5):
                    board.update("count", lambda n: n + 1, default=0)

        race_threads(6, count)
        with swarmboard.connect(pooled) as board, swarmboard.connect(pooled) as other:
            watched = in_thread(next, board.watch())
            other.update("count", lambda n: n + 1)
            assert watched.result(PATIENCE).value == 31


@pytest.fixture(scope="module")
def servers():
    """A primary, a standby, and the proxy through which that one follows."""
    standby = Cluster(CRASH_SETTINGS)
    with Cluster(CRASH_SETTINGS) as primary, Proxy(primary.url) as link:
        try:
            swarmboard.connect(primary.url).close()
            standby.follow(primary, via=link.port)
            yield primary, standby, link
        finally:
            standby.close()


def test_a_read_that_was_on_its_way_during_a_crash_reports_no_commit_that_was_lost(servers):
    primary, *_ = servers
    url = primary.create_database()
    with Proxy(url) as proxy, swarmboard.connect(proxy.url) as board:
        board.put("key", "first", version=0)
        # What a commit leaves between its early release and its flush.
        ask(
            url,
            """SET synchronous_commit = off; UPDATE swarmboard.boards SET revision = 2;
            UPDATE swarmboard.records SET version = 2, value = '"lost"' WHERE key = 'key'""",
        )
        trap = proxy.trap(Mishap.HANG_AFTER, b"\x03key")
        read = in_thread(board.get, "key")
        assert trap.answered.wait(PATIENCE)
        primary.crash()
        primary.start()
        board.put("other", "another thread makes revision 2 durable", version=0)
        survivor = board.get("key")
        trap.released.set()
        assert read.result(PATIENCE) == survivor


def test_a_change_that_a_crash_erased_leaves_no_cache_that_hides_a_later_lock(postgres_url):
    with swarmboard.connect(postgres_url) as board, swarmboard.connect(postgres_url) as other:
        [(before,)] = ask(postgres_url, "SELECT holds FROM swarmboard.boards")
        other._backend.call(Queue(other._caller, "ticket", ["elsewhere"]))  # takes no revision
        board.put("first", 1, version=0)  # caches the locks, turns and tickets
        ask(postgres_url, "DELETE FROM swarmboard.records WHERE space = 'ticket'")
        ask(postgres_url, f"UPDATE swarmboard.boards SET holds = {before}")
        with other.lock("key"), pytest.raises(swarmboard.Locked):
            board.put("key", 1, version=0)


def test_a_cancelled_wait_for_the_standby_is_not_taken_for_success(servers):
    primary, _, link = servers
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with swarmboard.connect(primary.url, board="cancelled") as board:
        try:
            primary.reconfigure(synchronous_standby_names="*")
            synchronous = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"
            wait_until(lambda: ask(primary.url, synchronous))
            link.stall()
            put = in_thread(board.put, "key", 1, version=0)
            [(first,)] = wait_until(lambda: ask(primary.url, f"SELECT pid {waiting}"))
            ask(primary.url, f"SELECT pg_cancel_backend({first})")
            wait_until(
                lambda: put.done() or ask(primary.url, f"SELECT {waiting} AND pid <> {first}")
            )
            assert not put.done()
        finally:
            link.resume()
            primary.reconfigure(synchronous_standby_names="")
        assert put.result(PATIENCE).version == board.revision() == 1


def test_a_standby_is_not_read_from_and_a_client_says_when_a_failover_lost_commits(servers):
    primary, standby, link = servers
    with (
        Proxy(primary.url) as address,
        swarmboard.connect(address.url) as early,
        swarmboard.connect(address.url) as late,
    ):
        wait_until(lambda: ask(standby.url, "SELECT FROM swarmboard.boards"))
        with pytest.raises(swarmboard.Unavailable, match="standby"):
            swarmboard.connect(standby.url, timeout=0.2)
        link.server_port = standby.port  # from which nothing can be learnt
        link.cut()
        early.put("key", "lost", version=0)
        assert late.get("key").value == "lost"

        address.server_port = standby.port
        address.cut()
        read = in_thread(early.get, "key")
        standby.promote()
        assert isinstance(read.exception(PATIENCE), swarmboard.Rewound)

        # The revision is in use again by the time the other client looks.
        with swarmboard.connect(address.url) as fresh:
            fresh.put("key", "another", version=0)
        with pytest.raises(swarmboard.Rewound, match="lost revision 1"):
            late.put("key", "rests on what was lost", version=1)
