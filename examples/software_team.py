"""An architect, a coder and a tester who never call each other. Each reacts to the board.

    pip install . openai
    export OPENAI_BASE_URL=... OPENAI_API_KEY=... MODEL=...    # any OpenAI-compatible server
    python examples/software_team.py slugify "Turn a title into a URL slug"

    testing/NAME -> architect -> architecture/NAME -> coder -> code/NAME -> tester -> testing/NAME

A request is a test that nothing passes yet. The architect designs for it, the coder implements the
design, and the tester's findings go back to the architect until there are none. Then a person
approves the release. All model calls draw on one budget, which also ends a loop that goes nowhere.

Stop it at any point and run it again: it goes on where it was, and pays for no stored reply twice.
"""

import os
import sys

from openai import OpenAI

import swarmboard

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
TOKEN_BUDGET = int(os.environ.get("TOKEN_BUDGET", "20000"))
LONGEST_REPLY = 800

client = OpenAI()
swarm = swarmboard.Swarm()


def consult(step, role, prompt):
    """The model's reply. A rerun of the step reuses it while the step's reads are unchanged."""

    def call():
        # Reserve the most that the call can cost, so that no number of workers can overspend.
        reserved, used = len(f"{role}{prompt}".encode()) + LONGEST_REPLY, 0
        step.spend("budget/tokens", reserved, limit=TOKEN_BUDGET)
        try:
            reply = client.chat.completions.create(
                model=MODEL,
                max_tokens=LONGEST_REPLY,
                messages=[{"role": "system", "content": role}, {"role": "user", "content": prompt}],
            )
            used = reply.usage.total_tokens if reply.usage else reserved
        finally:
            step.spend("budget/tokens", used - reserved)
        return (reply.choices[0].message.content or "").strip()

    return step.once("consult", call)


def feature_of(step):
    return step.key.partition("/")[2]


@swarm.on("testing", timeout=300)
def architect(step):
    name, report = feature_of(step), step.get(step.key)
    if report is None or report.value["passed"]:
        return
    request, findings = report.value["request"], report.value["findings"]
    earlier = step.get(f"architecture/{name}")
    prompt = f"Request: {request}\nFindings: {findings}"
    if earlier:
        prompt += f"\nYour earlier design: {earlier.value['design']}"
    design = consult(step, "You are an architect. Design one Python function, briefly.", prompt)
    step.put(f"architecture/{name}", {"request": request, "design": design})


@swarm.on("architecture", timeout=300)
def coder(step):
    if architecture := step.get(step.key):
        role = "You are a coder. Implement the design. Reply with Python code only."
        source = consult(step, role, architecture.value["design"])
        step.put(f"code/{feature_of(step)}", source)


@swarm.on("code", timeout=300)
def tester(step):
    name, code = feature_of(step), step.get(step.key)
    if code is None:
        return
    request = step.get(f"architecture/{name}").value["request"]
    role = "You are a tester. Reply PASS if the code meets the request, or else say what is wrong."
    findings = consult(step, role, f"Request: {request}\nCode:\n{code.value}")
    passed = findings.startswith("PASS")
    # The step ends here until there is an answer. If the code changes first, it asks again.
    if passed and step.ask(f"Release {name}?", details=code.value):
        step.put(f"releases/{name}", code.value)
    step.put(f"testing/{name}", {"request": request, "passed": passed, "findings": findings})


def main(name, request):
    with swarmboard.connect(board="software-team", agent="you") as board:
        report = board.get(f"testing/{name}")
        if report is None or report.value["request"] != request:
            failing = {"request": request, "passed": False, "findings": "It is not written yet."}
            board.put(f"testing/{name}", failing, version=report.version if report else 0)

        swarm.run(board, until_idle=True)
        for question in board.questions():
            reply = input(f"{question.details}\n\n{question.question} [y/N] ")
            board.answer(question.id, reply.strip().lower() in ("y", "yes"))
        swarm.run(board, until_idle=True)

        for task in board.tasks(status="FAILED"):
            print(f"The {task.kind} failed: {task.error}")
        spent = board.get("budget/tokens")
        outcome = "is released" if board.get(f"releases/{name}") else "is not released"
        print(f"{name} {outcome}. Tokens used: {spent.value if spent else 0} of {TOKEN_BUDGET}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
