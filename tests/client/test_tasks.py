"""Posting, claiming, listing, cancelling and waiting for tasks."""

import pickle
from datetime import timedelta

import pytest

import swarmboard
from swarmboard import Conflict, Invalid, LeaseLost, NotFound, TaskFailed
from tests.support.threads import in_thread, race_threads
from tests.support.waiting import PATIENCE


def ids_of(tasks):
    return [task.id for task in tasks]


def drain(board, kind=None):
    """Complete every ready task, and return their ids in the order they were claimed."""
    claimed = []
    while step := board.claim(kind):
        claimed.append(step.task.id)
        step.complete()
    return claimed


def test_a_task_goes_from_pending_through_running_to_completed(board):
    task = board.post("scan", {"file": "a.py"})
    assert (task.kind, task.status, task.context) == ("scan", "PENDING", {"file": "a.py"})
    assert (task.attempts, task.result, task.error) == (0, None, None)
    assert (task.parent, task.root, task.depth) == (None, task.id, 0)
    assert board.task(task.id) == task

    step = board.as_agent("scanner").claim("scan")
    running = board.task(task.id)
    assert (running.status, running.agent, running.attempts) == ("RUNNING", "scanner", 1)
    assert step.task == running

    step.complete({"count": 2})
    done = board.wait(task.id)
    assert (done.status, done.agent, done.result) == ("COMPLETED", "scanner", {"count": 2})
    assert done.status.value == done.status.name == f"{done.status}"
    assert board.result(task.id) == {"count": 2}
    [attempt] = board.attempts(task.id)
    assert (attempt.agent, attempt.outcome, attempt.traceback) == ("scanner", "completed", None)
    assert attempt.start <= attempt.end


def test_an_empty_claim_takes_no_revision(board):
    board.post("scan", id="1")
    assert board.claim("review") is None
    assert board.claim("review", wait=0.05) is None
    assert board.claim("review", id="1") is None
    assert board.revision() == 1


def test_higher_priority_goes_first_and_then_the_oldest(board):
    for task_id, priority in [("z", 0), ("low", -1), ("y", 0), ("urgent", 5), ("x", 0)]:
        board.post("review" if task_id == "y" else "scan", id=task_id, priority=priority)
    assert drain(board) == ["urgent", "z", "y", "x", "low"]


def test_a_claim_picks_by_kind_or_by_id(board):
    for task_id, kind in [("1", "scan"), ("2", "review"), ("3", "scan")]:
        board.post(kind, id=task_id)
    step = board.claim(id=3)
    assert step.task.id == "3"
    assert board.claim(id=3) is None
    step.complete()
    assert board.claim(id=3) is None
    assert drain(board, "review") == ["2"]


def test_a_delayed_task_is_not_ready_until_its_time(board):
    board.post("scan", id="tomorrow", delay=timedelta(days=1), priority=9)
    assert board.claim() is None
    assert board.claim(id="tomorrow") is None
    board.post("scan", id="soon", delay=0.15)
    assert board.claim(wait=PATIENCE).task.id == "soon"
    posted, claimed = board.log(task="soon")
    assert claimed.time - posted.time >= timedelta(seconds=0.149)


def test_posting_an_id_again_needs_the_same_input(board):
    task = board.post("scan", {"file": "a.py"}, id=101)
    assert task.id == "101"
    assert board.post("scan", {"file": "a.py"}, id="101") == board.task(101) == task
    for kind, context in [("scan", {"file": "b.py"}), ("review", {"file": "a.py"})]:
        with pytest.raises(Conflict, match="101"):
            board.post(kind, context, id=101)
    assert board.revision() == 1


def test_posting_again_is_safe_after_the_task_has_moved_on(board):
    board.post("scan", {"file": "a.py"}, id="1")
    board.claim().handoff("review", {"findings": 2})
    board.claim().complete()
    assert board.post("scan", {"file": "a.py"}, id="1").status == "COMPLETED"
    assert board.claim() is None


def test_post_many_is_one_commit_and_keeps_its_order(board):
    tasks = board.post_many("scan", ({"n": n} for n in range(12)))
    assert [task.context["n"] for task in tasks] == list(range(12))
    assert board.post_many("scan", []) == []
    assert board.revision() == 1
    assert drain(board) == ids_of(tasks)


