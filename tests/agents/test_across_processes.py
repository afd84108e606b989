"""The promises that only real processes can show."""

import os
import signal

import pytest

import swarmboard
from swarmboard import Swarm
from tests.support.processes import Child, race_processes


def serve(url, swarm):
    with swarmboard.connect(url) as board:
        return swarm.run(board, until_idle=True)


def reviewer(parent, url, dies):
    swarm = Swarm()

    @swarm.task("review")
    def review(step):
        code = step.get("code").value

        def call_model():
            step.spend("calls", 1)
            return f"review of {code}"

        report = step.once("review", call_model)
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        return report

    return serve(url, swarm)


@pytest.mark.parametrize(("code", "calls"), [("v1", 1), ("v2", 2)])
def test_a_kill_after_once_costs_a_second_call_only_if_the_input_changed(
    url, board, clock, write, code, calls
):
    write("code", "v1")
    task = board.post("review")
    with Child(reviewer, url, dies=True) as child:
        assert child.exit_code() == -signal.SIGKILL
    if code != "v1":
        write("code", code)
    assert [worker.pid for worker in board.workers()] == [child.pid]
    clock.advance(60)
    assert board.workers() == []
    with Child(reviewer, url, dies=False) as child:
        assert child.result() == {"completed": 1}
    assert (board.result(task.id), board.get("calls").value) == (f"review of {code}", calls)


def migrator(parent, url):
    swarm = Swarm()

    @swarm.task("migrate")
    async def migrate(step):
        plan = (await step.get("plan")).value
        if await step.ask("Apply the plan?"):
            await step.effect("apply", lambda key: step.board.append("applied", [plan]))

    return serve(url, swarm)


def test_a_question_outlives_its_workers_and_is_asked_again_for_a_newer_plan(url, board, write):
    def restart():
        with Child(migrator, url) as child:
            return child.result()

    write("plan", "add a column")
    board.post("migrate")
    assert restart() == {"asked": 1}
    assert restart() == {}
    [outdated] = board.questions()
    write("plan", "drop the table")
    board.answer(outdated.id, True)
    assert restart() == {"asked": 1}
    assert board.read("applied") == []
    board.answer(board.questions()[0].id, True)
    assert restart() == {"completed": 1}
    assert [item.value for item in board.read("applied")] == ["drop the table"]


def racer(index, start, url):
    swarm = Swarm()

    @swarm.task("spend", concurrency=3)
    async def spend(step):
        await step.spend("usd", 0.1, limit=5)

    @swarm.task("count", concurrency=2)
    async def count(step):
        step.put("n", (await step.get("n")).value + 1)

    @swarm.task("record")
    async def record(step):
        await step.board.append("order", [f"start {step.context}"])
        step.append("order", [f"end {step.context}"])

    start()
    return serve(url, swarm)


def test_a_budget_is_never_overspent_by_8_processes(url, board):
    board.post_many("spend", [{}] * 120)
    counts = race_processes(8, racer, url)
    assert sum(each["completed"] for each in counts) == 50
    assert sum(each["failed"] for each in counts) == 70
    assert [event.value for event in board.log(path="usd")] == [n / 10 for n in range(1, 51)]


def test_steps_of_many_processes_that_change_one_key_all_finish(url, board):
    board.put("n", 0, version=0)
    board.post_many("count", [{}] * 32, max_attempts=1)
    race_processes(4, racer, url)
    assert board.get("n").value == 32


def test_a_serial_line_runs_in_order_across_processes(url, board):
    board.post_many("record", range(20), serial="one")
    race_processes(3, racer, url)
    expected = [f"{edge} {number}" for number in range(20) for edge in ("start", "end")]
    assert [item.value for item in board.read("order")] == expected


def mapper(index, start, url):
    swarm = Swarm()

    @swarm.task("part", concurrency=500)
    async def part(step):
        return step.context

    @swarm.task("total")
    async def total(step):
        await step.spend("runs", 1)
        return [task.result for task in step.dependencies]

    start()
    return serve(url, swarm)


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_a_fan_in_of_ten_thousand_runs_once(url, board):
    parts = board.post_many("part", range(10_000))
    total = board.post("total", depends_on=[part.id for part in parts])
    race_processes(2, mapper, url)
    assert board.task(total.id).result == [*range(10_000)]
    assert board.get("runs").value == 1
