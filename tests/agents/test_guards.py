"""The depth limit and the conflict cap."""

import asyncio
import itertools

from swarmboard import Swarm


def test_a_chain_of_posts_ends_at_the_depth_limit(board):
    swarm = Swarm(max_depth=3)
    swarm.task("again", agent="looper")(lambda step: step.post("again"))
    board.post("again")
    assert swarm.run(board, until_idle=True) == {"completed": 4, "failed": 1}
    assert "'looper' posted 'again'" in board.tasks(status="FAILED")[0].error


def test_a_step_that_loses_even_in_its_turn_fails_naming_the_key_and_both_agents(
    board, swarm, drain
):
    rival, numbers = board.as_agent("rival"), itertools.count()

    @swarm.task("job")
    def slowpoke(step):
        step.get("hot")
        rival.update("hot", lambda old: next(numbers))

    task = board.post("job")
    drain()
    task = board.task(task.id)
    assert (task.status, next(numbers)) == ("FAILED", 12)
    assert all(name in task.error for name in ("'slowpoke'", "'rival'", "'hot'"))


async def test_many_steps_of_two_kinds_that_scan_and_change_one_path_all_finish(aboard, swarm):
    async def add(step):
        count = len(await step.scan("items"))
        await asyncio.sleep(0)
        step.put(f"items/{count}", step.task.id)

    for kind in "ab":
        swarm.task(kind)(add)
        await aboard.post_many(kind, [{}] * 15, max_attempts=1)
    assert (await swarm.run_async(aboard, until_idle=True))["completed"] == 30
    assert len(await aboard.scan("items")) == 30
