"""The demo's swarm: a planner, scanners and reviewers."""

import os
import threading
import time
from collections import Counter
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from swarmboard.client.sync.step import Step
from swarmboard.demo.checks import check_file, python_files
from swarmboard.model.printing import printable
from swarmboard.swarm.swarm import Swarm

#: Short, so that the dead worker's task is taken over while someone is still looking.
LEASE = 2


def build_swarm(folder: Path, number: int, *, pace: float, doomed: bool) -> Swarm:
    """The agents of one worker. A `doomed` one hangs in the middle of its first scan."""
    swarm = Swarm(lease=LEASE)

    @swarm.task("plan", agent=f"planner-{number}")
    def planner(step: Step) -> int:
        files = list(python_files(folder))
        step.put("report", {"files": 0, "waived": 0, "rules": {}})
        for index, file in enumerate(files, 1):
            # A file's name is bytes, which need not be text.
            context = {"path": quote_from_bytes(os.fsencode(file))}
            step.post("scan", context, id=f"{index:03}-{printable(file.name)[:80]}")
        return len(files)

    @swarm.task("scan", agent=f"scanner-{number}", concurrency=1)
    def scanner(step: Step) -> None:
        findings = check_file(folder / file_of(step))
        if doomed:
            step.note("I hang here, holding this task.")
            threading.Event().wait()
        time.sleep(pace)
        step.handoff("review", {"findings": findings})

    @swarm.task("review", agent=f"reviewer-{number}", concurrency=1)
    def reviewer(step: Step) -> int:
        found = step.context["findings"]
        upheld = [finding for finding in found if "noqa" not in finding["comment"]]
        time.sleep(pace)
        if upheld:
            step.put(
                f"findings/{step.task.id}", {"file": printable(file_of(step)), "findings": upheld}
            )
        # Every reviewer changes this one entry. A step that loses the race runs again.
        report = step.document("report")["report"]
        report["files"] += 1
        report["waived"] += len(found) - len(upheld)
        report["rules"] = Counter(report["rules"]) + Counter(each["rule"] for each in upheld)
        step.put("report", report)
        return len(upheld)

    return swarm


def file_of(step: Step) -> str:
    return os.fsdecode(unquote_to_bytes(step.context["path"]))
