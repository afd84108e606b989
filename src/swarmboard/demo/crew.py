"""Starting, killing and stopping the demo's worker processes."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Self

from swarmboard.model.errors import Unavailable

_SECONDS_TO_STOP = 10


class Crew:
    """Workers by number. Each stops when its input closes, so none outlives the demo."""

    def __init__(self, url: str, board: str, folder: Path, pace: float) -> None:
        self._orders = {"url": url, "board": board, "folder": str(folder), "pace": pace}
        self._workers: dict[int, subprocess.Popen[bytes]] = {}

    def start(self, number: int, *, doomed: bool = False) -> None:
        # -P keeps the current folder, which may be the code under review, off the import path.
        command = [sys.executable, "-P", "-m", "swarmboard.demo.worker"]
        worker = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        self._workers[number] = worker
        assert worker.stdin is not None
        orders = json.dumps({**self._orders, "number": number, "doomed": doomed})
        worker.stdin.write(f"{orders}\n".encode())
        worker.stdin.flush()

    def kill(self, number: int) -> None:
        with self._workers.pop(number) as worker:
            worker.kill()

    def check_alive(self) -> None:
        if all(worker.poll() is not None for worker in self._workers.values()):
            raise Unavailable("The demo's workers have all exited before the work was done.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for number, worker in list(self._workers.items()):
            try:
                worker.communicate(timeout=_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                self.kill(number)
