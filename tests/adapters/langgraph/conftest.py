import pytest

import swarmboard


@pytest.fixture
def memory_board():
    """For behaviour that lies in the adapter alone."""
    with swarmboard.connect(":memory:") as board:
        yield board
