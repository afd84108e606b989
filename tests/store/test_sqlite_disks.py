"""SQLite on disks that fill up and in folders that cannot be written."""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

import apsw
import pytest

import swarmboard
from tests.support.processes import Child

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT = 1, 32
NOBODY = 65534
MIB = 2**20


class RationedDisk:
    """It works for any user on any system. SQLite's cap on pages stands in for the disk's size."""

    def __init__(self, folder):
        self._folder, self._connections, self._room = folder, [], 3 * MIB
        apsw.connection_hooks.append(self._ration)

    def is_possible(self):
        return True

    def leave(self, room):
        self._room = room
        for connection in set(self._connections) & set(apsw.connections()):
            self._ration(connection)

    def protect(self):
        for path in (*self._folder.iterdir(), self._folder):
            path.chmod(0o555)
        if os.geteuid() == 0:  # permissions do not bind root
            os.seteuid(NOBODY)

    def _ration(self, connection):
        self._connections.append(connection)
        connection.pragma("max_page_count", max(1, self._room // 2048))


class MountedDisk:
    """A real small disk that only this process sees. It needs user namespaces."""

    def __init__(self, folder):
        self._folder, self._libc = folder, ctypes.CDLL(None)

    def is_possible(self):
        user, group = os.getuid(), os.getgid()
        if sys.platform != "linux" or self._libc.unshare(CLONE_NEWUSER | CLONE_NEWNS):
            return False
        try:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {user} 1")
            Path("/proc/self/gid_map").write_text(f"0 {group} 1")
        except OSError:
            return False
        return self._mount(0)

    def leave(self, room):
        (self._folder / "ballast").write_bytes(bytes(3 * MIB - room))

    def protect(self):
        assert self._mount(MS_REMOUNT | MS_RDONLY)

    def _mount(self, flags):
        place, flags = bytes(self._folder), ctypes.c_ulong(flags)
        return not self._libc.mount(b"none", place, b"tmpfs", flags, b"size=3m")


def fill_the_disk(disk, folder):
    disk.leave(2 * MIB)
    with swarmboard.connect(folder / "board.db") as board:
        kept = []
        with pytest.raises(swarmboard.Unavailable, match="disk is full.*Nothing was written"):
            for number in range(100):
                kept.append(board.put(f"key/{number:03}", "x" * 100_000, version=0))
        assert kept and board.scan() == kept
        disk.leave(3 * MIB)
        kept.append(board.put("later", "x" * 100_000, version=0))
    with swarmboard.connect(folder / "board.db") as board:
        assert board.scan() == kept
        assert board.revision() == len(kept)


def start_on_a_full_disk(disk, folder):
    disk.leave(0)
    with pytest.raises(swarmboard.Unavailable, match="disk is full"):
        swarmboard.connect(folder / "board.db")
    disk.leave(3 * MIB)
    with swarmboard.connect(folder / "board.db") as board:
        assert board.put("key", 1, version=0).version == 1


def make_it_read_only(disk, folder):
    swarmboard.connect(folder / "board.db").close()
    disk.protect()
    for name in ("board.db", "new.db", "new/board.db"):
        with pytest.raises(swarmboard.Unavailable, match="must both be writable"):
            swarmboard.connect(folder / name)


def on_own_disk(parent, kind, scenario, folder):
    disk = kind(folder)
    if is_possible := disk.is_possible():
        scenario(disk, folder)
    return is_possible


def ran(kind, scenario):
    # Not `tmp_path`, which another user cannot enter.
    with (
        tempfile.TemporaryDirectory() as folder,
        Child(on_own_disk, kind, scenario, Path(folder)) as child,
    ):
        return child.result()


@pytest.mark.parametrize("scenario", [fill_the_disk, start_on_a_full_disk, make_it_read_only])
def test_a_disk_that_takes_no_writes_is_named_and_loses_nothing(scenario):
    assert ran(RationedDisk, scenario)
    ran(MountedDisk, scenario)  # as well, where the system allows it
