"""A board with something on every screen, and ways to find things on a page."""

import pytest

from swarmboard import Conflict, Suspended


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def ask(board, task_id, question, **options):
    board.post("deploy", id=task_id)
    with pytest.raises(Suspended):
        board.claim(id=task_id).ask(question, **options)


def fail(board, task_id, error="It broke."):
    board.claim(id=task_id).fail(error, retry=False)


def fill(board, text="plain"):
    """Returns a lock to hold on to. `text` goes wherever users' text can."""
    board.put("spec", {"goal": text}, version=0, reason=f"start {text}")
    board.post("plan", id="plan")
    with board.as_agent("planner").claim("plan") as step:
        step.put("code/design", {"for": step.get("spec").value["goal"], text: 1})
        step.post("code", {"about": text}, id="code")
    board.post("ship", id="ship", depends_on=["code"], allow_failed=True)

    coder = board.as_agent(f"coder {text}")
    step = coder.claim("code")
    step.put("code/api", step.get("spec").value)
    board.merge("spec", {"more": text}, version=board.get("spec").version)
    with pytest.raises(Conflict):
        step.complete()
    step = coder.claim("code")
    step.note(f"thinking {text}")
    step.spend("budget/usd", 1234.5)
    step.handoff("test", {"lines": 12})
    try:
        raise ValueError(f"wrong {text}")
    except ValueError as error:
        board.claim("test").fail(error, retry=False)

    ask(board, "rollout", f"Ship {text}?", details={"to": text})
    board.append("chat/1", [{"role": "user", "content": f"Hello {text}"}])
    return board.as_agent("migrator").lock(f"db/{text}", lease=600)


def screens(text="plain"):
    """Each screen of a filled board, with what it must show."""
    return {
        "overview": [f"wrong {text}", f"Ship {text}?", "no swarm serves this kind", "1,234.5"],
        "state?key=spec": [f'"more": "{text}"', f"start {text}", "code/"],
        "tasks": [f"wrong {text}", "rollout"],
        "tasks?id=code": [f"thinking {text}", "Handed off to test", "Traceback", "ship · pending"],
        "why?key=code/design": ["wrote spec", "posted plan", f"start {text}"],
        "locks": [f"db/{text}", "migrator", "9 min"],
        "questions": [f"Ship {text}?", f'"to": "{text}"'],
        "streams": [f"Hello {text}", "chat/1"],
        "log": [f"coder {text}", "conflict"],
    }