def test_post_many_is_all_or_nothing(board):
    board.post("scan", {"n": 1}, id="1")
    with pytest.raises(Conflict):
        board.post_many("scan", [{"n": 2}, {"n": "other"}], ids=[2, 1])
    with pytest.raises((Conflict, Invalid)):
        board.post_many("scan", [{"n": 2}, {"n": "other"}], ids=[2, 2])
    with pytest.raises(Invalid):
        board.post_many("scan", [{"n": 2}, {"n": 3}], ids=[2])
    assert ids_of(board.tasks()) == ["1"]
    assert ids_of(board.post_many("scan", [{"n": 1}, {"n": 2}], ids=[1, 2])) == ["1", "2"]


def test_bad_options_are_refused_by_name(board):
    posts = {
        "kind": ["", None, "a\0b"],
        "id": ["", 1.5, True, "x" * 1025, "a\0b"],
        "priority": ["high", 1.5, 2**70],
        "delay": [-1, float("nan"), float("inf"), "soon"],
        "max_attempts": [0, -1, "3"],
    }
    for name, values in posts.items():
        for value in values:
            with pytest.raises(Invalid, match=name):
                board.post(**{"kind": "scan", name: value})
    for name, value in [("lease", 0), ("lease", -1), ("wait", -1)]:
        with pytest.raises(Invalid, match=name):
            board.claim(**{name: value})
    with pytest.raises(Invalid, match="status"):
        board.tasks(status="DONE")
    assert board.revision() == 0


def test_an_unknown_task_is_not_found(board):
    assert board.task("nobody") is None
    for call in (board.wait, board.result, board.cancel, board.retry, board.attempts):
        with pytest.raises(NotFound, match="nobody"):
            call("nobody")


def test_tasks_are_filtered_and_paged_oldest_first(board):
    for task_id, kind in [("d", "scan"), ("c", "review"), ("b", "scan")]:
        board.post(kind, id=task_id)
    step = board.as_agent("scanner").claim(id="d")
    step.post("scan", id="a")
    step.complete()
    assert ids_of(board.tasks()) == ["d", "c", "b", "a"]
    assert ids_of(board.tasks(status="PENDING", kind="scan")) == ["b", "a"]
    assert ids_of(board.tasks(status="COMPLETED", agent="scanner")) == ["d"]
    assert ids_of(board.tasks(agent="nobody")) == []
    assert ids_of(board.tasks(root="d")) == ["d", "a"]
    assert ids_of(board.tasks(after="d", limit=2)) == ["c", "b"]


def test_a_cancelled_task_is_never_claimed_until_it_is_retried(board):
    board.post("scan", id="1")
    board.cancel("1")
    assert board.wait("1").status == "CANCELLED"
    assert board.claim() is None
    with pytest.raises(TaskFailed):
        board.result("1")
    board.retry("1")
    assert drain(board) == ["1"]


def test_cancelling_a_running_task_refuses_its_commit(board):
    board.post("scan", id="1")
    step = board.claim()
    step.put("findings", 1)
    board.cancel("1")
    with pytest.raises(LeaseLost):
        step.complete()
    assert (board.task("1").status, board.get("findings")) == ("CANCELLED", None)


def test_a_completed_task_keeps_its_result_when_cancelled(board):
    board.post("scan", id="1")
    board.claim().complete("kept")
    board.cancel("1")
    assert board.result("1") == "kept"


def test_a_failed_task_raises_its_error_until_it_is_retried(board):
    board.post("scan", id="1", max_attempts=1)
    board.claim().fail("no such file")
    with pytest.raises(TaskFailed, match="no such file") as failure:
        board.result("1")
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)
    board.retry("1")
    board.claim().complete("found")
    assert (board.result("1"), board.task("1").error) == ("found", None)
    assert len(board.attempts("1")) == 2


def test_waiting_ends_with_the_timeout(board):
    board.post("scan", id="1")
    for wait, timeout in [(board.wait, 0), (board.result, timedelta(milliseconds=20))]:
        with pytest.raises(TimeoutError):
            wait("1", timeout=timeout)


def test_waiters_wake_for_another_connection(url, board):
    with swarmboard.connect(url) as worker:
        claim = in_thread(worker.claim, "scan", wait=2 * PATIENCE)
        task = board.post("scan")
        result = in_thread(board.result, task.id)
        claim.result(PATIENCE).complete(42)
        assert result.result(PATIENCE) == 42


def test_threads_never_claim_the_same_task(board):
    tasks = board.post_many("scan", [{}] * 40)
    claimed = [task_id for mine in race_threads(8, lambda _: drain(board)) for task_id in mine]
    assert sorted(claimed) == sorted(ids_of(tasks))
