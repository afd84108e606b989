import subprocess
import sys

import pytest

import swarmboard
from swarmboard.cli import work
from tests.support.waiting import PATIENCE

COMMAND = [sys.executable, "-m", "swarmboard"]
HANDING_OFF = """
import os, sys, swarmboard
with swarmboard.connect() as board:
    board.resume(os.environ["SWARMBOARD_CLAIM"]).handoff("review")
    if sys.argv[1] == "lingers":
        next(iter(board.watch("noticed", after=0)))
    board.put("tidied", True, version=0)
"""


@pytest.mark.parametrize("then", ["exits", "lingers"])
def test_a_program_may_end_its_own_task(local, monkeypatch, then):
    async def noticing(board, step):
        await board.put("noticed", True, version=0)
        monkeypatch.setattr(work, "_own_ending", own_ending)
        return await own_ending(board, step)

    own_ending, task = work._own_ending, swarmboard.Swarm.task
    monkeypatch.setattr(work, "_own_ending", noticing)
    if then == "lingers":  # until a renewal has found the claim gone
        monkeypatch.setattr(swarmboard.Swarm, "task", lambda *a, **k: task(*a, lease=3, **k))
    local("post", "job", "--id", "a")
    program = [sys.executable, "-c", HANDING_OFF, then]
    assert local.json("work", "job", "--until-idle", "--", *program) == {"handed_off": 1}
    assert local.json("task", "a")["kind"] == "review"
    assert local("get", "tidied") == "true"


def test_a_killed_worker_takes_its_programs_and_their_children_along(local, tmp_path):
    local("post", "job")
    subprocess.run(["mkfifo", pipe := tmp_path / "pipe"], check=True)
    program = ["bash", "-c", 'read; (echo up; sleep 600) > "$0" & wait', pipe]
    with (
        subprocess.Popen(["cat", pipe], stdout=subprocess.PIPE) as reader,
        subprocess.Popen([*COMMAND, "work", "job", "--url", local.url, "--", *program]) as worker,
    ):
        try:
            assert reader.stdout.readline() == b"up\n"
            worker.kill()
            assert reader.wait(PATIENCE) == 0
        finally:
            worker.kill()
            reader.kill()


def test_a_handlers_error_cannot_steer_the_terminal_through_the_log(sqlite_url, caplog):
    swarm = swarmboard.Swarm()

    @swarm.task("\x1b]kind")
    def handle(step):
        raise RuntimeError(step.context)

    with swarmboard.connect(sqlite_url) as board:
        board.post("\x1b]kind", "\x1b]0;title\x07", max_attempts=1)
        swarm.run(board, until_idle=True)
    assert "title" in caplog.text
    assert "\x1b]" not in caplog.text
