import threading

import pytest

import swarmboard
from swarmboard import NotFound, Swarm
from tests.support.threads import running
from tests.support.waiting import PATIENCE, wait_until


def unfinished(board):
    tasks = [task for task in board.tasks() if not task.status.finished]
    return [(task.context["key"], task.status) for task in tasks]


def test_changes_made_while_no_worker_runs_are_folded_into_one_run_per_key(
    board, swarm, drain, write
):
    seen = []

    @swarm.on("design")
    async def coder(step):
        seen.append((step.key, (await step.get(step.key)).value))

    drain()
    for number in range(20):
        write("design/api", number)
    write("design", "top")
    write("designs", "a neighbour")
    assert drain() == {"completed": 2}
    assert sorted(seen) == [("design", "top"), ("design/api", 19)]


def test_the_task_is_posted_by_the_commit_of_the_change_on_any_connection(url, board):
    with swarmboard.connect(url) as other:
        other.put("warm", 1, version=0)
        board.subscribe("a", "react")
        entry = other.put("a/1", 1, version=0)
    events = board.log(after=entry.version - 1)
    assert [(e.type, e.revision) for e in events] == [
        ("put", entry.version),
        ("task.posted", entry.version),
    ]


def test_a_refused_commit_fires_nothing(board):
    board.subscribe("a", "react")
    with pytest.raises(swarmboard.Conflict), board.transaction() as tx:
        tx.put("a/1", tx.get("b"))
        board.put("b", 1, version=0)
    assert board.tasks() == []


def test_one_task_runs_and_one_waits_for_each_key(board, write):
    board.subscribe("a", "react")
    write("a/1", 0)
    first = board.claim()
    for number in range(1, 5):
        write("a/1", number)
    assert unfinished(board) == [("a/1", "RUNNING"), ("a/1", "WAITING")]
    assert board.claim() is None
    first.complete()
    second = board.claim()
    assert second.get(second.key).value == 4


def test_deletes_expiries_and_appends_fire_but_unchanged_values_do_not(board, clock, write):
    board.subscribe("a", "react")

    def fired():
        keys = []
        while step := board.claim():
            keys.append(step.key)
            step.complete()
        return keys

    write("a/1", {"x": 1})
    board.put("a/2", 1, version=0, ttl=60)
    assert fired() == ["a/1", "a/2"]
    write("a/1", {"x": 1})
    board.merge("a/1", {"x": 1}, version=board.get("a/1").version)
    board.delete("a/never", version=0)
    assert fired() == []
    board.delete("a/1", version=board.get("a/1").version)
    clock.advance(60)
    board.append("a/chat", ["hello"])
    assert fired() == ["a/1", "a/2", "a/chat"]


def test_its_own_writes_fire_others_but_not_itself(board, swarm, drain, write):
    @swarm.on("doc")
    def tidy(step):
        step.put(step.key, step.get(step.key).value + "!")
        step.board.update("doc/count", lambda count: count + 1, default=0)

    drain()
    board.subscribe("doc", "audit")
    write("doc/a", "text")
    board.claim("audit").complete()
    assert drain() == {"completed": 1}
    assert board.get("doc/a").value == "text!"
    assert sorted(unfinished(board)) == [("doc/a", "PENDING"), ("doc/count", "PENDING")]


def test_a_new_subscription_fires_once_for_the_keys_that_exist(board):
    with board.transaction() as tx:
        for number in range(1_005):
            tx.put(f"a/{number}", number)
    board.delete("a/7", version=1)
    made = board.subscribe("a/", "react")
    revision = board.revision()
    assert board.subscribe("a", "react") == made
    assert board.revision() == revision
    assert sorted(key for key, _ in unfinished(board)) == list(board.document("a"))


