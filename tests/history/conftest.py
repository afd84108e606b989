import pytest

from swarmboard.engine.history import batches
from swarmboard.testing import Clock
from tests.support.servers import engine_of


@pytest.fixture
def clock(board):
    with Clock(board) as clock:
        yield clock


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "ROWS", 3)


@pytest.fixture
def stored(board):
    """Query the tables themselves, all boards and hidden rows included."""

    def rows(columns, table, where="true"):
        sql = f"SELECT {columns} FROM swarmboard.{table} WHERE $1 > 0 AND {where}"
        return sorted(engine_of(board).reader().rows(sql))

    return rows
