"""Hints of change from a server. One long poll serves all the waiters of a connection."""

import socket
from contextlib import suppress

from swarmboard.client.remote.encoding import declared_for, request_of, result_of
from swarmboard.client.remote.requests import Counters, Follow
from swarmboard.client.remote.sender import Patience, Sender
from swarmboard.model.batch import NEVER, Head, Topic
from swarmboard.model.errors import Unavailable


class Follower:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._seen = Counters(-1, -1, -1)
        self._waiting_on: socket.socket | None = None
        self._interrupted = False

    def head(self) -> Head:
        return self._follow(Follow())

    def wait(self, topics: int, timeout: float) -> Head | None:
        counters = zip(
            Topic, (self._seen.changes, self._seen.work, self._seen.releases), strict=True
        )
        changes, work, releases = (seen if topics & topic else None for topic, seen in counters)
        try:
            return self._follow(Follow(changes, work, releases, timeout))
        except Unavailable:
            if self._interrupted:
                return None
            raise
        finally:
            self._interrupted = False

    def interrupt(self) -> None:
        self._interrupted = True
        if (waiting_on := self._waiting_on) is not None:
            with suppress(OSError):
                socket.socket.shutdown(waiting_on, socket.SHUT_RDWR)  # beneath TLS, if any

    def close(self) -> None:
        """It has no connection of its own."""

    def _follow(self, follow: Follow) -> Head:
        sender, declared = self._sender, declared_for(follow)
        with sender.transport.connection() as connection:
            self._waiting_on = connection.sock if follow.wait else None
            try:
                follow.wait = 0 if self._interrupted else follow.wait
                path, body = f"{declared.name}?{sender.query}", request_of(declared, follow)
                timeout = follow.wait + Patience(sender.timeout).timeout
                reply = sender.transport.start(connection, path, body, timeout)
                seen = self._seen = result_of(declared, sender.transport.finish(reply))
            finally:
                self._waiting_on = None
            if self._interrupted:
                connection.close()
        # The server acts on what expires, so here no alarm is ever due.
        return Head(0, 0, 0, 0, NEVER, seen.changes, seen.work, seen.releases)
