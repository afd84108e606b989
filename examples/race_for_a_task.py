"""Two scanners race for one task, and exactly one gets it.

python examples/race_for_a_task.py [URL]
"""

import asyncio
import sys
import uuid
from datetime import UTC, datetime

import swarmboard


async def scan(board):
    step = await board.claim(id=101)
    if step is None:
        print(f"{board.agent} found the task taken")
        return
    print(f"{board.agent} won the task")

    # Changes to the context commit together with the completion, or not at all.
    step.context["claimed_at"] = datetime.now(UTC).isoformat()
    step.context.update(findings=["SQL injection in login()"], severity="high")
    await step.complete()


async def main(url=":memory:"):
    name = f"example-{uuid.uuid4().hex[:8]}"
    async with await swarmboard.connect_async(url, board=name) as board:
        await board.post("scan", {"file": "auth.py"}, id=101)
        await asyncio.gather(scan(board.as_agent("scanner-a")), scan(board.as_agent("scanner-b")))

        task = await board.task(101)
        print(f"Task {task.id} is {task.status}, by {task.agent}")
        print(task.context)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
