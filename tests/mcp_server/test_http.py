import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

import swarmboard
from swarmboard.client.tokens import create_token
from swarmboard.server import create_app
from tests.mcp_server.agents import connected
from tests.support.servers import TOKEN, serving
from tests.support.waiting import await_until

BOTH_PROTOCOLS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def served(sqlite_url):
    app = create_app(sqlite_url, token=TOKEN)
    with serving(app) as address, swarmboard.connect(sqlite_url, agent="tester") as board:
        yield SimpleNamespace(url=f"{address}/mcp", board=board, metrics=app.state.metrics)


def http_client(token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False)


@asynccontextmanager
async def agent_at(url, token=TOKEN, mode="auto"):
    async with (
        http_client(token) as http,
        connected(streamable_http_client(url, http_client=http), mode=mode) as agent,
    ):
        yield agent


def call_of(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


async def test_only_its_own_origin_and_a_valid_token_get_in(served):
    cases = [
        ({"Origin": "https://other.example"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Origin": served.url.removesuffix("/mcp")}, 200),
    ]
    async with http_client(TOKEN) as http:
        for headers, status in cases:
            reply = await http.post(served.url, json=call_of("post", kind="fix"), headers=headers)
            assert reply.status_code == status
    assert len(served.board.tasks()) == 1


@BOTH_PROTOCOLS
async def test_tools_run_under_the_scope_of_the_token(served, mode):
    board = served.board
    board.put("secret", "hidden" * 5000, version=0)
    board.post("deploy", "hidden", id="other")
    board.post("fix", id="bug")
    theirs = board.claim("deploy").detach()
    board.lock("secret").detach()
    token, _ = create_token(board, "ada", paths=["notes"], kinds=["fix"])
    async with agent_at(served.url, mode=mode) as owner:
        more = (await owner.get(key="secret"))["value_cut"]["more"]
    async with agent_at(f"{served.url}?agent=bob", token, mode) as ada:
        await ada.put(key="notes/a", version=0, value=1)
        await ada.refused("denied", "put", key="secret", version=0, value=1)
        await ada.refused("denied", "get", more=more)
        await ada.refused("denied", "lock", paths=["src"])
        await ada.refused("denied", "post", kind="deploy")
        for tool in ("extend", "release", "finish"):
            await ada.refused("lease_lost", tool, token=theirs)
        claim = await ada.claim(wait=1)
        await ada.extend(token=claim["token"], note="going well")
        seen = [await ada.status(), await ada.scan(), await ada.tasks(), await ada.wait(after="0")]
        assert seen[0]["your_claims"][0]["token"] == claim["token"]
        assert not [word for word in ("secret", "hidden", "deploy") if word in str(seen)]
        await ada.finish(token=claim["token"])
    assert (board.get("notes/a").agent, board.task("bug").agent) == ("ada", "ada")
    assert board.task("other").status == "RUNNING"


async def test_a_read_only_token_is_offered_only_the_tools_that_read(served):
    served.board.post("fix")
    token, _ = create_token(served.board, "ada", read_only=True)
    async with agent_at(served.url, token) as ada:
        listed = (await ada.client.list_tools()).tools
        assert listed and all(tool.annotations.read_only_hint for tool in listed)
        await ada.refused("denied", "claim")
        assert len((await ada.tasks())["tasks"]) == 1


@BOTH_PROTOCOLS
async def test_a_waiting_claim_gets_the_next_task(served, mode):
    async with agent_at(f"{served.url}?agent=ada", mode=mode) as ada:
        claiming = asyncio.create_task(ada.claim(wait=45))
        await await_until(lambda: served.metrics.waiting)
        served.board.post("fix")
        assert (await claiming)["task"]["agent"] == "ada"


async def test_a_claim_whose_client_has_gone_takes_no_task(served, caplog):
    async with http_client(TOKEN) as http:
        claiming = asyncio.create_task(http.post(served.url, json=call_of("claim", wait=50)))
        await await_until(lambda: served.metrics.waiting)
        claiming.cancel()
    await await_until(lambda: not served.metrics.waiting)
    served.board.post("fix", id="bug")
    assert served.board.claim().task.attempts == 1
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
