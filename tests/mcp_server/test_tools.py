import asyncio
import re
from datetime import datetime, timedelta
from pathlib import Path

import jsonschema_rs
import pytest
from mcp import MCPError

from swarmboard.server.mcp.protocol import TOOLS
from swarmboard.testing import Clock
from tests.mcp_server.agents import in_process

ROOT = Path(__file__).parents[2]
EVERYWHERE = pytest.mark.parametrize("url", ["sqlite", "postgres", "http"], indirect=True)


@pytest.fixture
def url(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


async def test_tools_are_described_by_plain_schemas(url):
    async with in_process(url) as ada:
        listed = (await ada.client.list_tools()).tools
    assert [tool.name for tool in listed] == list(TOOLS)
    for tool in listed:
        jsonschema_rs.meta.validate(tool.input_schema)
        assert "$ref" not in str(tool.input_schema)
        assert all(each["description"] for each in tool.input_schema["properties"].values())
    reading = {tool.name for tool in listed if tool.annotations.read_only_hint}
    assert reading == {"status", "wait", "get", "scan", "read", "tasks"}


@pytest.mark.parametrize("page", ["docs/how-to/coding-agents.md", "skills/swarmboard/SKILL.md"])
def test_every_tool_is_documented(page):
    assert set(TOOLS) <= set(re.findall(r"`(\w+)`", (ROOT / page).read_text(encoding="utf-8")))


@EVERYWHERE
async def test_a_conflict_returns_the_current_value_and_version(url, board):
    async with in_process(url) as ada:
        assert await ada.get(key="plan") == {"key": "plan", "version": 0}
        theirs = board.put("plan", {"steps": 2}, version=0)
        conflict = await ada.refused("conflict", "put", key="plan", version=0, value={})
        current = conflict["current"]
        assert (current["value"], current["agent"]) == ({"steps": 2}, "tester")
        assert current["version"] == theirs.version
        await ada.put(key="plan", version=current["version"], value={"owner": "ada"}, op="merge")
    assert board.get("plan").value == {"steps": 2, "owner": "ada"}


async def test_values_come_back_exactly_and_only_a_delete_goes_without_one(url, board):
    value = {"z": 10**30, "a": [1.0, None, "\0\U0001f41d"], "text": '{"not": "parsed"}'}
    async with in_process(url) as ada:
        await ada.put(key="odd", version=0, value=value, reason="a test")
        assert repr((await ada.get(key="odd"))["value"]) == repr(value)
        await ada.put(key="odd", version=1, value=None)
        assert (await ada.get(key="odd"))["value"] is None
        await ada.refused("invalid", "put", key="odd", version=2)
        await ada.put(key="odd", version=2, op="delete")
    assert [(e.type, e.agent, e.reason) for e in board.log()][::2] == [
        ("put", "ada", "a test"),
        ("delete", "ada", None),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("put", {"key": "a", "value": 1}, "version"),
        ("put", {"key": "a", "value": 1, "version": 0, "by": {"agent": "bob"}}, "`by`"),
        ("put", {"key": "a", "value": 1, "version": 0, "token": "mine"}, "token"),
        ("lock", {"paths": "src"}, "array"),
        ("lock", {"paths": ["/home/ada/src"]}, "/home/ada/src"),
        ("get", {}, "key"),
        ("get", {"more": "entry"}, "Copy it"),
        ("scan", {"limit": 0}, "limit"),
        ("wait", {"after": "yesterday"}, "cursor"),
        ("claim", {"wait": -1}, "wait"),
        ("finish", {"token": "1:a", "error": "broken"}, "`error` does not go"),
        ("finish", {"token": "1:a", "outcome": "handoff"}, "needs `kind`"),
        ("finish", {"token": "1"}, "`release`"),
    ],
)
async def test_bad_arguments_are_named_and_write_nothing(url, board, tool, arguments, cause):
    async with in_process(url) as ada:
        assert cause in (await ada.refused("invalid", tool, **arguments))["message"]
    assert board.revision() == 0


async def test_an_unknown_tool_lists_the_known_ones(url):
    async with in_process(url) as ada:
        with pytest.raises(MCPError, match="claim, finish"):
            await ada.call("purge")


