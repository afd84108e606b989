"""Run beside `work`, it kills the programs that are left if `work` is killed.

Each line of its input is the id of a process group that has started, or its negative for one that
has ended. The input ends when `work` does, however that happens.
"""

import os
import signal
import sys
from contextlib import suppress


def kill_group(leader: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def _reap() -> None:
    running: set[int] = set()
    for leader in map(int, sys.stdin):
        if leader > 0:
            running.add(leader)
        else:
            running.discard(-leader)
    for leader in running:
        kill_group(leader)


if __name__ == "__main__":
    _reap()
