"""A planner splits a topic into questions, researchers answer them at once, a writer sums up.

    pip install . openai
    export OPENAI_BASE_URL=... OPENAI_API_KEY=... MODEL=...    # any OpenAI-compatible server
    python examples/research.py "Why do cities flood?"

Stop it at any point and run it again: it goes on where it was, and pays for no stored reply twice.
For more workers, run `swarmboard run examples/research.py:swarm --board research` beside it.
"""

import os
import re
import sys

from openai import AsyncOpenAI

import swarmboard

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
QUESTIONS = 3

client = AsyncOpenAI()
swarm = swarmboard.Swarm()


async def complete(prompt):
    print(f"Asking {MODEL}: {prompt.splitlines()[-1]}", file=sys.stderr)
    reply = await client.chat.completions.create(
        model=MODEL, max_tokens=200, messages=[{"role": "user", "content": prompt}]
    )
    return (reply.choices[0].message.content or "").strip()


@swarm.task("plan", timeout=300)
async def planner(step):
    topic = step.context["topic"]

    async def split():
        reply = await complete(f"List {QUESTIONS} short questions, one a line, about: {topic}")
        # Checked in here: `once` would hand a stored bad reply to every retry.
        if not (questions := re.findall(r"[^\W\d][^\n?]*\?", reply)):
            raise ValueError(f"The model's reply holds no question: {reply!r}")
        return list(dict.fromkeys(questions))[:QUESTIONS]

    questions = await step.once("split", split)
    # The researchers' tasks, the writer's and this step's end are one commit.
    parts = step.post_many("research", [{"question": question} for question in questions])
    return step.post("write", {"topic": topic}, depends_on=parts, allow_failed=True)


@swarm.task("research", concurrency=QUESTIONS, timeout=300)
async def researcher(step):
    prompt = f"Answer in two sentences: {step.context['question']}"
    return await step.once("answer", lambda: complete(prompt))


@swarm.task("write", timeout=300)
async def writer(step):
    answered = [task for task in step.dependencies if task.status == "COMPLETED"]
    if not answered:
        return await step.fail("No question was answered.", retry=False)
    notes = {task.context["question"]: task.result for task in answered}
    findings = "\n".join(notes.values())
    prompt = f"{findings}\n\nFrom these notes, write one paragraph on: {step.context['topic']}"
    return {"notes": notes, "summary": await step.once("summary", lambda: complete(prompt))}


def main(topic):
    with swarmboard.connect(board="research") as board:
        # With the topic as its id, a second run finds the first one's task.
        plan = board.post("plan", {"topic": topic}, id=topic)
        failed = board.tasks(root=plan.id, status="FAILED")
        if any(task.kind != "research" for task in failed):  # the last run gave no report
            for task in failed:
                board.retry(task.id)
        swarm.run(board, until_idle=True)
        try:
            writing = board.result(plan.id, timeout=0)  # the planner returns the writer's task id
            report = board.result(writing, timeout=0)
        except swarmboard.TaskFailed as failure:
            sys.exit(str(failure))
        except TimeoutError:
            sys.exit("Stopped. Run it again to go on.")
    for question, answer in report["notes"].items():
        print(f"{question}\n{answer}\n")
    print(f"Summary\n{report['summary']}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
