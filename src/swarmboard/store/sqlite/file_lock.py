"""A fair queue for the writers of one database file.

SQLite's busy handler sleeps and retries, which starves some writers for seconds. Here a writer
takes the gate, then the lock, then frees the gate, so the one who just committed cannot barge
back in. Both are files of their own: closing any descriptor of the database would drop its locks.
"""

import os
import sys
import threading
from collections.abc import Sequence
from queue import Empty, SimpleQueue

if sys.platform != "win32":
    import fcntl


class FileLock:
    """For one thread at a time. If `acquire` raises or times out, close this and make another."""

    # What `__del__` finds if Ctrl-C cuts `__init__` short.
    _files: Sequence[int] = ()
    _waiter: "_Waiter | None" = None

    def __init__(self, database: str) -> None:
        if sys.platform != "win32":  # there, writers wait for SQLite's own lock
            for suffix in ("gate", "lock"):
                file = os.open(f"{database}-{suffix}", os.O_RDONLY | os.O_CREAT, 0o666)
                self._files = [*self._files, file]

    def acquire(self, timeout: float) -> bool:
        if not self._files:
            return True
        try:
            _take(self._files[0], self._files[1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not timeout:
                fcntl.flock(self._files[0], fcntl.LOCK_UN)
                return False
            # `flock` has no timeout, so a thread does the waiting.
            self._waiter = self._waiter or _Waiter(self._files)
            return self._waiter.acquire(timeout)
        return True

    def release(self) -> None:
        if self._files:
            fcntl.flock(self._files[1], fcntl.LOCK_UN)

    def close(self) -> None:
        files, self._files = self._files, []
        if self._waiter is not None:
            self._waiter.close()
            self._waiter = None
        else:
            _close(files)

    __del__ = close


def _take(gate: int, lock: int, how: int) -> None:
    fcntl.flock(gate, how)
    fcntl.flock(lock, how)
    fcntl.flock(gate, fcntl.LOCK_UN)


def _close(files: Sequence[int]) -> None:
    for file in files:
        # A forked child may share the descriptor, and would keep the lock alive.
        fcntl.flock(file, fcntl.LOCK_UN)
        os.close(file)


class _Waiter:
    """Owns the files from now on, as it may be blocked on them when they are given up."""

    def __init__(self, files: Sequence[int]) -> None:
        self._wanted: SimpleQueue[bool] = SimpleQueue()
        self._granted: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(
            target=self._run, args=(files,), name="swarmboard-lock", daemon=True
        ).start()

    def acquire(self, timeout: float) -> bool:
        self._wanted.put(True)
        try:
            return self._granted.get(timeout=timeout)
        except Empty:
            return False

    def close(self) -> None:
        self._wanted.put(False)

    def _run(self, files: Sequence[int]) -> None:
        try:
            while self._wanted.get():
                _take(files[0], files[1], fcntl.LOCK_EX)
                self._granted.put(True)
        finally:
            _close(files)
