"""The engine keeps the tasks that it has claimed, so that ending a step loads nothing."""

import pytest

import swarmboard
from swarmboard.engine.reader import Reader

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def step(board):
    board.post("job", {"file": "a.py"}, id="task")
    step = board.claim("job")
    assert step.once("answer", lambda: 42) == 42
    return step


def test_a_step_that_has_stored_a_result_still_ends_without_a_load(board, step, monkeypatch):
    source = board._backend._writer._committer._source
    assert [source.row("task", "task")] == board._backend.reader().tasks(["task"])
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "tasks", lambda *given: pytest.fail("The task was loaded"))
        step.complete("done")
    assert board.task("task").result == "done"


def test_what_is_kept_does_not_hide_that_another_process_has_cancelled_the_task(url, board, step):
    with swarmboard.connect(url) as other:
        other.cancel("task")
    with pytest.raises(swarmboard.LeaseLost):
        step.complete("done")
    assert board.task("task").status == "CANCELLED"
