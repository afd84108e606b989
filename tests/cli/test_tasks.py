import sys
from datetime import datetime, timedelta

import swarmboard


def test_a_task_is_posted_claimed_handed_off_and_completed(shell):
    task_id = shell("post", "scan", '{"file": "a.py"}')
    claim = shell.json("claim", "scan", "--agent", "scanner")
    lasts = [datetime.fromisoformat(claim["task"][name]) for name in ("updated", "due")]
    assert lasts[1] - lasts[0] == timedelta(minutes=30)
    shell("claim", "scan", code=13)
    shell("note", claim["token"], '"looking"')
    shell("handoff", claim["token"], "review", '{"found": 2}', "--put", "findings", 0, "[1, 2]")
    shell("complete", claim["token"], code=6)
    shell("complete", shell("claim", "review", "--agent", "reviewer"), '"fine"')
    assert shell("wait", task_id) == '"fine"'
    task = shell.json("task", task_id)
    assert task["context"] == {"file": "a.py", "found": 2}
    assert [(run["agent"], run["outcome"]) for run in task["runs"]] == [
        ("scanner", "handed_off"),
        ("reviewer", "completed"),
    ]
    assert "by scanner" in shell("why", "findings")


def test_tasks_fail_and_are_retried_released_and_cancelled(local):
    local("post", "scan", "--id", 7, "--priority", -3)
    local("wait", 7, "--timeout", 0, code=13)
    assert local("fail", local("claim"), "out of paper", "--no-retry") == "7 is FAILED"
    assert "out of paper" in local("wait", 7, code=8)
    assert "out of paper" in local("task", 7)
    assert local("retry", 7) == "7 is PENDING"
    assert local("release", local("claim", "--id", 7)) == "7 is PENDING"
    assert local.json("status")["unserved"] == ["scan"]
    assert local("cancel", 7) == "7 is CANCELLED"
    assert local("tasks", "--status", "cancelled").split("\t")[:3] == ["7", "scan", "CANCELLED"]


def test_a_claim_writes_under_its_tasks_locks(local):
    local("post", "edit", "--locks", "code", "--id", 1)
    token = local("claim")
    local("put", "code/a", 1, "--version", 0, code=5)
    local("put", "code/a", 1, "--version", 0, "--claim", token)
    assert local.json("log", "code/a")["task"] == "1"


def test_a_question_is_listed_and_answered(local):
    swarm = swarmboard.Swarm()
    swarm.task("deploy")(lambda step: step.ask("Go ahead?"))
    task_id = local("post", "deploy")
    with swarmboard.connect(local.url) as board:
        swarm.run_one(board)
        (question,) = local.json("questions")
        assert "does not fit" in local("answer", question["id"], '"maybe"', code=2)
        local("answer", question["id"], "true")
        swarm.run_one(board)
    assert local("wait", task_id) == "true"


def work(shell, program, *options):
    return shell.json("work", "job", "--until-idle", *options, "--", sys.executable, "-c", program)


def test_a_program_gets_the_context_and_gives_the_result(shell):
    ids = shell("post", "job", "--lines", "-", stdin='{"n": 2}\n{"n": "$(x); 3"}\n').split()
    program = "import json, sys; print(json.dumps([json.load(sys.stdin)['n']]))"
    assert work(shell, program, "-j", 2) == {"completed": 2}
    assert [shell("wait", task_id) for task_id in ids] == ["[2]", '["$(x); 3"]']


def test_output_that_is_not_json_is_text(local):
    local("post", "job", "--id", "a")
    work(local, "import os; print('done', os.environ['SWARMBOARD_TASK'])")
    local("post", "job", "--id", "b")
    work(local, "print(12)", "--text")
    assert [local("wait", task_id) for task_id in "ab"] == ['"done a"', '"12"']


def test_a_program_that_ignores_a_large_context_still_completes(local):
    local("post", "job", "-", stdin=f'"{"x" * 1_000_000}"')
    assert work(local, "pass") == {"completed": 1}


def test_a_program_that_fails_hangs_or_floods_fails_its_task(local):
    for number, (program, options, cause) in enumerate(
        [
            ("import sys; sys.exit('no model')", [], "exited with 1. no model"),
            ("import time; time.sleep(600)", ["--timeout", 0.2], "TimeoutError"),
            ("while True: print('x' * 100_000)", [], "larger than 16 MiB"),
        ]
    ):
        local("post", "job", "--id", number, "--max-attempts", 1)
        assert work(local, program, *options) == {"failed": 1}
        assert cause in local("wait", number, code=8)


def test_a_missing_program_claims_nothing(local):
    local("post", "job", "--id", 1)
    assert "no program 'no-such'" in local("work", "job", "--", "no-such", code=2)
    assert local.json("task", 1)["runs"] == []
