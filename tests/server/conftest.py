"""A served database, and ways to reach it."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest

import swarmboard
from swarmboard.client.tokens import create_token
from tests.support.http_proxy import Proxy
from tests.support.servers import TOKEN


class Served:
    def __init__(self, stack, server, database):
        self._stack, self._server, self.database = stack, server, database
        self.address = self.another_server()
        #: On the database itself, not through the server.
        self.board = stack.enter_context(swarmboard.connect(database, agent="owner"))
        self.http = self.client(TOKEN)

    def another_server(self):
        return self._stack.enter_context(self._server.app_for(self.database))

    def client(self, token, address=None):
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        client = httpx.Client(
            base_url=address or self.address,
            headers=headers,
            verify=False,  # spares loading certificates
            trust_env=False,
            timeout=60,
        )
        return self._stack.enter_context(client)

    def connect(self, token=TOKEN, address=None, **options):
        board = swarmboard.connect(address or self.address, token=token, **options)
        return self._stack.enter_context(board)

    def token(self, agent="coder", **limits):
        return create_token(self.board, agent, **limits)[0]

    def as_agent(self, agent="coder", **limits):
        return self.connect(self.token(agent, **limits))

    def proxy(self):
        """A proxy in front of the server, and the server's address through it."""
        parts = urlsplit(self.address)
        proxy = self._stack.enter_context(Proxy(parts.port))
        return proxy, f"http://127.0.0.1:{proxy.port}{parts.path}"

    def call(self, name, headers=None, /, **fields):
        reply = self.http.post(f"/v1/{name}", json=fields, headers=headers)
        assert reply.status_code == 200, reply.text
        return reply.json()


@pytest.fixture
def served(http_server, sqlite_url):
    with ExitStack() as stack:
        yield Served(stack, http_server, sqlite_url)


@pytest.fixture(params=["sqlite", "postgres"])
def served_on_both(http_server, request):
    database = request.getfixturevalue(f"{request.param}_url")
    with ExitStack() as stack:
        yield Served(stack, http_server, database)
