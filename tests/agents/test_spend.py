import random
from decimal import Decimal

import pytest

from swarmboard import Invalid, LeaseLost, OverBudget


@pytest.fixture
def step(board):
    board.post("job", id="t")
    return board.claim()


def test_thirty_tenths_fit_a_limit_of_three(board, step):
    totals = [step.spend("usd", 0.1, limit=3) for _ in range(30)]
    assert (totals[2], totals[-1]) == (0.3, 3)
    with pytest.raises(OverBudget, match="'usd' from 3.0 to 3.1") as refusal:
        step.spend("usd", 0.1, limit=3)
    assert (refusal.value.spent, refusal.value.limit, board.get("usd").value) == (3, 3, 3)


def test_any_amounts_add_up_exactly(board, step):
    draw = random.Random(4)
    amounts = [Decimal(draw.randint(-999, 9999)).scaleb(-draw.randint(0, 9)) for _ in range(40)]
    for amount in amounts:
        step.spend("usd", float(amount))
    assert step.spend("usd", -sum(amounts)) == 0


def test_a_refund_is_taken_over_the_limit_and_from_a_step_that_lost_its_task(board):
    board.post("job", id="t", locks=["usd"])
    step = board.claim()
    step.spend("usd", 5)
    assert step.spend("usd", -1, limit=2) == 4
    board.cancel("t")
    with pytest.raises(LeaseLost):
        step.spend("usd", 1)
    assert step.spend("usd", -4) == 0


def test_a_spend_stays_when_the_step_fails_and_is_not_one_of_its_reads(board, step):
    step.spend("usd", 1)
    step.release()
    step = board.claim()
    step.once("call", lambda: step.spend("usd", 1))
    board.spend("usd", 1)
    step.release()
    step = board.claim()
    step.once("call", pytest.fail)
    step.spend("usd", 1)
    board.spend("usd", 1)
    step.complete()
    assert board.get("usd").value == 5


def test_a_step_does_not_conflict_with_its_own_spends(board, step):
    step.document()
    step.get("usd")
    step.spend("usd", 1)
    step.spend("usd", 1)
    step.complete()
    assert board.task("t").status == "COMPLETED"


def test_a_task_over_budget_is_not_retried(board, swarm, drain):
    @swarm.task("job")
    async def job(step):
        await step.spend("usd", 2, limit=5)

    board.post_many("job", [{}] * 3)
    assert drain() == {"completed": 2, "failed": 1}
    assert "OverBudget" in board.tasks(status="FAILED")[0].error


def test_what_is_not_a_number_is_refused(board, step):
    for amount in float("nan"), float("inf"), "1", True, None:
        with pytest.raises(Invalid, match="finite number"):
            step.spend("usd", amount)
    board.put("name", "text", version=0)
    with pytest.raises(Invalid, match="'name'"):
        step.spend("name", 1)
