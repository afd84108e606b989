"""The indexes leave out what can be found otherwise. Nothing may be lost by that."""

import asyncio
import random

import pytest

import swarmboard
from swarmboard.model.values import NULL
from swarmboard.rules.command import Caller
from swarmboard.rules.posting import NewTasks, Post
from swarmboard.rules.streams import EditStream, StreamEdit

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
AGENTS = ("a", "b", "c")


def write_history(board, chance):
    """Streaks of one agent's commits, alone and in batches, with runs of tasks among them."""
    for _ in range(24):
        agent = board.as_agent(chance.choices(AGENTS, (6, 3, 1))[0])
        if chance.random() < 0.4:
            names = [agent.agent] if chance.random() < 0.7 else AGENTS
            edit = StreamEdit("stream", [NULL])
            batch = [
                EditStream(Caller(chance.choice(names)), edit) for _ in range(chance.randrange(40))
            ]
            asyncio.run(board._backend.async_call_many(batch))
            continue
        for _ in range(chance.randrange(1, 14)):
            agent.post_many("job", range(chance.choice((1, 1, 3, 12))))
            if chance.random() < 0.3:
                agent.claim("job").complete()


def check_pages(board, chance, **wanted):
    [(field, value)] = wanted.items()
    whole = board.log()
    for reverse in (False, True):
        ordered = whole[::-1] if reverse else whole
        start = chance.randrange(len(whole))
        for after, rest in ((None, ordered), (ordered[start].cursor, ordered[start + 1 :])):
            expected = [event for event in rest if getattr(event, field) == value]
            for limit in (None, chance.choice((1, 2, 7, 40))):
                found = board.log(after=after, limit=limit, reverse=reverse, **wanted)
                assert found == expected[:limit], (wanted, after, limit, reverse)


@pytest.mark.parametrize("seed", range(2))
def test_the_log_of_an_agent_or_a_task_is_the_whole_log_filtered(board, seed):
    chance = random.Random(seed)
    write_history(board, chance)
    tasks = [task.id for task in board.tasks()]
    for floor in (0, *sorted(chance.sample(range(board.revision()), 2))):
        board.compact(floor)
        for agent in AGENTS:
            check_pages(board, chance, agent=agent)
        for task in (tasks[0], *chance.sample(tasks, 3)):
            check_pages(board, chance, task=task)


def test_compaction_drops_the_posting_of_a_task_with_it_and_no_other(board):
    done, waiting = board.post_many("job", ["done", "waiting"])
    board.claim(id=done.id).complete()
    assert board.compact(board.put("last", 1, version=0).version).tasks == 1
    sql = "SELECT task, type FROM swarmboard.log WHERE board = $1 AND type <> 'put'"
    assert board._backend.reader().rows(sql) == [(waiting.id, "task.posted")]


def test_pending_tasks_are_listed_and_counted_whatever_their_priority_or_delay(board):
    options = [{}, {"priority": 1}, {"delay": 3600}, {}, {"priority": -1}]
    posted = [board.post("mixed", **each).id for each in options] + [board.post("plain").id]
    assert [task.id for task in board.tasks(status="PENDING")] == posted
    assert [task.id for task in board.tasks(kind="mixed", after=posted[0])] == posted[1:5]
    assert [(count.kind, count.count) for count in board.task_counts()] == [
        ("mixed", 5),
        ("plain", 1),
    ]


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_worker_that_has_moved_on_still_takes_an_older_or_more_urgent_task_first(
    url, board, by_itself, monkeypatch
):
    monkeypatch.setattr("swarmboard.store.postgres.bookmarks._SECONDS", 3600)
    with swarmboard.connect(url) as other:
        holder = board if by_itself else other
        board.post_many("job", range(5))
        board.post("job", "last", priority=-1)
        oldest = holder.claim("job")

        def next_context():
            with board.claim("job") as step:
                return step.context

        assert [next_context(), next_context()] == [1, 2]
        oldest.release()
        assert [next_context(), next_context()] == [0, 3]
        other.post("job", "urgent", priority=1)
        assert [next_context() for _ in range(3)] == ["urgent", 4, "last"]


def test_ids_that_only_claim_to_be_random_may_hold_any_character(board):
    ids = ["a\x1eb", "c"]
    board._backend.call(Post(Caller("a"), NewTasks("job", [NULL, NULL], ids, random_ids=True)))
    assert [(task.id, task.context) for task in board.tasks()] == [(each, None) for each in ids]
