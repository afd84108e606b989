"""SQLite on disks that fill up, folders that cannot be written, and files that go away."""

import ctypes
import os
import resource
import shutil
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

import swarmboard
from swarmboard.store.sqlite import mounts
from swarmboard.store.sqlite import store as sqlite_store
from tests.support.processes import Child, race_processes
from tests.support.waiting import wait_until

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT = 1, 32

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it mounts a file system")


def mount(folder, flags=0):
    """A small disk that only this process sees, which needs no privileges."""
    libc = ctypes.CDLL(None, use_errno=True)
    if not flags:
        user, group = os.getuid(), os.getgid()
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNS):
            return False
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    return not libc.mount(b"none", bytes(folder), b"tmpfs", ctypes.c_ulong(flags), b"size=3m")


def on_own_disk(parent, scenario, folder):
    if is_mounted := mount(folder):
        scenario(folder)
    return is_mounted


def fill_the_disk(folder):
    ballast = folder / "ballast"
    ballast.write_bytes(bytes(2**20))
    with swarmboard.connect(folder / "board.db") as board:
        kept = []
        with pytest.raises(swarmboard.Unavailable, match="disk is full.*Nothing was written"):
            for number in range(100):
                kept.append(board.put(f"key/{number:03}", "x" * 100_000, version=0))
        assert kept and board.scan() == kept
        ballast.unlink()
        kept.append(board.put("later", 1, version=0))
    with swarmboard.connect(folder / "board.db") as board:
        assert board.scan() == kept
        assert board.revision() == len(kept)


def start_on_a_full_disk(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "ballast").write_bytes(bytes(2**22))
    with pytest.raises(swarmboard.Unavailable, match="disk is full"):
        swarmboard.connect(folder / "board.db")
    (folder / "ballast").unlink()
    with swarmboard.connect(folder / "board.db") as board:
        assert board.put("key", 1, version=0).version == 1


def make_it_read_only(folder):
    swarmboard.connect(folder / "board.db").close()
    assert mount(folder, MS_REMOUNT | MS_RDONLY)
    for name in ("board.db", "new.db", "new/board.db"):
        with pytest.raises(swarmboard.Unavailable, match="must both be writable"):
            swarmboard.connect(folder / name)


@on_linux
@pytest.mark.parametrize("scenario", [fill_the_disk, start_on_a_full_disk, make_it_read_only])
def test_a_disk_that_takes_no_writes_is_named_and_loses_nothing(tmp_path, scenario):
    with Child(on_own_disk, scenario, tmp_path) as child:
        if not child.result():
            pytest.skip("this system allows no user namespaces")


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
