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
