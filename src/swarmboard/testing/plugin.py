"""The pytest fixtures. They load nothing until a test asks for one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from swarmboard import Board
    from swarmboard.testing import Clock


@pytest.fixture
def swarm_board() -> Iterator["Board"]:
    """An empty Swarmboard board in memory. Override this fixture to use another database."""
    from swarmboard import connect

    with connect(":memory:", agent="test") as board:
        yield board


@pytest.fixture
def swarm_clock(swarm_board: "Board") -> Iterator["Clock"]:
    """The clock of `swarm_board`, which stands still until the test calls `advance`."""
    from swarmboard.testing import Clock

    with Clock(swarm_board) as clock:
        yield clock
