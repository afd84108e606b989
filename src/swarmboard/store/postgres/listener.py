"""Hints from LISTEN, on a connection of its own."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress

import psycopg

from swarmboard.model.batch import Head, Topic
from swarmboard.model.errors import Unavailable
from swarmboard.model.values import decode
from swarmboard.store.postgres.connection import Connection


class Listener:
    def __init__(self, connect: Callable[[], Connection], board: int) -> None:
        self._connect, self._board = connect, board
        self._connection: Connection | None = None
        self._topics = 0
        self._interruptions, self._interrupter = socket.socketpair()
        self._interrupter.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._interruptions, selectors.EVENT_READ)

    def wait(self, topics: int, timeout: float) -> Head | None:
        try:
            if self._connection is None or topics != self._topics:
                # Returning at once has the caller read what came before the LISTEN.
                self._listen(topics)
                return None
            payloads = self._connection.notifications()
            if not payloads:
                self._sleep(timeout)
                payloads = self._connection.notifications()
            return Head(*decode(payloads[-1])) if payloads else None
        except psycopg.Error:
            self._disconnect()
            # Hints come before the flush, so a crash may have taken back the last ones.
            raise Unavailable("The connection that listens for changes was lost.") from None

    def interrupt(self) -> None:
        with suppress(OSError):  # already closed, or full of earlier ones
            self._interrupter.send(b"!")

    def close(self) -> None:
        self._disconnect()
        self._selector.close()
        self._interruptions.close()
        self._interrupter.close()

    def _listen(self, topics: int) -> None:
        if self._connection is None:
            self._connection = self._connect()
            self._socket = self._connection.fileno()
            self._selector.register(self._socket, selectors.EVENT_READ)
        # Every hint carries all the counters, so the widest channel is enough.
        wanted = [Topic.CHANGE] if topics & Topic.CHANGE else list(Topic(topics))
        channels = (f"LISTEN swarmboard_{self._board}_{topic.value}" for topic in wanted)
        self._connection.script(";".join(["UNLISTEN *", *channels]))
        self._topics = topics

    def _sleep(self, timeout: float) -> None:
        if any(key.fileobj is self._interruptions for key, _ in self._selector.select(timeout)):
            self._interruptions.recv(4096)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._selector.unregister(self._socket)
            self._connection.close()
            self._connection = None
