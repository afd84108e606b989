"""A step is one commit, made under a lease."""

import gc
from datetime import timedelta

import pytest

import swarmboard
from swarmboard import Conflict, Invalid, LeaseLost
from tests.support.waiting import PATIENCE, wait_until


@pytest.fixture
def step(board):
    board.post("scan", {"file": "a.py"}, id="1")
    return board.as_agent("scanner").claim()


def test_writes_posts_context_and_completion_are_one_commit(board, step):
    step.put("findings/a.py", ["bare except"])
    child_id = step.post("fix", {"line": 3})
    step.context["scanned"] = True
    assert (board.revision(), board.task("1").context) == (2, {"file": "a.py"})

    step.complete({"count": 1})
    assert board.revision() == 3
    entry, child = board.get("findings/a.py"), board.task(child_id)
    assert (entry.version, entry.agent) == (3, "scanner")
    assert (child.parent, child.root, child.depth) == ("1", "1", 1)
    assert board.task("1").context == {"file": "a.py", "scanned": True}


def test_a_task_without_context_gives_one_to_fill_in(board):
    task = board.post("scan")
    step = board.claim()
    step.context["seen"] = True
    step.complete()
    assert board.task(task.id).context == {"seen": True}


def test_a_handoff_passes_the_same_task_on_and_counts_attempts_afresh(board, step):
    step.put("findings", 1)
    step.context["scanned"] = True
    step.handoff("review", {"count": 1})
    task = board.task("1")
    assert (task.kind, task.status, task.attempts, task.depth) == ("review", "PENDING", 0, 1)
    assert board.get("findings").version == board.revision() == 3
    assert board.claim("scan") is None

    review = board.as_agent("reviewer").claim("review")
    assert review.context == {"file": "a.py", "scanned": True, "count": 1}
    review.complete()
    assert [attempt.agent for attempt in board.attempts("1")] == ["scanner", "reviewer"]


def test_a_stale_read_ends_the_step_and_uses_no_attempt(board):
    board.put("plan", "first", version=0)
    board.post("code", {}, id="1", max_attempts=1)
    step = board.claim()
    step.put("code", step.get("plan").value)
    step.post("review")
    step.context["coded"] = True
    board.as_agent("architect").put("plan", "second", version=1)
    with pytest.raises(Conflict, match="architect"):
        step.complete()
    [task] = board.tasks()
    assert (task.status, task.attempts, task.context) == ("PENDING", 0, {})
    assert board.get("code") is None

    again = board.claim()
    again.complete(again.get("plan").value)
    assert board.result("1") == "second"


def test_a_result_that_rests_on_a_stale_read_is_refused(board, step):
    assert step.get("plan") is None
    board.put("plan", "new", version=0)
    with pytest.raises(Conflict):
        step.complete("there is no plan")


def test_a_step_sees_a_change_that_it_has_not_yet_depended_on(board, step):
    step.get("style")
    board.put("plan", "newer than the claim", version=0)
    step.complete(step.get("plan").value)
    assert board.result("1") == "newer than the claim"


def test_a_step_never_sees_half_of_a_commit(board, step):
    assert step.get("a") is None
    with board.transaction() as tx:
        tx.put("a", 1)
        tx.put("b", 1)
    assert step.get("b") is None


def test_a_failure_drops_the_writes_and_keeps_the_notes(board, step):
    step.put("findings", 1)
    step.post("fix")
    step.context["scanned"] = True
    step.note({"thought": "looks odd"})
    [note] = board.log(after=2)
    assert (note.type, note.task, note.agent) == ("note", "1", "scanner")

    step.fail("cannot parse", retry=False)
    [task] = board.tasks()
    assert (task.status, task.context, board.scan()) == ("FAILED", {"file": "a.py"}, [])
    assert "cannot parse" in task.error
    assert note in board.log(task="1")


def test_failures_use_attempts_until_none_is_left(board):
    board.post("scan", id="1", max_attempts=2)
    for expected in ("PENDING", "FAILED"):
        step = board.claim(wait=PATIENCE)
        try:
            raise ValueError(f"attempt {step.task.attempts}")
        except ValueError as error:
            step.fail(error)
        assert board.task("1").status == expected
    assert "attempt 2" in board.task("1").error
    first, second = board.attempts("1")
    assert "ValueError: attempt 1" in first.traceback
    assert __file__ in first.traceback
    assert second.start - first.end > timedelta(milliseconds=20)


def test_an_error_is_recorded_whatever_its_text(board, step):
    step.fail(ValueError("nul \0 and a bad byte \udcff"), retry=False)
    assert "and a bad byte" in board.task("1").error


def test_a_release_frees_the_task_at_once_and_uses_no_attempt(board, step):
    step.put("findings", 1)
    step.release()
    assert (board.task("1").status, board.task("1").attempts) == ("PENDING", 0)
    assert board.scan() == []
    assert board.claim().token != step.token


def test_a_step_ends_only_once(board, step):
    step.complete("first")
    revision = board.revision()
    for late in (step.complete, lambda: step.handoff("review"), lambda: step.put("key", 1)):
        with pytest.raises((Invalid, LeaseLost)):
            late()
    assert (board.result("1"), board.revision()) == ("first", revision)


def test_a_result_that_is_not_json_leaves_the_step_open(board, step):
    step.put("findings", 1)
    with pytest.raises(Invalid):
        step.complete({"score": float("nan")})
    step.complete({"score": None})
    assert board.document() == {"findings": 1}


def test_the_same_agent_cannot_commit_with_an_earlier_claim(board, step):
    board.cancel("1")
    board.retry("1")
    current = board.as_agent("scanner").claim()
    with pytest.raises(LeaseLost):
        step.complete("earlier")
    current.complete("current")
    assert board.result("1") == "current"


def test_the_board_of_a_step_commits_at_once(board, step):
    assert step.board.put("progress", 50, version=0).agent == "scanner"
    step.release()
    assert board.get("progress").value == 50


def test_a_step_learns_that_it_was_cancelled(board):
    board.post("scan", id="1")
    step = board.claim(lease=0.6)
    board.cancel("1")
    wait_until(lambda: step.cancelled)
    with pytest.raises(LeaseLost):
        step.note("too late")


def test_a_dropped_step_loses_its_lease_and_uses_an_attempt(board):
    board.post("scan", id="1", max_attempts=2)
    board.as_agent("forgetful").claim(lease=0.1)
    gc.collect()
    step = board.claim(wait=PATIENCE)
    assert (step.task.id, step.task.attempts) == ("1", 2)
    assert [attempt.agent for attempt in board.attempts("1")] == ["forgetful", "tester"]


def test_a_task_whose_last_lease_runs_out_fails(url, board):
    board.post("scan", id="1", max_attempts=1)
    board.claim(lease=0.1)
    gc.collect()
    with swarmboard.connect(url) as worker:
        wait_until(lambda: worker.claim() or board.task("1").status == "FAILED")
    assert "lease" in board.task("1").error
    assert len(board.attempts("1")) == 1
