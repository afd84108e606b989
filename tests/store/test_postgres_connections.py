"""Connections that end, hang or are refused, through a proxy on loopback."""

import logging
import traceback
from contextlib import closing

import pytest

import swarmboard
from devtools.postgres import ask, free_port
from devtools.proxy import Mishap, Proxy
from swarmboard.engine import pulse
from swarmboard.store.postgres.listener import Listener
from tests.support.processes import Child
from tests.support.threads import in_thread, race_threads
from tests.support.waiting import PATIENCE, wait_until

OTHER_SESSIONS = """
FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'swarmboard'
"""


def hurry(board, *, call=PATIENCE, reply=PATIENCE):
    """Shorten the timeouts only now, so that a busy machine cannot fail the preparations."""
    store = board._backend.store
    store._timeout, store._reply_timeout = call, reply


def test_a_commit_and_a_claim_return_their_real_outcome_when_the_connection_dies(proxy):
    with swarmboard.connect(proxy.url, agent="claimer") as board:
        for number, mishap in enumerate([Mishap.CUT_BEFORE, Mishap.CUT_AFTER], 1):
            traps = [proxy.trap(mishap, b"marked")]
            assert board.append("stream", ["marked"]) == number
            task = board.post("job")
            traps.append(proxy.trap(mishap, b"claimer"))
            step = board.claim("job")
            traps.append(proxy.trap(mishap, b"marked"))
            step.complete("marked")
            assert all(trap.sprung.is_set() for trap in traps)
            assert [attempt.outcome for attempt in board.attempts(task.id)] == ["completed"]
        assert board.revision() == 8


def test_a_commit_that_hung_lands_once_even_if_the_first_copy_arrives_later(proxy):
    with swarmboard.connect(proxy.url) as board:
        hurry(board, reply=0.3)
        trap = proxy.trap(Mishap.HANG_BEFORE, b"marked")
        board.post("job", "marked", id="only")
        board.cancel("only")
        board.put("other", 1, version=0)
        board.compact(board.revision())  # so that nothing but the receipt stops the copy
        trap.released.set()
        assert trap.answered.wait(PATIENCE)
        assert board.revision() == 3


def test_calls_end_while_the_server_hangs_and_work_again_after(proxy):
    with swarmboard.connect(proxy.url) as board:
        hurry(board, call=0.3, reply=0.3)

        def read(index):
            with pytest.raises(swarmboard.Unavailable, match="Nothing was written"):
                board.get("key")

        proxy.stall()
        race_threads(200, read)  # one after another, they would outlast the test's patience
        proxy.resume()
        hurry(board)
        assert board.revision() == 0


@pytest.mark.parametrize("then", ["the server stays away", "the login is refused"])
def test_a_commit_whose_reply_was_lost_is_never_reported_as_unwritten(own_server, proxy, then):
    name = proxy.url.rpartition("/")[2]
    ask(own_server.url, f"CREATE ROLE {name} SUPERUSER LOGIN PASSWORD '{own_server.password}'")
    with swarmboard.connect(proxy.url.replace("//postgres", f"//{name}")) as board:
        board.put("warm", 1, version=0)
        hurry(board, call=0.3)
        if then == "the login is refused":
            ask(own_server.url, f"ALTER ROLE {name} PASSWORD 'another'")
        else:
            proxy.server_port = free_port()
        proxy.trap(Mishap.CUT_AFTER, b"marked")
        with pytest.raises(swarmboard.OutcomeUnknown):
            board.put("key", "marked", version=0)


def test_a_read_is_not_left_in_doubt_by_an_expiry_that_it_commits(proxy):
    with swarmboard.connect(proxy.url) as board:
        board.put("brief", 1, version=0, ttl=0.001)
        hurry(board, call=0.3)
        trap = proxy.trap(Mishap.CUT_AFTER, b"expired")
        proxy.server_port = free_port()
        with pytest.raises(swarmboard.Unavailable):
            wait_until(lambda: board.get("brief") is None)
        assert trap.sprung.is_set()


def test_the_next_call_works_after_the_server_closed_an_idle_connection(database):
    with swarmboard.connect(database) as board:
        assert ask(database, f"SELECT pg_terminate_backend(pid, 10000) {OTHER_SESSIONS}")
        assert board.put("key", 1, version=0).version == 1


def test_idle_workers_and_watchers_are_woken_by_hints_again_after_a_restart(
    own_server, database, monkeypatch
):
    monkeypatch.setattr(pulse, "_SLOW_POLL", 10 * PATIENCE)
    monkeypatch.setattr("swarmboard.client.sync.waiting._LONGEST_NAP", 10 * PATIENCE)
    listening = f"SELECT {OTHER_SESSIONS} AND query LIKE '%LISTEN%'"
    with swarmboard.connect(database) as board, swarmboard.connect(database) as other:
        watched = in_thread(next, board.watch())
        claimed = in_thread(board.claim, "job", wait=None)
        wait_until(lambda: ask(database, listening))
        own_server.restart()
        wait_until(lambda: ask(database, listening))
        task = other.post("job")
        assert watched.result(PATIENCE).task == claimed.result(PATIENCE).task.id == task.id


