"""`merge` (RFC 7396) and `patch` (RFC 6902)."""

import json
from pathlib import Path

import pytest

from swarmboard import Conflict, Invalid, NotFound

PUBLIC_CASES = Path(__file__).parents[3] / "shared/data/json-patch-tests"


def as_json(value):
    """To compare by: in Python, 1 == True."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("folder", [PUBLIC_CASES] if PUBLIC_CASES.is_dir() else [], ids=["shared"])
def test_the_public_json_patch_cases(board, folder):
    files = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*tests.json"))]
    cases = [case for file in files for case in file if not case.get("disabled")]
    assert len(cases) == 108
    for number, case in enumerate(cases):
        entry = board.put(str(number), case["doc"], version=0)
        if "error" in case:
            with pytest.raises(Invalid, match="Operation"):
                board.patch(entry.key, case["patch"], version=entry.version)
            assert board.get(entry.key) == entry, case
        else:
            board.patch(entry.key, case["patch"], version=entry.version)
            assert as_json(board.get(entry.key).value) == as_json(case["expected"]), case


def test_a_merge_sets_removes_and_keeps_members_in_their_order(board):
    entry = board.put("plan", {"z": 10**30, "b": {"x": 1, "y": 2}, "a": [1], "n": None}, version=0)
    merged = board.merge("plan", {"b": {"x": None}, "a": [None], "c": {"d": None}}, version=1)
    expected = {"z": 10**30, "b": {"y": 2}, "a": [None], "n": None, "c": {}}
    assert json.dumps(merged.value) == json.dumps(expected)
    assert board.get("plan") == merged
    assert board.get("plan", at=1) == entry
    assert [(e.type, e.value) for e in board.log(after=1)] == [("put", expected)]


def test_a_merge_creates_an_entry_and_a_patch_does_not(board):
    assert board.merge("plan", {"a": 1, "b": None}, version=0).value == {"a": 1}
    assert board.merge("plan", None, version=1).value is None
    with pytest.raises(NotFound, match="'draft'"):
        board.patch("draft", [{"op": "add", "path": "", "value": 1}], version=0)


def test_both_are_checked_against_the_version(board):
    board.put("plan", {}, version=0)
    board.as_agent("quick").merge("plan", {"a": 1}, version=1)
    for write, change in ((board.merge, {}), (board.patch, [])):
        for key, version in (("plan", 1), ("plan", 0), ("absent", 1)):
            with pytest.raises(Conflict):
                write(key, change, version=version)
    assert board.revision() == 2


def test_a_failed_patch_changes_nothing_and_names_its_operation(board):
    entry = board.put("plan", {"done": 1, "steps": []}, version=0)
    add = {"op": "add", "path": "/steps/-", "value": "test"}
    for bad in (
        {"op": "test", "path": "/done", "value": True},
        {"op": "remove", "path": "/steps/01"},
        {"op": "remove", "path": ""},
        {"op": "copy", "from": "/steps/-", "path": "/last"},
        {"op": "move", "from": "/steps", "path": "/steps/0"},
        {"op": "add", "path": "steps", "value": 1},
        {"op": ["add"], "path": 3},
        "remove",
        None,
    ):
        with pytest.raises(Invalid, match="Operation 1 of the patch for 'plan'"):
            board.patch("plan", [add, bad], version=1)
    with pytest.raises(Invalid, match="list of operations"):
        board.patch("plan", add, version=1)
    assert (board.get("plan"), board.revision()) == (entry, 1)


def test_a_patch_cannot_take_a_value_past_the_limits(board):
    board.put("wide", ["x" * 100_000], version=0)
    board.put("deep", {"a": {}}, version=0)
    with pytest.raises(Invalid, match="16 MiB"):
        board.patch("wide", [{"op": "copy", "from": "", "path": "/-"}] * 60, version=1)
    with pytest.raises(Invalid, match="200 levels"):
        board.patch("deep", [{"op": "copy", "from": "", "path": "/a"}] * 200, version=2)


def test_a_transaction_sees_its_edits_and_commits_what_they_leave(board):
    board.put("plan", {"steps": ["a"]}, version=0)
    with board.transaction() as tx:
        tx.patch("plan", [{"op": "add", "path": "/steps/-", "value": "b"}])
        tx.merge("plan", {"owner": "coder"})
        tx.put("new", {"a": 1})
        tx.merge("new", {"b": 2})
        seen = tx.document()
    expected = {"new": {"a": 1, "b": 2}, "plan": {"steps": ["a", "b"], "owner": "coder"}}
    assert seen == board.document() == expected
    assert len(board.log(after=1)) == 2


def test_a_failed_patch_refuses_its_whole_transaction(board):
    board.put("plan", {}, version=0)
    with pytest.raises(Invalid, match="Operation 0"), board.transaction() as tx:
        tx.put("other", 1)
        tx.patch("plan", [{"op": "remove", "path": "/missing"}])
    assert board.revision() == 1


def test_a_merge_in_a_transaction_conflicts_with_a_later_write(board):
    with pytest.raises(Conflict), board.transaction() as tx:
        tx.merge("plan", {"a": 1})
        board.merge("plan", {"b": 1}, version=0)
    assert board.get("plan").value == {"b": 1}


def test_a_failed_patch_in_a_step_uses_an_attempt_and_writes_nothing(board):
    board.put("plan", {}, version=0)
    task = board.post("edit", max_attempts=1)
    with pytest.raises(Invalid), board.claim() as step:
        step.merge("other", {"a": 1})
        step.patch("plan", [{"op": "remove", "path": "/missing"}])
    assert "Operation 0 of the patch for 'plan'" in board.task(task.id).error
    assert board.document() == {"plan": {}}


async def test_async_boards_and_steps_merge_and_patch(aboard):
    entry = await aboard.merge("plan", {"steps": []}, version=0)
    add = [{"op": "add", "path": "/steps/-", "value": 1}]
    await aboard.patch("plan", add, version=entry.version)
    await aboard.post("edit")
    async with await aboard.claim() as step:
        step.patch("plan", add)
        step.merge("plan", {"done": True})
    assert (await aboard.get("plan")).value == {"steps": [1, 1], "done": True}