async def test_a_read_makes_no_database_at_a_mistyped_path(url):
    async with in_process(url) as ada:
        await ada.refused("not_found", "status")
        assert not Path(url).exists()
        await ada.post(kind="fix")
        assert (await ada.status())["tasks"] == [{"kind": "fix", "status": "PENDING", "count": 1}]


@EVERYWHERE
async def test_a_task_goes_from_agent_to_agent(url, board):
    async with in_process(url) as ada, in_process(url, "bob") as bob:
        await ada.post(kind="fix", id="bug", context={"file": "a.py"}, locks=["a.py"])
        await ada.post(kind="ship", depends_on=["bug"])
        token = (await ada.claim())["token"]
        assert "RUNNING under 'ada'" in (await bob.claim(id="bug"))["next"]
        assert "token" not in (await bob.refused("locked", "lock", paths=["a.py"]))["lock"]
        await ada.finish(token=token, outcome="handoff", kind="review", context={"branch": "b"})
        review = await bob.claim(kind="review")
        assert review["task"]["context"] == {"file": "a.py", "branch": "b"}
        puts = [{"key": "reviews/bug", "version": 0, "value": "fine"}]
        await bob.finish(token=review["token"], result="approved", puts=puts)
        assert (await ada.claim())["dependencies"][0]["result"] == "approved"
        await bob.refused("lease_lost", "finish", token=review["token"])
    assert board.get("reviews/bug").version == board.log(type="task.completed")[0].revision


@pytest.mark.parametrize(("outcome", "status"), [("retry", "PENDING"), ("fail", "FAILED")])
async def test_an_attempt_can_fail(url, board, outcome, status):
    board.post("fix", id="bug")
    async with in_process(url) as ada:
        await ada.release(token=(await ada.claim())["token"])
        await ada.finish(token=(await ada.claim())["token"], outcome=outcome, error="no repro")
        task = (await ada.tasks(id="bug"))["task"]
    assert (task["status"], task["error"], task["attempts"]) == (status, "no repro", 1)


async def test_a_refused_finish_says_whether_the_claim_stands(url, board):
    board.post("fix", id="bug")
    version = board.put("notes", "theirs", version=0).version
    async with in_process(url) as ada:
        token = (await ada.claim())["token"]
        put = {"key": "notes", "version": 0, "value": "mine"}
        stale = await ada.refused("conflict", "finish", token=token, puts=[put])
        assert (stale["current"]["value"], board.task("bug").status) == ("theirs", "RUNNING")
        with board.lock("notes"):
            puts = [put | {"version": version}]
            blocked = await ada.refused("locked", "finish", token=token, puts=puts)
        assert "Your claim has ended" in blocked["next"]
        await ada.finish(token=(await ada.claim(id="bug"))["token"], puts=puts)
    assert board.get("notes").value == "mine"


@EVERYWHERE
async def test_leases_last_30_minutes_and_are_extended_by_token_from_elsewhere(url, board):
    board.post("fix", id="bug")
    with Clock(board) as clock:
        async with in_process(url) as ada:
            held = [await ada.claim(), await ada.lock(paths=["src"])]
        async with in_process(url, "restarted") as again:
            for lease in held:
                assert datetime.fromisoformat(lease["expires"]) - clock.now == timedelta(minutes=30)
            for _ in range(2):
                clock.advance(29 * 60)
                for lease in held:
                    await again.extend(token=lease["token"])
            await again.extend(token=held[0]["token"], note="half done")
            await again.put(key="src/a", version=0, value=1, token=held[1]["token"])
            clock.advance(31 * 60)
            for lease in held:
                await again.refused("lease_lost", "extend", token=lease["token"])
                await again.refused("lease_lost", "release", token=lease["token"])
    assert [(e.agent, e.value) for e in board.log(type="note")] == [("ada", "half done")]


async def test_an_agent_that_lost_its_tokens_finds_them_and_no_others(url, board):
    board.post("fix", id="bug")
    async with in_process(url) as ada, in_process(url, "bob") as bob:
        claim, lock = (await ada.claim())["token"], (await ada.lock(paths=["docs"]))["token"]
        await ada.lock(paths=["src"], token=claim)
        status = await ada.status()
        assert [each["token"] for each in status["your_claims"]] == [claim]
        assert [each.get("token") for each in status["locks"]] == [lock, None]
        for key, token in [("docs/a", lock), ("src/a", claim)]:
            refusal = await ada.refused("locked", "put", key=key, version=0, value=1)
            assert refusal["lock"]["token"] == token
            await ada.put(key=key, version=0, value=1, token=token)
        assert "token" not in str([await bob.status(), await bob.tasks(id="bug")])
        await ada.finish(token=claim)
        await ada.release(token=lock)
    assert board.locks() == []


