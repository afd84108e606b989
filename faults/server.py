"""A Swarmboard server in a process of its own, which can be killed and started again."""

import multiprocessing
import os
import secrets
import threading
from typing import Self

from devtools.pgbouncer import wait_for_port
from devtools.postgres import free_port

_processes = multiprocessing.get_context("forkserver")


class Server:
    def __init__(self, database_url: str) -> None:
        self._database_url, self._port = database_url, free_port()
        self.token = secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self._port}?token={self.token}"

    def start(self) -> None:
        arguments = (self._database_url, self._port, self.token)
        self._process = _processes.Process(target=_serve, args=arguments)
        self._process.start()
        wait_for_port(self._port)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def kill_and_start(self) -> None:
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


def _serve(database_url: str, port: int, token: str) -> None:
    from swarmboard.server import serve

    threading.Thread(target=_end_with_the_harness, daemon=True).start()
    serve(database_url, port=port, token=token, ready=lambda address, token: None)


def _end_with_the_harness() -> None:
    multiprocessing.parent_process().join()
    os._exit(1)
