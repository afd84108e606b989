"""A function that `update` or `transact` runs, and that writes through the board itself."""

import pytest

import swarmboard
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.parametrize("url", ["sqlite", "http"], indirect=True)


def add_in_a_transaction(tx):
    tx.put("key", tx.get("key").value + 1)


WRITES = {
    "spend": lambda board: board.spend("key", 1),
    "update": lambda board: board.as_agent("helper").update("key", lambda value: value + 1),
    "transact": lambda board: board.transact(add_in_a_transaction),
}


@pytest.fixture(autouse=True)
def _short_stall(monkeypatch):
    for module in ("engine.key_queues", "client.sync.waiting", "client.aio.waiting"):
        monkeypatch.setattr(f"swarmboard.{module}.STUCK_SECONDS", 0.01)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("outer", ["update", "transact"])
def test_a_function_that_conflicts_with_itself_is_soon_told_so(board, outer, write):
    def update(value):
        WRITES[write](board)
        return -1

    def transact(tx):
        tx.put("key", update(tx.get("key").value))

    board.put("key", 0, version=0)
    with pytest.raises(swarmboard.Conflict, match="keeps changing 'key' itself") as refused:
        board.update("key", update) if outer == "update" else board.transact(transact)
    assert (refused.value.key, board.get("key").value) == ("key", 4 + (outer == "transact"))


async def test_so_is_an_async_one(aboard):
    async def update(value):
        return await aboard.spend("key", 1)

    with pytest.raises(swarmboard.Conflict, match="keeps changing 'key' itself"):
        await aboard.update("key", update)
    assert (await aboard.get("key")).value == 4


def test_conflicts_with_another_thread_of_the_same_agent_are_not_its_own(board):
    def update(value):
        board.append("audit", ["tried"])
        if value < 20:
            in_thread(board.spend, "key", 1).result(PATIENCE)
        return -value

    assert board.update("key", update, default=0).value == -20


def test_a_write_beside_the_key_that_conflicts_is_not_to_blame(board):
    def total(tx):
        [cost] = tx.scan("run")
        board.append("run/log", ["tried"])
        if cost.value < 8:
            in_thread(board.spend, "run/cost", 1).result(PATIENCE)
        tx.put("total", cost.value)

    board.spend("run/cost", 1)
    board.transact(total)
    assert board.get("total").value == 8


def test_a_nested_update_does_not_queue_behind_the_call_that_runs_it(board, monkeypatch):
    def total(tx):
        cost = tx.scan("run")[0]
        if cost.value < 4:
            in_thread(board.spend, "run/cost", 1).result(PATIENCE)
        elif board.get("run/tries") is None:
            board.update("run/tries", lambda _: 1)
        tx.put("total", cost.value)

    monkeypatch.setattr("swarmboard.client.sync.waiting.STUCK_SECONDS", 3600)
    board.spend("run/cost", 1)
    in_thread(board.transact, total).result(PATIENCE)
    assert board.document() == {"run/cost": 4, "run/tries": 1, "total": 4}
