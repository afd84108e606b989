"""The remote client, where the network fails it."""

import asyncio
import io
import json
import socket
import subprocess
import sys

import pytest

import swarmboard
from swarmboard.client.tokens import list_tokens, revoke_token
from tests.support.servers import TOKEN
from tests.support.waiting import PATIENCE, await_until


@pytest.fixture
def proxied(served):
    proxy, address = served.proxy()
    return proxy, served.connect(address=address, agent="far")


@pytest.mark.parametrize("fault", ["lose reply", "bad gateway", "hold request"])
def test_a_call_whose_reply_is_lost_returns_its_real_outcome(served, proxied, fault):
    proxy, board = proxied
    proxy.fail("batch", fault, fault)
    assert board.put("k", 1, version=0).version == 1
    proxy.fail("batch", fault)
    task = board.post("code")
    proxy.fail("batch", fault)
    step = board.claim()
    proxy.fail("batch", fault)
    step.complete(step.task.id)
    proxy.fail("task", fault)
    assert board.result(task.id) == task.id
    proxy.fail("fork", fault)
    copy = board.fork("copy")
    proxy.fail("drop", fault)
    with copy:
        copy.drop()
    for request in proxy.held[:5]:
        proxy.forward(*request)
    assert (served.board.revision(), len(served.board.boards()), len(proxy.faults)) == (4, 1, 0)


def test_a_copy_that_arrives_after_its_refusal_does_nothing(served, proxied):
    proxy, board = proxied
    served.board.put("k", "theirs", version=0)
    proxy.fail("batch", "hold request")
    with pytest.raises(swarmboard.Conflict):
        board.put("k", "mine", version=0)
    proxy.fail("batch", "hold request")
    assert board.claim("code") is None

    served.board.delete("k", version=1)
    served.board.post("code", id="t")
    for request in proxy.held:
        assert json.loads(proxy.forward(*request)[1])[0]["error"]["code"] == "invalid"
    assert (served.board.get("k"), served.board.task("t").status) == (None, "PENDING")


def test_a_write_that_is_never_answered_has_an_unknown_outcome(served):
    proxy, address = served.proxy()
    board = served.connect(address=address)
    board._backend._sender.timeout = 0.3
    proxy.fail("batch", *["lose reply"] * 100)
    with pytest.raises(swarmboard.OutcomeUnknown):
        board.spend("usd", 1)
    proxy.faults.clear()
    proxy.fail("get", *["lose reply"] * 100)
    with pytest.raises(swarmboard.Unavailable) as raised:
        board.get("usd")
    assert type(raised.value) is swarmboard.Unavailable


def test_long_work_is_asked_for_again_when_its_connection_goes_silent(served, proxied):
    proxy, board = proxied
    board.put("k", 1, version=0)
    proxy.fail("purge", "stay silent", "stay silent")
    sender = board._backend._sender
    sender.timeout, ask = 0.1, sender.ask
    sender.ask = lambda probe: ask(probe, PATIENCE)  # a busy machine must not fail the probe
    board.purge("k")
    assert (served.board.get("k"), served.board.revision()) == (None, 2)


def test_a_server_that_is_slow_to_open_a_board_gets_the_whole_timeout(served, monkeypatch):
    monkeypatch.setattr("swarmboard.client.remote.sender._OPENING_SECONDS", 0.2)
    proxy, address = served.proxy()
    proxy.fail("open", "stay silent")
    assert served.connect(address=address, timeout=PATIENCE).revision() == 0


def test_a_refusal_of_the_retry_does_not_deny_that_the_write_landed(served):
    proxy, address = served.proxy()
    board = served.connect(served.token(), address)
    proxy.fail("batch", lambda: revoke_token(served.board, list_tokens(served.board)[0].id))
    with pytest.raises(swarmboard.OutcomeUnknown):
        board.put("k", 1, version=0)
    assert served.board.get("k").value == 1


def test_calls_share_a_connection_and_waiting_writes_a_request(proxied):
    proxy, board = proxied
    for number in range(5):
        board.put(f"k{number}", board.revision(), version=0)
    assert proxy.connections == 1

    async def write():
        await asyncio.gather(*(board.aio().put(f"n{n}", n, version=0) for n in range(200)))

    asyncio.run(write())
    assert board.revision() == 205 and len(proxy.paths) < 100


async def test_a_claim_that_is_cancelled_on_its_way_is_given_back(served, proxied):
    proxy, board = proxied
    served.board.post("code", id="t")
    claiming, loop = asyncio.ensure_future(board.aio().claim()), asyncio.get_running_loop()
    proxy.fail("batch", lambda: asyncio.run_coroutine_threadsafe(cancel(claiming), loop).result())
    await await_until(lambda: [a.outcome for a in served.board.attempts("t")] == ["released"])


async def cancel(task):
    task.cancel()


def test_a_server_that_is_not_there_is_named_without_the_token():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for url in (f"http://:hush@{address}", f"http://{address}/?token=hush"):
            with pytest.raises(swarmboard.Unavailable, match=address) as raised:
                swarmboard.connect(url, timeout=0.05)
            assert "hush" not in str(raised.value)
    for url in ("http://", "http://host:port/?token=hush", "http://a b/"):
        with pytest.raises(swarmboard.Invalid, match="http://host:port."):
            swarmboard.connect(url)


def test_an_import_that_is_refused_early_says_why(served):
    served.board.put("k", 1, version=0)
    with pytest.raises(swarmboard.Conflict, match="empty"):
        served.connect().import_(io.BytesIO(b"\n" * 2**23))


def test_the_client_needs_no_extra(served):
    program = f"""
import sys, swarmboard
swarmboard.connect({served.address!r}).put("k", 1, version=0)
assert not {{"starlette", "uvicorn", "httpx", "httptools", "psycopg"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, env={"SWARMBOARD_TOKEN": TOKEN})
    assert served.board.revision() == 1


def test_a_server_whose_database_lost_commits_says_to_restart_it(served, monkeypatch):
    async def refuse(engine, operation):
        raise swarmboard.Rewound("Connect again.")

    tokens = ({}, {"Authorization": f"Bearer {served.token()}"})
    monkeypatch.setattr("swarmboard.engine.engine.Engine.async_call", refuse)
    for token in tokens:
        reply = served.http.get("/v1/revision", headers=token)
        assert (reply.status_code, reply.json()["code"]) == (503, "rewound")
        assert "restart the server" in reply.text
    assert served.http.get("/healthz").status_code == 503
