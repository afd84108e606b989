"""Tasks that wait for paths wake each other only while that can lead somewhere."""

import pytest

import swarmboard
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def post_contesting(board, task_id, key, **options):
    """A task that has conflicted on the key so often that it now asks for a turn."""
    board.post("job", id=task_id, **options)
    for _ in range(2):
        step = board.claim(id=task_id)
        step.get(key)
        board.put(key, 0, version=board.get(key).version)
        step.put(f"results/{task_id}", 1)
        with pytest.raises(swarmboard.Conflict):
            step.complete()


def test_two_tasks_that_each_lock_what_the_other_contests_do_not_wake_each_other_for_ever(board):
    for key in "ab":
        board.put(key, 0, version=0)
    for key, other in ("ab", "ba"):
        post_contesting(board, f"holder-{key}", key)
        post_contesting(board, f"waiter-{key}", key, locks=[other])
    holders = [board.claim(id=f"holder-{key}") for key in "ab"]

    assert in_thread(board.claim, "job").result(PATIENCE) is None

    for step in holders:
        step.complete()
    for _ in range(2):
        board.claim("job").complete()
    assert {task.status for task in board.tasks()} == {"COMPLETED"}
