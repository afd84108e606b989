"""Servers on a thread of the test's own process."""

import itertools
import re
import threading
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.routing import Mount

from swarmboard.client.remote.backend import Remote
from swarmboard.server import create_app, running
from swarmboard.server.hosting import Boards
from tests.support.waiting import wait_until

TOKEN = "the-servers-own-token"

_apps = {}


def engine_of(board):
    """The engine that runs a board's rules: its own, or that of the shared server."""
    backend = board._backend
    if isinstance(backend, Remote):
        return _apps[backend._sender.transport.address].state.boards.open(board.name).engine
    return backend


@contextmanager
def serving(app):
    """Run an application on a free port of this machine, and give its address."""
    server = running.Server(app)
    with running.listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield address
        finally:
            server.should_exit = True
            thread.join()


class SharedServer:
    """One port for many tests: each gets a database of its own, under a prefix."""

    def __init__(self, address, outer):
        self._address, self._routes = address, outer.router.routes
        self._numbers = itertools.count()

    @contextmanager
    def app_for(self, database):
        """The address of a new application for a database. Its token is `TOKEN`."""
        app = create_app(database, token=TOKEN, mcp=False)
        route = Mount(f"/{next(self._numbers)}", app)
        route.path_regex = re.compile(route.path_regex.pattern, re.DOTALL)  # keys hold line breaks
        self._routes.append(route)
        address = self._address + route.path
        _apps[address] = app
        try:
            yield address
        finally:
            del _apps[address]
            self._routes.remove(route)
            app.state.boards.close()


@contextmanager
def shared_server():
    outer = Starlette()
    outer.state.boards = Boards(":memory:", "unused", 1)
    with serving(outer) as address:
        yield SharedServer(address, outer)