@EVERYWHERE
async def test_waits_end_when_another_agent_acts(url, board):
    board.post("fix", id="bug")
    async with in_process(url) as ada, in_process(url, "bob") as bob:
        claim, lock = await bob.claim(), await bob.lock(paths=["src"])
        cursor = (await ada.status())["cursor"]
        assert (await ada.wait(after=cursor, wait=0.01))["events"] == []
        waits = asyncio.gather(
            ada.wait(after=cursor, path="chat", wait=1000),
            ada.claim(kind="review", wait=45),
            ada.lock(paths=["src/a.py"], wait=45),
            ada.tasks(id="bug", wait=45),
        )
        await bob.post(kind="review", id="look")
        await bob.release(token=lock["token"])
        await bob.finish(token=claim["token"], result="done")
        await bob.append(stream="chat", items=["hello"])
        news, review, _, finished = await waits
    assert [(event["agent"], event["value"]) for event in news["events"]] == [("bob", "hello")]
    assert (review["task"]["id"], finished["task"]["result"]) == ("look", "done")


async def test_a_cursor_that_was_compacted_away_is_refused(url, board):
    for number in range(3):
        board.put(f"k{number}", number, version=0)
    board.compact(3)
    async with in_process(url) as ada:
        assert "`status`" in (await ada.refused("compacted", "wait", after="0"))["next"]


@pytest.mark.parametrize(("size", "limit"), [(5, 7), (5, 16), (5, 40), (3000, 10_000)])
async def test_pages_give_everything_once_and_in_order(url, board, size, limit):
    names, value = [f"k{number:02}" for number in range(40)], "x" * size
    with board.transaction() as tx:
        for name in names:
            tx.put(name, value)
            tx.append(name, [value])
    board.append("k00", [value] * 39)
    board.post_many("fix", [value] * 40, ids=names)

    async def collected(tool, listed, field, **arguments):
        found = []
        while True:
            page = await tool(limit=limit, **arguments)
            assert len(page[listed]) <= limit
            found += [record[field] for record in page[listed]]
            arguments["after"] = page["cursor"] if page.get("more") else page.get("next_after")
            if arguments["after"] is None:
                return found

    async with in_process(url) as ada:
        assert await collected(ada.scan, "entries", "key") == names
        assert await collected(ada.scan, "streams", "name", streams=True) == names
        assert await collected(ada.tasks, "tasks", "id", reverse=True) == names[::-1]
        assert await collected(ada.read, "items", "position", stream="k00") == [*range(1, 41)]
        newest = await collected(ada.read, "items", "position", stream="k00", last=20)
        assert newest == [*range(21, 41)]
        assert await collected(ada.wait, "events", "key", after="0", type="put") == names


async def test_a_long_value_comes_in_parts_wherever_it_is(url, board):
    value = {"text": '"\\\U0001f41dé\n' * 2500}
    board.put("a:b", value, version=0)
    board.append("chat:1", [1, value])
    board.post("fix", value, id="bug")
    async with in_process(url) as ada:
        entry = await ada.get(key="a:b")
        assert "value" not in entry
        events = (await ada.wait(after="0", path=None, limit=3))["events"]
        parts = [
            entry["value_cut"],
            (await ada.read(stream="chat:1"))["items"][1]["value_cut"],
            (await ada.claim())["task"]["context_cut"],
            events[0]["value_cut"],
            events[2]["value_cut"],
        ]
        for part in parts:
            assert await ada.whole(part) == value
        board.merge("a:b", {"more": 1}, version=1)
        await ada.refused("conflict", "get", more=parts[0]["more"])


async def test_the_status_of_a_busy_board_stays_short(url, board):
    with board.lock([f"src/{'module' * 10}{number}" for number in range(500)]):
        async with in_process(url) as ada:
            status = await ada.status()
            assert len(status["locks"]) + status["locks_left_out"] == 500
            assert len((await ada.status(path=f"src/{'module' * 10}499/a"))["locks"]) == 1
