"""The checker can fail: with each deliberate bug, it names the guarantee that broke."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import swarmboard
from faults import targets
from faults.rounds import Round
from tests.faults import bugs

# A race may miss the bug, so a round is tried again. One is nearly always enough.
ROUNDS = 8


def catches(guarantees, target, faults=(), bug=None, gap=60):
    for seed in range(ROUNDS):
        report = Round(target, seed, prepare=bug).run(faults, gap=gap, drains=False)
        shutil.rmtree(report.folder, ignore_errors=True)
        if any(violation.guarantee in guarantees for violation in report.violations):
            return True
    return False


@pytest.mark.parametrize(
    ("bug", "guarantee"),
    [
        (bugs.drop_guards, "serializable"),
        (bugs.drop_range_guards, "serializable"),
        (bugs.drop_lease_fence, "fenced"),
        (bugs.skip_events, "watch"),
    ],
)
def test_a_bug_in_the_rules_is_caught(bug, guarantee):
    with targets.sqlite() as target:
        assert catches({guarantee}, target, bug=bug, gap=1200)


def test_a_commit_without_a_receipt_is_caught(cluster):
    with targets.on_cluster("postgres", cluster) as target:
        assert catches({"once", "refused"}, target, ["cut after commit"] * 2, bugs.drop_receipts)


def test_a_read_without_a_fence_is_caught(cluster):
    with targets.on_cluster("postgres", cluster) as target:
        assert catches({"read", "watch"}, target, ["server crash"], bugs.drop_read_fence)


def test_a_commit_without_a_flush_is_caught(cluster):
    with targets.on_cluster("postgres", cluster) as target:
        swarmboard.connect(target.url).close()
        bugs.drop_flush(target.url)
        assert catches({"durable"}, target, ["server crash"])


def test_the_checker_loads_nothing_of_swarmboard():
    program = "import sys, faults.checker; assert 'swarmboard' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
