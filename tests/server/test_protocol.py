"""A reply's head waits for its body, and is still sent when no body follows."""

import socket

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from swarmboard.server.hosting import Boards
from tests.support.servers import serving
from tests.support.waiting import PATIENCE, await_until


@pytest.fixture(scope="module")
def app():
    async def echo(request):
        return PlainTextResponse(await request.body() or "nothing")

    async def stream(request):
        async def body():
            await await_until(lambda: request.app.state.may_stream)
            yield "late"

        return StreamingResponse(body())

    app = Starlette(routes=[Route("/echo", echo, methods=["GET", "PUT"]), Route("/stream", stream)])
    app.state.boards = Boards(":memory:", "unused", 1)
    app.state.may_stream = False
    with serving(app) as address:
        app.state.port = int(address.rpartition(":")[2])
        yield app


@pytest.fixture
def wire(app):
    with (
        socket.create_connection(("127.0.0.1", app.state.port), PATIENCE) as connection,
        connection.makefile("rwb") as wire,
    ):
        yield wire


def send(wire, *lines):
    wire.write("".join(f"{line}\r\n" for line in (*lines, "Host: localhost", "")).encode())
    wire.flush()


def status(wire):
    """Reads a whole head."""
    first = wire.readline()
    while wire.readline().strip():
        pass
    return int(first.split()[1])


def test_a_head_request_is_answered_on_a_connection_that_stays_and_on_one_that_closes(wire):
    send(wire, "HEAD /echo HTTP/1.1")
    assert status(wire) == 200
    send(wire, "HEAD /echo HTTP/1.1", "Connection: close")
    assert (status(wire), wire.read()) == (200, b"")


def test_a_client_that_expects_100_continue_is_told_to_go_on(wire):
    body = b"HTTP/ starts this body, as it does a head"
    send(wire, "PUT /echo HTTP/1.1", "Expect: 100-continue", f"Content-Length: {len(body)}")
    assert status(wire) == 100
    wire.write(body)
    wire.flush()
    assert (status(wire), wire.read(len(body))) == (200, body)


def test_a_streams_head_arrives_before_it_has_any_body(app, wire):
    send(wire, "GET /stream HTTP/1.1", "Connection: close")
    assert status(wire) == 200
    app.state.may_stream = True
    assert wire.read() == b"4\r\nlate\r\n0\r\n\r\n"
