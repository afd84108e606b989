"""A task that the board fails for its conflicts is reported like any other failure."""

import pytest

from swarmboard import Conflict, Swarm


def spoil(board, step):
    step.get("n")
    board.update("n", lambda n: n + 1, default=0)
    step.put("x", 1)


@pytest.mark.parametrize("meets_it", ["in the commit", "in its own commit", "in a read"])
def test_the_last_conflict_is_counted_and_logged_as_a_failure(board, caplog, meets_it):
    swarm = Swarm()

    @swarm.task("work")
    def work(step):
        spoil(board, step)
        if meets_it == "in its own commit":
            step.complete()
        elif meets_it == "in a read":
            step.effect("mail", list)

    task = board.post("work")
    assert swarm.run(board, until_idle=True) == {"conflict": 11, "failed": 1}
    task = board.task(task.id)
    assert task.status == "FAILED"
    assert [r.levelname for r in caplog.records if task.error in r.message] == ["ERROR"]


@pytest.mark.parametrize("meets_it", ["in the commit", "in a read"])
def test_the_last_conflict_tells_a_claims_holder_that_the_task_has_failed(board, meets_it):
    task, told = board.post("work"), []
    while step := board.claim("work"):
        with pytest.raises(Conflict) as refusal, step:
            spoil(board, step)
            if meets_it == "in a read":
                step.effect("mail", list)
        told.append(refusal.value.task_error)
    assert told == [None] * 11 + [board.task(task.id).error]
    assert refusal.value.found == board.get("n").version
    assert refusal.match(f"Task '{task.id}' has failed")
