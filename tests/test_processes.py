"""The guarantees, between real processes that race, die and freeze."""

import os
import signal
import threading
from collections import Counter
from itertools import islice

import pytest

import swarmboard
from swarmboard import LeaseLost
from tests.support.processes import Child, race_processes
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, wait_until


def open_and_claim(index, start, url):
    start()
    with swarmboard.connect(url, agent=f"agent-{index}") as board:
        board.post("scan", id=101)
        start()
        step = board.claim(id=101) if index % 2 else board.claim("scan")
        start()
        if step:
            step.complete()
        return step is not None


def test_16_processes_create_the_database_and_one_wins_the_task(url):
    won = race_processes(16, open_and_claim, url)
    assert won.count(True) == 1
    with swarmboard.connect(url) as board:
        assert board.task(101).agent == f"agent-{won.index(True)}"
        assert [e.type for e in board.log()] == ["task.posted", "task.claimed", "task.completed"]


def edit_own_field(index, start, url):
    def edit(doc):
        return {**doc, str(index): doc.get(str(index), 0) + 1}

    with swarmboard.connect(url) as board:
        start()
        for _ in range(15):
            if index % 2:
                board.update("doc", edit)
            else:
                board.transact(lambda tx: tx.put("doc", edit(tx.get("doc").value)))


def test_no_update_is_lost_and_a_watcher_sees_each_once_in_order(url, board):
    board.put("doc", {}, version=0)
    watching = in_thread(list, islice(board.watch(timeout=PATIENCE), 90))
    race_processes(6, edit_own_field, url)
    assert board.get("doc").value == {str(index): 15 for index in range(6)}
    events = watching.result(PATIENCE)
    assert [event.revision for event in events] == list(range(2, 92))
    assert [sum(event.value.values()) for event in events] == list(range(1, 91))
    assert events == board.log(after=1)


def serve_until_idle(index, start, url):
    swarm, ran = swarmboard.Swarm(), []

    @swarm.task("scan", concurrency=4)
    def scanner(step):
        ran.append(step.task.id)
        step.put(f"findings/{step.task.id}", index)

    with swarmboard.connect(url) as board:
        start()
        swarm.run(board, until_idle=True)
    return ran


def test_workers_run_each_task_once_and_the_log_has_no_gap(url, board):
    events = board.watch(timeout=PATIENCE)
    tasks = board.post_many("scan", [{}] * 200)
    watching = in_thread(list, islice(events, 4 * 200))
    ran = race_processes(4, serve_until_idle, url)
    assert Counter(task_id for mine in ran for task_id in mine) == {task.id: 1 for task in tasks}
    assert board.document() == {
        f"findings/{task_id}": index for index, mine in enumerate(ran) for task_id in mine
    }
    log = board.log()
    assert watching.result(PATIENCE) == log
    assert sorted({event.revision for event in log}) == list(range(1, board.revision() + 1))


def claim_and_hang(parent, url):
    step = swarmboard.connect(url, agent="victim").claim(lease=0.3)
    step.put("findings", "half done")
    parent.send("claimed")
    parent.receive()


def test_a_killed_workers_task_is_taken_over(url, board):
    board.post("scan", id="1")
    with Child(claim_and_hang, url) as victim:
        victim.receive()
        victim.kill()
    swarm = swarmboard.Swarm()

    @swarm.task("scan")
    def survivor(step):
        return step.get("findings") is None

    swarm.run(board, until_idle=True)
    assert board.result("1", timeout=0) is True
    assert [attempt.agent for attempt in board.attempts("1")] == ["victim", "survivor"]


def claim_and_finish_late(parent, url):
    with swarmboard.connect(url, agent="sleeper") as board:
        step = board.claim(lease=0.5)
        step.put("findings", "late")
        step.post("follow-up")
        parent.send("claimed")
        parent.receive()
        # The overdue renewal is what tells the step that it has lost.
        wait_until(lambda: step.cancelled)
        step.complete("late")


@pytest.mark.parametrize("successor", ["RUNNING", "COMPLETED"])
def test_a_late_workers_renewal_and_commit_change_nothing(url, board, successor):
    board.post("scan", id="1")
    with Child(claim_and_finish_late, url) as sleeper:
        sleeper.receive()
        sleeper.freeze(url)
        step = board.claim(wait=PATIENCE)
        if successor == "COMPLETED":
            step.complete("on time")
        before = board.tasks(), board.revision()
        sleeper.thaw()
        sleeper.send()
        with pytest.raises(LeaseLost):
            sleeper.result()
    assert (board.tasks(), board.revision()) == before
    if successor == "RUNNING":
        step.complete("on time")
    assert (board.result("1"), board.scan()) == ("on time", [])


def write_for_ever(parent, url):
    board = swarmboard.connect(url)
    for count in range(1, 100_000):
        with board.transaction() as tx:
            tx.put("a", count)
            tx.put("b", count)
        parent.send(count)


def test_a_writer_killed_mid_commit_loses_nothing_and_blocks_nobody(url, board):
    with Child(write_for_ever, url) as writer:
        acknowledged = [writer.receive() for _ in range(30)][-1]
    assert board.put("after", True, version=0)
    document = board.document()
    assert document["a"] == document["b"] >= acknowledged
    assert document.revision == document["a"] + 1


def serve_a_handler_that_hangs(parent, url):
    swarm = swarmboard.Swarm(grace=0.2)

    @swarm.task("scan")
    def scanner(step):
        parent.send("started")
        threading.Event().wait()

    with swarmboard.connect(url) as board:
        swarm.run(board)


def test_sigterm_ends_a_hung_worker_and_frees_its_task_at_once(url, board):
    board.post("scan", id="1", max_attempts=1)
    with Child(serve_a_handler_that_hangs, url) as worker:
        worker.receive()
        worker.signal(signal.SIGTERM)
        assert worker.exit_code() == 0
    assert board.claim().task.attempts == 1


def write_on_both_sides_of_a_fork(parent, url):
    def count():
        for _ in range(10):
            board.update("count", lambda n: n + 1, default=0)

    with swarmboard.connect(url) as board:
        count()
        task = board.post("scan")
        if (pid := os.fork()) == 0:
            status = 1
            try:
                count()
                board.claim().complete("from the fork")
                board.close()
                status = 0
            finally:
                os._exit(status)
        count()
        result = board.result(task.id, timeout=PATIENCE / 2)
        _, status = os.waitpid(pid, 0)
        count()
        return result, status


def test_a_board_carried_across_a_fork_loses_no_commit(url, board):
    with Child(write_on_both_sides_of_a_fork, url) as child:
        assert child.result() == ("from the fork", 0)
    assert board.get("count").value == 40


def put_and_leave(parent, url, key):
    with swarmboard.connect(url) as board:
        board.put(key, True, version=0)


def test_closing_one_connection_does_not_hide_the_commits_of_another(url, board):
    board.put("first", True, version=0)
    swarmboard.connect(url).close()
    for key in ("second", "fourth"):
        with Child(put_and_leave, url, key) as child:
            child.result()
        board.put(f"after {key}", True, version=0)
    assert len(board.scan()) == board.revision() == 5
