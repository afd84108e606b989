import asyncio
import signal
import subprocess
import sys

from mcp import StdioServerParameters
from mcp.types import Implementation

import swarmboard
from swarmboard.server.mcp import local_server
from swarmboard.server.mcp.stdio import worktree_name
from tests.mcp_server.agents import connected
from tests.support.processes import run_program
from tests.support.waiting import PATIENCE

# The packages that only the `server` extra brings cannot be imported.
ONLY_MCP = (
    "import sys; sys.modules.update(httptools=None, uvloop=None, psycopg=None); "
    "from swarmboard.cli import main; main()"
)
TASKS = 20


def repository(folder, *worktrees):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", folder]
    run_program("git", "init", folder)
    run_program(*git, "commit", "--allow-empty", "--no-gpg-sign", "-m", "Start")
    for worktree in worktrees:
        run_program(*git, "worktree", "add", "--detach", worktree)


async def test_two_agents_in_two_worktrees_race_on_one_board(tmp_path):
    shop, first, second = (tmp_path / name for name in ("shop", "first", "second"))
    repository(shop, first, second)
    together = asyncio.Barrier(2)

    async def work(client, mode, cwd, *options):
        command = StdioServerParameters(
            command=sys.executable, args=["-c", ONLY_MCP, "mcp", *options], cwd=cwd
        )
        info, done = Implementation(name=client, version="1"), []
        async with connected(command, client_info=info, mode=mode) as agent:
            await together.wait()
            for number in range(TASKS):
                await agent.post(kind="fix", id=str(number))
            lock = await agent.call("lock", paths=["src"])
            await together.wait()
            while (claim := await agent.claim())["task"]:
                if not done:
                    await together.wait()
                count = await agent.get(key="count")
                while count:
                    value, version = count.get("value", 0) + 1, count["version"]
                    reply = await agent.call("put", key="count", value=value, version=version)
                    count = reply.get("current")
                await agent.finish(token=claim["token"])
                done.append(int(claim["task"]["id"]))
        return lock.get("error"), done

    (one_lock, one), (other_lock, other) = await asyncio.gather(
        work("claude-code", "legacy", first), work("cursor", "auto", tmp_path, "-C", str(second))
    )
    assert {one_lock, other_lock} == {None, "locked"}
    assert sorted(one + other) == list(range(TASKS))
    with swarmboard.connect(shop / ".swarmboard/board.db", create=False) as board:
        assert board.get("count").value == TASKS
        agents = {task.agent for task in board.tasks(status="COMPLETED")}
    assert agents == {"claude-code@shop/first", "cursor@shop/second"}
    assert run_program("git", "-C", shop, "status", "--porcelain") == ""


def test_ctrl_c_ends_it_while_its_input_is_open(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ONLY_MCP, "mcp"], cwd=tmp_path, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert server.wait(PATIENCE) == -signal.SIGINT


def test_worktrees_in_folders_of_one_name_have_different_names(tmp_path):
    folders = [tmp_path / "shop", tmp_path / "a/shop", tmp_path / "b/shop"]
    repository(*folders)
    names = [worktree_name(folder / "src") for folder in folders]
    assert names == ["shop", "shop/shop", "shop/shop1"]


async def test_no_board_is_made_until_a_tool_is_called(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with connected(local_server()) as agent:
        await agent.client.list_tools()
        assert list(tmp_path.iterdir()) == []
        assert (await agent.status())["cursor"] == "0"
