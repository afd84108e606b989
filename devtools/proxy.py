"""A loopback TCP proxy that loses, holds back and cuts what passes through it."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self
from urllib.parse import urlsplit

HOST = "127.0.0.1"


class Mishap(StrEnum):
    CUT_BEFORE = "cut before"  # the request is lost, and the connection ends
    CUT_AFTER = "cut after"  # the request arrives, its reply is lost, and the connection ends
    HANG_BEFORE = "hang before"  # the request is held until the trap is released
    HANG_AFTER = "hang after"  # the request arrives, and its reply is held likewise


@dataclass
class Trap:
    """A mishap that waits for the next request with `marker` in it."""

    mishap: Mishap
    marker: bytes
    sprung: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    #: The server has replied to the request, or has closed the connection.
    answered: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Stands before the loopback server of a URL. Clients use `proxy.url` instead."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        #: Where new connections go.
        self.server_port = parts.port
        self._listener = socket.create_server((HOST, 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.url = url.replace(f":{parts.port}", f":{self.port}", 1)
        self._lock = threading.Lock()
        self._traps: list[Trap] = []
        self._links: set[_Link] = set()
        self._flowing = threading.Event()
        self._flowing.set()
        _spawn(self._accept)

    def trap(self, mishap: Mishap, marker: bytes) -> Trap:
        trap = Trap(mishap, marker)
        with self._lock:
            self._traps.append(trap)
        return trap

    def stall(self) -> None:
        """Pass nothing on, for new connections too, until `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    def cut(self) -> None:
        """End every open connection."""
        for link in self._links.copy():
            link.cut()

    def forget(self) -> None:
        """Leave every open connection silent for good, as a firewall that drops it does."""
        for link in self._links.copy():
            link.is_forgotten = True

    def reset(self) -> None:
        """Remove the traps that have not sprung."""
        with self._lock:
            self._traps.clear()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.resume()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _accept(self) -> None:
        with suppress(OSError):  # closed
            while True:
                _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.socket() as server:
            server.connect((HOST, self.server_port))
            link = _Link(client, server)
            self._links.add(link)
            requests = _spawn(self._pass_requests, link)
            try:
                self._pass_replies(link)
            finally:
                link.cut()
                requests.join()
                self._links.discard(link)

    def _pass_requests(self, link: "_Link") -> None:
        with suppress(OSError):
            while data := self._receive(link, link.client):
                if trap := self._take_trap(data):
                    link.trap = trap
                    trap.sprung.set()
                    if trap.mishap is Mishap.CUT_BEFORE:
                        link.cut()
                        return
                    if trap.mishap is Mishap.HANG_BEFORE:
                        trap.released.wait()
                link.server.sendall(data)
        with suppress(OSError):
            link.server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, link: "_Link") -> None:
        while data := self._receive(link, link.server):
            trap, link.trap = link.trap, None
            if trap:
                trap.answered.set()
                if trap.mishap is Mishap.CUT_AFTER:
                    return
                if trap.mishap is Mishap.HANG_AFTER:
                    trap.released.wait()
            link.client.sendall(data)
        if link.trap:
            link.trap.answered.set()

    def _receive(self, link: "_Link", source: socket.socket) -> bytes:
        while (data := source.recv(1 << 16)) and link.is_forgotten:
            pass
        if not self._flowing.is_set():
            self._flowing.wait()
        return data

    def _take_trap(self, request: bytes) -> Trap | None:
        with self._lock:
            for place, trap in enumerate(self._traps):
                if trap.marker in request:
                    return self._traps.pop(place)
        return None


class _Link:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.trap: Trap | None = None
        self.is_forgotten = False
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _spawn(function, *args) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, name="proxy", daemon=True)
    thread.start()
    return thread
