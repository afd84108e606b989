import sys

from tests.support.processes import run_program

USERS_TESTS = """
import sys
import pytest

@pytest.fixture
def board():
    return "chess"

def test_nothing_is_loaded_or_shadowed(board):
    assert board == "chess"
    assert not {"apsw", "msgspec", "swarmboard.api"} & set(sys.modules)

def test_fixtures(swarm_board, swarm_clock):
    swarm_board.post("job", delay=60)
    assert swarm_board.claim() is None
    swarm_clock.advance(60)
    assert swarm_board.claim()

def test_each_test_has_an_empty_board(swarm_board):
    assert swarm_board.revision() == 0
"""


def test_the_fixtures_need_no_setup_and_cost_other_tests_nothing(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    # By its entry point's name, and without the other plugins that happen to be installed.
    command = (sys.executable, "-m", "pytest", "-p", "swarmboard", "-W", "error")
    assert "3 passed" in run_program(*command, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
