"""The log says who changed what and why, and a watch follows it."""

from itertools import islice

import pytest

import swarmboard
from swarmboard import Invalid
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE


@pytest.fixture
def history(board):
    """A board with one of every common event, and two commits that have several."""
    board.as_agent("architect").put("plan", {"v": 1}, version=0, reason="first draft")
    with board.transaction() as tx:
        tx.put("code/a", 1)
        tx.put("code/b", 2)
        tx.post("review", id="1")
    step = board.as_agent("reviewer").claim()
    step.note("reading")
    step.delete("code/b")
    step.complete("approved")
    return board.log()


def take(events, count):
    return list(islice(events, count))


def test_an_event_says_who_changed_what_and_why(board, history):
    first = history[0]
    assert (first.revision, first.type, first.key, first.value) == (1, "put", "plan", {"v": 1})
    assert (first.agent, first.reason, first.task) == ("architect", "first draft", None)
    assert first.time == board.get("plan").time
    assert sorted((e.revision, e.type, e.key, e.task, e.agent) for e in history[1:]) == [
        (2, "put", "code/a", None, "tester"),
        (2, "put", "code/b", None, "tester"),
        (2, "task.posted", None, "1", "tester"),
        (3, "task.claimed", None, "1", "reviewer"),
        (4, "note", None, "1", "reviewer"),
        (5, "delete", "code/b", "1", "reviewer"),
        (5, "task.completed", None, "1", "reviewer"),
    ]
    order = [(event.revision, event.time) for event in history]
    assert [time for _, time in sorted(order)] == sorted(time for _, time in order)


def test_the_log_is_filtered_by_path_agent_and_task(board, history):
    assert board.log(path="code") == [e for e in history if e.key in {"code/a", "code/b"}]
    assert board.log(path="cod") == []
    assert board.log(path="") == history
    assert board.log(agent="reviewer") == history[4:]
    assert board.log(task=1) == [event for event in history if event.task == "1"]
    assert [e.type for e in board.log(path="code", agent="reviewer", limit=1)] == ["delete"]


def test_after_takes_a_revision_or_a_cursor(board, history):
    for revision in range(6):
        assert board.log(after=revision) == [e for e in history if e.revision > revision]
    for index, event in enumerate(history, 1):
        assert board.log(after=event.cursor, limit=2) == history[index : index + 2]
    for after in ("nonsense", -1, 1.5, 99):
        with pytest.raises(Invalid):
            board.log(after=after)


def test_a_watch_starts_when_it_is_called(board, history):
    events = board.watch(timeout=PATIENCE)
    board.put("later", 1, version=0)
    board.post("scan")
    assert take(events, 2) == board.log(after=5)


def test_a_watch_resumes_in_the_middle_of_a_commit(board, history):
    assert list(board.watch(after=0, timeout=0)) == history
    events = board.watch(after=history[1].cursor, timeout=PATIENCE)
    board.put("later", 1, version=0)
    assert take(events, len(history) - 1) == board.log()[2:]


def test_a_watch_on_a_path_sees_only_that_path_and_ends_when_quiet(board):
    events = board.watch("user/1", timeout=0.1)
    for key in ("user/10", "user/1/name", "user", "user/1"):
        board.put(key, 1, version=0)
    board.post("scan")
    board.delete("user/1", version=4)
    assert [(event.type, event.key) for event in events] == [
        ("put", "user/1/name"),
        ("put", "user/1"),
        ("delete", "user/1"),
    ]


def test_a_type_of_event_that_does_not_exist_is_refused_with_those_that_do(board):
    with pytest.raises(
        swarmboard.Invalid, match=r"'task\.complete' is not one of .*task\.completed"
    ):
        board.log(type="task.complete")


def test_a_bad_watch_is_refused_when_it_is_called(board):
    for options in ({"path": "a//b"}, {"after": "nonsense"}, {"timeout": -1}):
        with pytest.raises(Invalid):
            board.watch(**options)


def test_fast_and_slow_watchers_each_see_everything(url, board):
    fast, slow = board.watch(timeout=PATIENCE), board.watch(timeout=PATIENCE)
    following = in_thread(take, fast, 3000)
    with swarmboard.connect(url) as writer:
        for batch in range(2):
            with writer.transaction() as tx:
                for index in range(1500):
                    tx.put(f"{batch}/{index}", [index])
    seen = following.result(PATIENCE)
    assert len({event.key for event in seen}) == 3000
    assert seen == board.log()
    seen[-1].value.append("only a copy")
    assert take(slow, 3000) == board.log()


def test_closing_the_board_ends_its_watches(url):
    with swarmboard.connect(url) as board:
        events = board.watch()
        board.put("key", 1, version=0)
        next(events)
        watching = in_thread(list, events)
    error = watching.exception(PATIENCE)
    assert error is None or isinstance(error, swarmboard.Error)
