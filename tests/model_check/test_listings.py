"""Each filter takes its own way through the indexes. All must give what filtering a list gives."""

import itertools
import random

from swarmboard.engine.queries import log
from tests.model_check.reference import covers

PAGE = 23


def paged(listing, place_of, **filters):
    found = []
    while page := listing(after=place_of(found[-1]) if found else None, limit=PAGE, **filters):
        found += page
    return found


def test_pages_of_the_log_are_the_whole_log_filtered(board, monkeypatch):
    monkeypatch.setattr(log, "_FIRST_WINDOW", 1)
    choices = random.Random(3)
    board.post("work", id="one")
    step = board.claim()
    for number in range(40):
        writer = choices.choice([board.as_agent("ada"), board.as_agent("bob"), step.board])
        path = choices.choice(["early", "early/deep"] if number < 12 else ["early0", "late"])
        with writer.transaction() as tx:
            for key in range(choices.choice([1, 1, 8, 9, 10, 30])):
                tx.put(f"{path}/{key}", number)
            tx.append(choices.choice([path, "rare"]), [number])
    events = board.log()

    for path, agent, task, kind in [
        *((path, None, None, None) for path in ("early", "early/deep", "late", "rare", "none")),
        *((None, "ada", None, kind) for kind in (None, "append")),
        ("early", "bob", None, "put"),
        (None, None, "one", None),
        ("late", "tester", "one", None),
    ]:
        expected = [
            event
            for event in events
            if (path is None or covers(path, event.key or ""))
            and agent in (None, event.agent)
            and task in (None, event.task)
            and kind in (None, event.type)
        ]
        assert expected or path == "none"
        filters = {"path": path, "agent": agent, "task": task, "type": kind}
        assert board.log(**filters) == expected, filters
        for reverse in (False, True):
            found = paged(board.log, lambda event: event.cursor, reverse=reverse, **filters)
            assert found == (expected[::-1] if reverse else expected), filters


def test_pages_of_tasks_are_all_tasks_filtered(board):
    choices = random.Random(3)
    ids = [
        board.post(choices.choice("ab"), delay=choices.choice([0, 0, 999])).id for _ in range(60)
    ]
    steps = [board.claim() for _ in range(20)]
    for step in steps[:12]:
        step.complete()
    tasks = [board.task(task_id) for task_id in ids]

    for status, kind in itertools.product([None, "PENDING", "RUNNING", "COMPLETED"], [None, "a"]):
        expected = [t.id for t in tasks if status in (None, t.status) and kind in (None, t.kind)]
        for reverse in (False, True):
            found = paged(board.tasks, lambda t: t.id, status=status, kind=kind, reverse=reverse)
            assert [task.id for task in found] == (expected[::-1] if reverse else expected)


def test_a_new_task_with_a_compacted_dependencys_id_is_no_dependency(board):
    board.post("work", id="first")
    board.post("work", id="second", depends_on=["first"])
    board.claim().complete()
    board.claim().complete()
    board.compact(board.revision())
    board.post("other", id="first")
    assert board.dependencies("second") == []
