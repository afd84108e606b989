"""The indexes leave out what can be found otherwise. Nothing may be lost by that."""

import asyncio
import random

import pytest

import swarmboard
from swarmboard.model.values import NULL, encode
from swarmboard.rules.command import Caller
from swarmboard.rules.posting import NewTasks, Post
from swarmboard.rules.state import Put
from swarmboard.rules.streams import EditStream, StreamEdit

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
AGENTS = ("a", "b", "c")
VALUES = (*range(9), "large" * 200)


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
                with agent.claim("job") as step:
                    for number in range(chance.choice((0, 1, 3))):
                        step.note(number)
            if chance.random() < 0.1:
                agent.lock("path").release()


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
def test_the_log_of_an_agent_a_task_or_a_type_is_the_whole_log_filtered(board, seed):
    chance = random.Random(seed)
    write_history(board, chance)
    tasks = [task.id for task in board.tasks()]
    for floor in (0, *sorted(chance.sample(range(board.revision()), 2))):
        board.compact(floor)
        for agent in AGENTS:
            check_pages(board, chance, agent=agent)
        for task in (tasks[0], *chance.sample(tasks, 3)):
            check_pages(board, chance, task=task)
        for kind in ("note", "lock.acquired", "lock.released", "task.claimed", "lock.broken"):
            check_pages(board, chance, type=kind)


def put_in_batches(board, chance, rounds):
    """Gives each key's values by revision. A few are too large to wait in the small index."""
    history = {f"keys/{number}": {} for number in range(12)}
    for _ in range(rounds):
        puts = [
            Put(Caller("a"), key, max(history[key], default=0), encode(chance.choice(VALUES)))
            for key in chance.sample(sorted(history), chance.choice((1, 9, 12)))
        ]
        for entry in asyncio.run(board._backend.async_call_many(puts)):
            history[entry.key][entry.version] = entry.value
    return history


@pytest.mark.parametrize("seed", range(2))
def test_puts_are_found_by_key_whether_or_not_they_have_been_filed(url, board, seed, monkeypatch):
    monkeypatch.setattr("swarmboard.store.sqlite.apply._FILE_EVERY", 160)
    chance = random.Random(seed)
    history = put_in_batches(board, chance, 30)
    sql = "SELECT revision FROM swarmboard.log WHERE board = $1 AND recent = 1"
    recent = [revision for (revision,) in board._backend.reader().rows(sql)]
    assert url.startswith("postgres") or min(recent) > 160

    def state_at(at):
        latest = {key: [r for r in values if r <= at] for key, values in history.items()}
        return {key: history[key][found[-1]] for key, found in latest.items() if found}

    for at in chance.sample(range(board.revision()), 20):
        assert board.document(at=at) == state_at(at)
    for key, values in history.items():
        assert {event.revision: event.value for event in board.log(path=key)} == values
    at = board.revision() - 15
    with board.fork("fork", at=at) as fork:
        assert fork.document() == state_at(at)
    board.purge("keys/1")
    assert {event.value for event in board.log() if event.key == "keys/1"} == {None}
    del history["keys/1"]
    board.compact(at)
    assert board.document(at=at) == state_at(at)


def test_a_boards_counters_are_right_after_any_run_of_lone_commits(url, board):
    """On SQLite, most of them leave the board's own row as it was."""
    chance, posted = random.Random(0), []
    with swarmboard.connect(url) as other:
        for _ in range(40):
            writer, action = chance.choice((board, other)), chance.randrange(4)
            for _ in range(chance.randrange(1, 4)):
                before = board._backend.look()
                if action == 0:
                    writer.append("stream", [1])
                elif action == 1:
                    posted.append(writer.post("job").id)
                elif action == 2:
                    posted += [task.id for task in writer.post_many("job", range(2))]
                else:
                    writer.compact(0)
                after = board._backend.look()
                assert after.revision - before.revision == (action < 3)
                assert after.changes - before.changes == (action < 3)
                assert after.work - before.work == (action in (1, 2))
    last = board.put("last", 1, version=0)
    assert [task.id for task in board.tasks()] == posted
    assert [(each.revision, each.time) for each in board.boards()] == [(last.version, last.time)]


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
