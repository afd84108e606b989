import pytest

from swarmboard import Swarm
from swarmboard.testing import Clock


@pytest.fixture
def swarm():
    return Swarm()


@pytest.fixture
def clock(board):
    with Clock(board) as clock:
        yield clock


@pytest.fixture
def drain(swarm, board, clock):
    """Run the swarm until it is idle, skipping backoffs. Gives the counts by outcome."""
    return lambda: swarm.run(board, until_idle=True)


@pytest.fixture
def write(board):
    """Set a key, whatever it holds."""
    return lambda key, value: board.update(key, lambda old: value)
