"""The examples of the two basic guarantees, run as a user runs them."""

import ast
import sys
from datetime import UTC, datetime
from pathlib import Path

from tests.support.processes import run_program

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_coder_is_refused_and_both_edits_stand(url):
    assert run_program(sys.executable, EXAMPLES / "shared_document.py", url).splitlines() == [
        "Refused: expected 1, found 2, by the architect",
        "Version 3: {'architecture': 'event-driven', 'code': 'main.py'}",
    ]


def test_one_scanner_wins_and_its_findings_join_the_context(url):
    start = datetime.now(UTC)
    output = run_program(sys.executable, EXAMPLES / "race_for_a_task.py", url)
    *race, ending, context = output.splitlines()
    agents = {outcome: agent for agent, outcome in (line.split(" ", 1) for line in race)}
    assert agents.keys() == {"won the task", "found the task taken"}
    assert ending == f"Task 101 is COMPLETED, by {agents['won the task']}"
    context = ast.literal_eval(context)
    assert start <= datetime.fromisoformat(context.pop("claimed_at")) <= datetime.now(UTC)
    assert context == {
        "file": "auth.py",
        "findings": ["SQL injection in login()"],
        "severity": "high",
    }
