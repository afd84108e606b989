"""SQLite's files: failing writes, files that go away, and processes that race for them."""

import os
import resource
import shutil
import signal
import threading
from contextlib import closing
from pathlib import Path

import apsw
import pytest

import swarmboard
from swarmboard.model.values import NULL
from swarmboard.rules.command import Caller
from swarmboard.rules.state import Put
from swarmboard.rules.tickets import Queue, Turn
from swarmboard.store import forks
from swarmboard.store.sqlite import identity, mounts
from swarmboard.store.sqlite import store as sqlite_store
from tests.support.processes import Child, race_processes
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, wait_until


def read_while_writes_fail(parent, url):
    with swarmboard.connect(url) as board:
        board.put("brief", 1, version=0, ttl=0.001)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        with pytest.raises(swarmboard.Unavailable):
            wait_until(lambda: board.get("brief") is None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert board.get("brief") is None


def test_a_read_is_not_left_in_doubt_when_the_disk_fails_under_an_expiry(sqlite_url):
    with Child(read_while_writes_fail, sqlite_url) as child:
        child.result()


def hold_open(parent, url):
    with swarmboard.connect(url) as board:
        board.put("old", 1, version=0)
        parent.send()
        parent.receive()
        with pytest.raises(swarmboard.Unavailable, match="deleted or replaced") as raised:
            board.put("lost", 1, version=0)
        assert raised.value.permanent


def test_a_deleted_file_is_noticed_and_a_new_one_starts_clean_beside_its_old_user(sqlite_url):
    with Child(hold_open, sqlite_url) as child:
        child.receive()
        Path(sqlite_url).unlink()
        with swarmboard.connect(sqlite_url) as board:
            board.put("new", 1, version=0)
            child.send()
            child.result()
            board.put("newer", 2, version=0)
    with swarmboard.connect(sqlite_url) as board:
        assert board.document() == {"new": 1, "newer": 2}


def test_a_deleted_log_is_noticed_before_a_commit_goes_into_it(sqlite_url):
    with Child(hold_open, sqlite_url) as child:
        child.receive()
        Path(f"{sqlite_url}-wal").unlink()
        child.send()
        child.result()


@pytest.fixture
def settled(tmp_path, monkeypatch):
    """A board that has been open for long enough to go by its folder's stamp."""
    monkeypatch.setattr(identity, "_TRUSTED_SECONDS", 10**6)
    with swarmboard.connect(tmp_path / "upper" / "folder" / "board.db") as board:
        known = board._backend.store._writing.identity
        wait_until(lambda: board.update("key", str) and known._log_seen_at == (known.check() or 0))
        yield board


@pytest.mark.parametrize("moved", ["upper/folder/board.db", "upper/folder", "upper"])
def test_a_board_that_has_long_been_open_notices_a_move(settled, tmp_path, moved):
    (tmp_path / moved).rename(tmp_path / "elsewhere")
    if moved == "upper":
        settled._backend.store._writing.identity._open.trusted_until = 0  # as time passes
    for call in (lambda: settled.get("key"), lambda: settled.put("lost", 1, version=0)):
        with pytest.raises(swarmboard.Unavailable, match="deleted or replaced"):
            call()


def test_a_deleted_log_is_noticed_after_the_files_have_moved_to_a_new_folder(settled, tmp_path):
    folder, known = tmp_path / "upper/folder", settled._backend.store._writing.identity
    old = folder.rename(tmp_path / "old")
    folder.mkdir()
    for file in old.iterdir():
        file.rename(folder / file.name)
    wait_until(lambda: settled.update("key", str) and known._log_seen_at == (known.check() or 0))
    (folder / "board.db-wal").unlink()
    with pytest.raises(swarmboard.Unavailable, match="-wal' was deleted"):
        settled.put("lost", 1, version=0)


def test_no_descriptor_of_the_folder_outlasts_a_fork_or_the_board(settled, tmp_path):
    def is_open():
        return tmp_path / "upper/folder" in map(Path.resolve, Path("/proc/self/fd").iterdir())

    store = settled._backend.store
    assert is_open()
    store.before_fork()
    is_carried = is_open()
    store.after_fork_in_parent()
    assert not is_carried
    wait_until(lambda: settled.get("key") and is_open())
    settled.close()
    assert not is_open()


def test_a_read_does_not_hide_a_deleted_log_from_the_next_write(settled, tmp_path):
    (tmp_path / "upper/folder/board.db-wal").unlink()
    wait_until(settled._backend.store._writing.identity.check)
    with pytest.raises(swarmboard.Unavailable, match="-wal' was deleted"):
        settled.put("lost", 1, version=0)


def test_a_replaced_file_is_noticed_and_never_meets_the_old_files_log(sqlite_url, tmp_path):
    with swarmboard.connect(tmp_path / "backup.db") as backup:
        backup.put("restored", 1, version=0)
    with Child(hold_open, sqlite_url) as child:
        child.receive()
        (tmp_path / "backup.db").replace(sqlite_url)
        child.send()
        child.result()
    with pytest.raises(swarmboard.Unavailable, match="delete the -wal and -shm files"):
        swarmboard.connect(sqlite_url)
    for suffix in ("wal", "shm"):
        Path(f"{sqlite_url}-{suffix}").unlink()
    with swarmboard.connect(sqlite_url) as board:
        assert board.document() == {"restored": 1}


def test_a_folder_that_is_copied_after_a_crash_keeps_the_commits_in_its_log(tmp_path):
    with Child(hold_open, tmp_path / "first/board.db") as child:
        child.receive()
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    with swarmboard.connect(tmp_path / "second/board.db") as board:
        assert board.document() == {"old": 1}


def test_open_work_holds_up_no_checkpoint_and_every_connection_waits_for_the_disk(
    sqlite_url, monkeypatch
):
    connections = []
    monkeypatch.setattr(apsw, "connection_hooks", [connections.append])
    swarmboard.connect(sqlite_url).close()
    connections.clear()
    with swarmboard.connect(sqlite_url) as board:
        board.post_many("job", [1, 2])
        tx, watch = board.transaction(), board.watch(after=0)
        assert (tx.scan(), next(watch).revision) == ([], 1)
        board.put("key", 1, version=0)
        settings = {(each.pragma("synchronous"), each.pragma("fullfsync")) for each in connections}
        assert settings == {(2, 1)}  # FULL, and on macOS too
        with closing(apsw.Connection(sqlite_url)) as other:
            assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").get == (0, 0, 0)


def open_first(index, start, folder):
    for attempt in range(2):
        start()
        with swarmboard.connect(folder / f"{attempt}.db") as board:
            board.put(f"key/{index}", index, version=0)


def test_32_simultaneous_first_opens_all_succeed(tmp_path):
    race_processes(32, open_first, tmp_path)
    for attempt in range(2):
        with swarmboard.connect(tmp_path / f"{attempt}.db") as board:
            assert board.revision() == len(board.scan()) == 32


def freeze_in_a_commit(parent, url):
    apply = sqlite_store.apply

    def apply_and_freeze(*arguments):
        parent.send()
        parent.freeze()
        return apply(*arguments)

    with swarmboard.connect(url) as board:
        sqlite_store.apply = apply_and_freeze
        board.put("frozen", 1, version=0)


def test_a_process_frozen_in_a_commit_stops_writers_for_their_timeout_and_no_reader(sqlite_url):
    with swarmboard.connect(sqlite_url, timeout=0.2) as board:
        with Child(freeze_in_a_commit, sqlite_url) as child:
            child.receive()
            with pytest.raises(swarmboard.Unavailable, match="may be frozen"):
                board.put("key", 1, version=0)
            assert board.revision() == 0
        with swarmboard.connect(sqlite_url) as patient:
            assert patient.put("key", 1, version=0).version == 1


def test_a_writer_that_skips_the_queue_sees_every_other_write_and_queues_when_it_meets_one(
    sqlite_url, monkeypatch
):
    monkeypatch.setattr("swarmboard.store.sqlite.writing._UNQUEUED_SECONDS", 3600)
    with swarmboard.connect(sqlite_url, timeout=0.2) as board:
        with swarmboard.connect(sqlite_url) as other:
            writers = [board, board, board, other, board, other, other, board] * 5
            lengths = [writer.append("stream", [1]) for writer in writers]
            assert lengths == list(range(1, board.revision() + 1))
            with other.lock("stream"), pytest.raises(swarmboard.Locked):
                board.append("stream", [1])
        with closing(apsw.Connection(sqlite_url)) as frozen:
            frozen.execute("BEGIN IMMEDIATE")
            with pytest.raises(swarmboard.Unavailable, match="may be frozen"):
                board.append("stream", [1])
        assert board.append("stream", [1]) == 41


def test_a_new_connection_does_not_trust_what_the_last_one_knew(sqlite_url):
    """Ctrl-C in a fork can leave it just closed. Each connection counts its versions anew."""
    with swarmboard.connect(sqlite_url) as board, swarmboard.connect(sqlite_url) as other:
        disconnect = board._backend.store._writer.disconnect
        version = board.put("ours", 0, version=0).version
        disconnect()
        board.put("ours", 1, version=version)
        disconnect()
        version = board.get("ours").version
        other._backend.call(Queue(Caller("other"), "ticket", ["ours"]))  # takes no revision
        with pytest.raises(swarmboard.Conflict, match="turn"):
            board._backend.call(Put(Caller("a"), "ours", version, NULL, turn=Turn()))


def write_until_interrupted(parent, url):
    with swarmboard.connect(url, timeout=10 * PATIENCE) as board:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            board.put("key", 1, version=0)
    parent.send("interrupted")


def test_ctrl_c_ends_a_wait_for_a_writer_that_holds_only_sqlites_lock(sqlite_url):
    swarmboard.connect(sqlite_url).close()
    with closing(apsw.Connection(sqlite_url)) as frozen:
        frozen.execute("BEGIN IMMEDIATE")
        with Child(write_until_interrupted, sqlite_url) as child:
            assert child.receive() == "interrupted"


def append_and_freeze(parent, url):
    with swarmboard.connect(url) as board:
        for number in range(20):
            board.append("stream", [number])
        parent.send()
        parent.freeze()


def test_commits_survive_a_kill_with_the_room_made_for_more_behind_them(sqlite_url):
    with Child(append_and_freeze, sqlite_url) as child:
        child.receive()
    with open(f"{sqlite_url}-wal", "rb") as log:  # noqa: PTH123
        assert log.read().endswith(bytes(100_000))
    with swarmboard.connect(sqlite_url) as board:
        assert [item.value for item in board.read("stream")] == list(range(20))


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_file_on_a_network_file_system_is_refused_with_the_reason(tmp_path, monkeypatch, kind):
    table = tmp_path / "mounts"
    table.write_text(
        "/dev/sda1 / ext4 rw 0 0\n"
        f"server:/ {tmp_path}/my\\040share {kind} rw 0 0\n"
        f"/dev/sdb1 {tmp_path}/my\\040share/local ext4 rw 0 0\n"
        "/dev/sdc1 /odd\x0cname ext4 rw 0 0\n"
    )
    monkeypatch.setattr(mounts, "MOUNT_TABLE", table)
    (tmp_path / "link").symlink_to("my share")
    for path in ("my share/board.db", "link/board.db"):
        with pytest.raises(swarmboard.Invalid, match=rf"network file system \({kind}\)"):
            swarmboard.connect(tmp_path / path)
    assert not (tmp_path / "my share").exists()
    for path in ("my share/local/board.db", "my share 2/board.db"):
        swarmboard.connect(tmp_path / path).close()


def test_a_long_read_that_starts_during_a_fork_is_not_carried_across(sqlite_url, monkeypatch):
    with swarmboard.connect(sqlite_url) as board:
        store, opened, forked = board._backend.store, [], threading.Event()

        def connect_during_a_fork(connect=store._connect):
            opened.append(connect())
            wait_until(forks._lock.locked)
            return opened[0]

        def read():
            with closing(store.snapshot(board._backend.board, ["SELECT $1"])) as rows:
                next(rows, None)
                forked.wait(PATIENCE)

        monkeypatch.setattr(store, "_connect", connect_during_a_fork)
        reading = in_thread(read)
        wait_until(lambda: opened)
        forks._before()
        try:
            with pytest.raises(apsw.ConnectionClosedError):
                opened[0].execute("SELECT 1")
        finally:
            forks._after(in_child=False)
            forked.set()
        assert isinstance(reading.exception(PATIENCE), swarmboard.Unavailable | None)


def fork_under_ctrl_c(parent, url):
    with swarmboard.connect(url) as board:
        slot = board._backend.store._readers.slots[0]

        def interrupted():
            del slot.disconnect
            raise KeyboardInterrupt

        slot.disconnect = interrupted
        if not (child := os.fork()):
            os._exit(slot.connection is not None)
        assert os.waitpid(child, 0)[1] == 0
        assert in_thread(board.put, "key", 1, version=0).result(PATIENCE).version == 1


def test_ctrl_c_while_a_fork_waits_carries_no_connection_across_and_leaves_no_lock(sqlite_url):
    with Child(fork_under_ctrl_c, sqlite_url) as child:
        child.result()