def test_subscriptions_are_listed_moved_and_ended_by_name(board, write):
    board.subscribe("a", "react", name="mine")
    board.subscribe("b", "react", name="mine")
    assert [(s.name, s.path, s.kind) for s in board.subscriptions()] == [("mine", "b", "react")]
    write("a", 1)
    write("b", 1)
    board.unsubscribe("mine")
    write("b/later", 1)
    assert unfinished(board) == [("b", "PENDING")]
    assert board.subscriptions() == []
    with pytest.raises(NotFound, match="mine"):
        board.unsubscribe("mine")


@pytest.mark.parametrize("ending", ["fail", "cancel"])
def test_a_run_that_ends_badly_holds_up_no_later_change(board, write, ending):
    board.subscribe("a", "react")
    write("a", 1)
    step = board.claim()
    write("a", 2)
    step.fail("no", retry=False) if ending == "fail" else board.cancel(step.task.id)
    assert unfinished(board) == [("a", "PENDING")]


def test_a_change_is_not_folded_into_a_run_that_has_had_its_effect(board, swarm, drain, write):
    deployed = []

    @swarm.on("release")
    def deployer(step):
        version = step.get("release").value
        step.effect("deploy", lambda key: deployed.append(version))

    drain()
    write("release", 1)
    interrupted = board.claim()
    deployer(interrupted)
    interrupted.release()
    write("release", 2)
    drain()
    assert deployed == [1, 2]


def test_a_plan_that_changes_under_its_question_is_approved_and_applied_once(
    board, swarm, drain, write
):
    applied = []

    @swarm.on("plan")
    def migrator(step):
        plan = step.get("plan").value
        if step.ask("Apply?"):
            step.effect("apply", lambda key: applied.append(plan))

    write("plan", 1)
    drain()
    write("plan", 2)
    for _ in "outdated", "current":
        board.answer(board.questions()[0].id, True)
        drain()
    assert (applied, board.questions()) == ([2], [])
    first, second = board.tasks()
    assert (second.status, first.id in second.error) == ("CANCELLED", True)


@pytest.mark.parametrize("missed", [None, "a later change", "a stored result", "an effect"])
def test_the_waiting_run_is_dropped_only_if_a_rerun_has_covered_its_change(board, write, missed):
    board.subscribe("a", "react")
    write("a", 1)
    step = board.claim()
    if missed == "a stored result":
        step.once("call", lambda: write("a", 2).value)
    if missed == "an effect":
        step.effect("send", lambda key: write("a", 2).value)
    write("a", 2)
    step.release()
    step = board.claim()
    if missed == "a later change":
        write("a", 3)
    step.complete()
    assert unfinished(board) == ([("a", "PENDING")] if missed else [])
    write("a", 4)
    assert unfinished(board) == [("a", "PENDING")]


def test_a_change_wakes_a_worker_and_a_handoff_the_next(url, board, swarm):
    done = threading.Event()
    swarm.on("a", kind="first")(lambda step: step.handoff("second"))
    swarm.task("second")(lambda step: done.set())
    with swarmboard.connect(url) as theirs, running(swarm, theirs):
        wait_until(board.workers)
        board.put("a", 1, version=0)
        # Well short of the runner's own nap, after which it would look by itself.
        assert done.wait(PATIENCE / 3)


def test_a_cycle_of_subscriptions_fails_naming_its_agents_and_keys(board):
    swarm = Swarm(max_depth=6)

    @swarm.on("code")
    def tester(step):
        step.put("testing", step.task.depth)

    @swarm.on("testing")
    def coder(step):
        step.put("code", step.task.depth)

    board.put("code", "start", version=0)
    assert swarm.run(board, until_idle=True) == {"completed": 7, "failed": 1}
    [failed] = board.tasks(status="FAILED")
    assert failed.depth == 7
    assert "'coder' changed 'code', then 'tester' changed 'testing'" in failed.error


def test_the_longest_key_and_name_fit(board):
    key = "/".join(f"{number * 7919:07x}" for number in range(128))
    board.subscribe("", "react", name=key[::-1])
    board.put(key, 1, version=0)
    assert board.claim().key == key
