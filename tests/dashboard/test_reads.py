"""The reads behind the screens."""

import random
from contextlib import suppress

import httpx
import pytest

import swarmboard
from swarmboard.engine.queries.tasks import CountTasks
from swarmboard.server.dashboard import activity, tally
from tests.dashboard.scenes import fail
from tests.support.servers import TOKEN, engine_of


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def read(address):
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        yield (
            lambda name, **given: client.get(f"/ui/{name}", params=given).raise_for_status().json()
        )


def act_at_random(board, chance, ids):
    kind, some = chance.choice("abc"), chance.choice(ids)

    def post():
        options = chance.choice([{}, {}, {"serial": "line"}, {"depends_on": [some]}])
        ids.append(board.post(kind, allow_failed=chance.random() < 0.3, **options).id)

    def run():
        if step := board.claim(kind):
            chance.choice(
                [
                    step.complete,
                    step.complete,
                    step.release,
                    lambda: step.handoff(chance.choice("abc")),
                    lambda: step.fail("no", retry=False),
                    lambda: step.ask("Go?"),
                ]
            )()

    def answer():
        for question in board.questions()[:1]:
            board.answer(question.id, True)

    def change():
        board.update("watched", lambda count: count + 1, default=0)

    rare = [answer, change, lambda: board.cancel(some), lambda: board.retry(some)]
    with suppress(swarmboard.Invalid, swarmboard.Suspended):
        chance.choice([post, post, run, run, run, *rare])()


def test_the_tally_always_agrees_with_a_count(board):
    chance, counts = random.Random(8), tally.Counts(tally.Tallies())
    board.subscribe("watched", "a")
    ids = [board.post("a").id]
    for _ in range(120):
        running = board.claim() if chance.random() < 0.3 else None
        for _ in range(chance.randrange(5)):
            act_at_random(board, chance, ids)
        assert engine_of(board).call(counts) == board.task_counts()
        if running:
            with suppress(swarmboard.LeaseLost):
                running.complete()
    board.compact(board.revision())
    assert engine_of(board).call(counts) == board.task_counts()


def test_ordinary_work_needs_no_second_count(board, monkeypatch):
    counts = tally.Counts(tally.Tallies())
    board.post_many("scan", [None] * 3, ids=["a", "b", "c"])
    board.post("report", depends_on=["a"])
    step = board.claim(id="c")
    engine_of(board).call(counts)
    board.claim(id="a").complete()
    board.claim(id="b").handoff("review")
    step.fail("no", retry=False)
    expected = board.task_counts()
    monkeypatch.delattr(CountTasks, "run")
    assert engine_of(board).call(counts) == expected


def test_activity_rests_on_the_latest_events_alone(board, read, monkeypatch):
    monkeypatch.setattr(activity, "WINDOW", 3)
    board.claim(id=board.post("scan").id).complete()
    fail(board, board.post("scan").id)
    totals = {name: sum(bars) for name, bars in read("activity")["series"].items()}
    assert (totals["completed"], totals["failed"]) == (0, 1)


def test_the_tree_lists_each_key_and_folder_once(board, read):
    long = "x" * 1022
    keys = ["a", "a-b", "a/1", "a/2/3", "a/\U0010ffff", "a0", f"{long}/1", f"{long}/2", "z"]
    with board.transaction() as tx:
        for key in keys:
            tx.put(key, 1)

    def names(**given):
        return [
            each["name"] + "/" * each["folder"] for each in read("branches", **given)["branches"]
        ]

    assert names() == ["a", "a-b", "a/", "a0", f"{long}/", "z"]
    assert names(path="a") == ["1", "2/", "\U0010ffff"]
    assert names(at=0) == []


def test_children_are_found_in_a_large_family(board, read):
    with board.claim(id=board.post("plan", id="plan").id) as step:
        step.post_many("scan", [None] * 150, ids=[f"scan-{n}" for n in range(150)])
    with board.claim(id="scan-0") as step:
        step.post("fix", id="fix")
    assert [task["id"] for task in read("family", id="scan-0")["tasks"]] == [
        "scan-0",
        "plan",
        "fix",
    ]
    family = read("family", id="plan")
    assert family["truncated"] and family["tasks"][1]["id"] == "scan-0"
