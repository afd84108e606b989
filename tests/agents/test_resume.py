import pytest

import swarmboard
from swarmboard import Conflict, Invalid, LeaseLost


def test_another_connection_carries_on_with_the_claim_its_locks_and_its_results(url, board):
    board.post("job", id="first")
    board.claim().complete(7)
    board.post("job", {"n": 1}, id="t", depends_on=["first"], locks=["code"])
    step = board.as_agent("coder").claim()
    step.once("call", lambda: "paid")
    with swarmboard.connect(url) as other, other.resume(step.detach()) as resumed:
        assert (resumed.context, resumed.dependencies[0].result) == ({"n": 1}, 7)
        resumed.put("code/a", resumed.once("call", pytest.fail))
    assert (board.get("code/a").value, board.get("code/a").agent) == ("paid", "coder")
    with pytest.raises(LeaseLost, match="COMPLETED"):
        board.resume(step.token)


@pytest.mark.parametrize("names_the_version", [False, True])
def test_a_resumed_step_writes_from_the_claims_snapshot_or_a_named_version(
    board, names_the_version
):
    board.post("job")
    token = board.claim().detach()
    newer = board.put("k", 1, version=0)
    step = board.resume(token)
    if names_the_version:
        step.put("k", 2, version=newer.version)
        step.complete()
    else:
        assert step.get("k") is None
        step.put("k", 2)
        with pytest.raises(Conflict):
            step.complete()
    assert board.get("k").value == 1 + names_the_version


def test_resuming_extends_a_lease_but_does_not_bring_one_back(board, clock):
    board.post("job")
    token = board.claim(lease=30).detach()
    clock.advance(29)
    board.resume(token, lease=100).detach()
    clock.advance(99)
    board.resume(token, lease=1).detach()
    clock.advance(1)
    with pytest.raises(LeaseLost):
        board.resume(token)
    with pytest.raises(Invalid, match="not a step's token"):
        board.resume("nonsense")