def test_an_outage_and_its_end_are_each_logged_once(own_server, database, monkeypatch, caplog):
    monkeypatch.setattr("swarmboard.store.postgres.store._QUIET_SECONDS", 0)
    with swarmboard.connect(database, timeout=PATIENCE) as board:
        own_server.stop()
        try:
            put = in_thread(board.put, "key", 1, version=0)
            wait_until(lambda: caplog.messages)
        finally:
            own_server.start()
        assert put.result(PATIENCE).version == 1
    away, back = caplog.messages
    assert away.startswith("Trying again") and "PostgreSQL cannot be used" in away
    assert back == "PostgreSQL is back."


def test_interrupting_a_busy_listener_never_blocks():
    with closing(Listener(connect=None, board=1)) as listener:
        in_thread(lambda: [listener.interrupt() for _ in range(20_000)]).result(PATIENCE)


def claim_when_told(parent, url):
    with swarmboard.connect(url, agent="sleeper") as board:
        board.revision()
        parent.send()
        parent.receive()
        board.claim("job")


def test_a_client_that_never_reads_a_large_reply_delays_nobody(database, proxy):
    with swarmboard.connect(database) as board:
        board.post("job", "x" * 15_000_000, locks=["path"])
        with Child(claim_when_told, proxy.url) as child:
            child.receive()
            trap = proxy.trap(Mishap.HANG_AFTER, b"sleeper")
            child.send()
            assert trap.answered.wait(PATIENCE)
            assert board.put("key", 1, version=0).version == 2
            trap.released.set()


def commit_for_ever(parent, url):
    with swarmboard.connect(url) as board:
        parent.send()
        while True:
            board.post("job")
            with board.resume(board.claim("job").detach()) as step:
                step.append("stream", [1])


def test_a_client_frozen_at_any_point_delays_nobody(database):
    with swarmboard.connect(database) as board, Child(commit_for_ever, database) as child:
        child.receive()
        for _ in range(30):
            child.freeze(database)
            length = board.append("stream", [2])
            child.thaw()
            wait_until(lambda length=length: board.length("stream") > length)


def test_open_work_holds_no_snapshot_that_would_bloat_the_tables(database):
    with swarmboard.connect(database) as board:
        board.post_many("job", [1, 2])
        step, tx, watch = board.claim(), board.transaction(), board.watch(after=0)
        assert (step.get("key"), tx.scan(), next(watch).revision) == (None, [], 1)
        wait_until(lambda: ask(database, f"SELECT DISTINCT state {OTHER_SESSIONS}") == [("idle",)])


def test_text_is_utf8_whatever_the_environment_asks_for(database, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with swarmboard.connect(database) as board:
        board.put("é/鍵", "値", version=0)
    assert ask(f"{database}?client_encoding=utf8", "SELECT key FROM swarmboard.entries") == [
        ("é/鍵",)
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "postgresql://postgres:hunter2@{live}/postgres",
        "postgresql://postgres:hunter2@{dead}/postgres",
        "postgresql://postgres@{live}/postgres?password=hunter2",
        "postgresql://postgres:x@hunter2@{live}/postgres",
        "postgresql://postgres:hunter2/x@{live}/postgres",
        "postgresql://postgres:hunter2%zz@{live}/postgres",
        "postgresql://postgres:hunter2@{live}/postgres?nonsense=1",
        "postgresql://postgres:hunter2@{live}/postgres?sslmode=nonsense",
        "postgresql:/postgres:hunter2@{live}/postgres",
        "postgresql//postgres:hunter2@{live}/postgres",
        "postgres_:hunter2@{live}/postgres",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_is_in_no_error_log_line_or_file_name(
    own_server, spelling, caplog, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    with Proxy(own_server.url) as dead, pytest.raises(swarmboard.Error) as raised:
        dead.server_port = free_port()
        url = spelling.format(live=f"127.0.0.1:{own_server.port}", dead=f"127.0.0.1:{dead.port}")
        swarmboard.connect(url, timeout=0.05)
    shown = [*traceback.format_exception(raised.value), repr(vars(raised.value)), caplog.text]
    assert "hunter2" not in "".join(shown)
    assert not list(tmp_path.iterdir())


def test_a_password_is_in_no_repr(own_server, database):
    with swarmboard.connect(database) as board, board.lock("path") as held:
        board.post("job")
        for shown in (board, held, board.claim(), board.transaction(), board.watch()):
            assert own_server.password not in repr(shown) + repr(vars(shown))


def test_a_password_with_an_at_sign_and_a_slash_is_not_taken_for_an_address(own_server):
    live = f"127.0.0.1:{own_server.port}"
    with pytest.raises(swarmboard.Invalid, match="percent-encoded"):
        swarmboard.connect(f"postgresql://postgres:x@{live}/hunter2@{live}/postgres")


def test_a_wrong_password_is_denied_whatever_letters_it_has(own_server):
    with pytest.raises(swarmboard.Denied):
        swarmboard.connect(own_server.url.replace(own_server.password, "a"))


@pytest.mark.parametrize(
    ("upkeep", "statement"),
    [
        (lambda board: board.compact(2), b"floor = "),
        (lambda board: board.fork("copy"), b"'fork'"),
    ],
)
def test_upkeep_whose_reply_was_lost_is_never_reported_as_unwritten(proxy, upkeep, statement):
    with swarmboard.connect(proxy.url) as board:
        board.put("key", 2, version=board.put("key", 1, version=0).version)
        hurry(board, call=0.3)
        proxy.server_port = free_port()
        trap = proxy.trap(Mishap.CUT_AFTER, statement)
        with pytest.raises(swarmboard.OutcomeUnknown) as raised:
            upkeep(board)
        assert trap.sprung.is_set()
        assert "Nothing was written" not in str(raised.value)
