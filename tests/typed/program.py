"""A user's program, sync and async. It passes strict type checks, and runs."""

import asyncio
import sys
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Literal, assert_type

import swarmboard
from swarmboard import AsyncStep, AsyncTransaction, Entry, Status, Step, Task, Transaction

swarm = swarmboard.Swarm(max_depth=10, lease=timedelta(seconds=30))


@dataclass
class Chapter:
    title: str


@swarm.on("outline", concurrency=1)
def planner(step: Step) -> None:
    outline = step.get(step.key)
    if outline is not None:
        titles: list[str] = outline.value
        parts = step.post_many("write", [Chapter(title) for title in titles], priority=1)
        step.post("bind", id="book", depends_on=parts, locks=["book"], serial="press")


@swarm.task("write", concurrency=4, timeout=timedelta(minutes=5))
async def writer(step: AsyncStep) -> None:
    async def draft() -> str:
        await step.spend("budget/usd", Decimal("0.1"), limit=1)
        return f"On {step.context['title']}"

    step.context["text"] = await step.once("draft", draft)
    await step.note({"drafted": step.task.id})
    await step.handoff("edit", {"edited": False})


@swarm.task("edit")
def editor(step: Step) -> str:
    step.append("edits", [step.task.id])
    return str(step.once("edit", lambda: step.context["text"].upper()))


@swarm.task("bind")
async def binder(step: AsyncStep) -> str:
    chapters = [task.result for task in step.dependencies]
    cover = await step.ask(
        "Which cover?", details=chapters, schema=Literal["hard", "soft", "gilded"]
    )
    if cover == "gilded":
        assert_type(await step.ask("At that price?"), bool)
        assert_type(await step.ask("Which gold?", schema=str), str)
    await step.effect("print", lambda key: f"order {key}")
    step.put("book", chapters)
    return str(cover)


def count(tx: Transaction) -> int:
    chapters = len(tx.document("book")["book"])
    tx.put("chapters", chapters)
    return chapters


async def recount(tx: AsyncTransaction) -> int:
    return len(await tx.scan("book"))


def write(url: str) -> None:
    with swarmboard.connect(url, agent="author") as board:
        outline = assert_type(board.put("outline", ["bees"], version=0, reason="a start"), Entry)
        board.update("outline", lambda titles: [*titles, "ants"], default=[])
        try:
            board.delete("outline", version=outline.version)
        except swarmboard.Conflict as conflict:
            assert_type(conflict.found, int | None)
        assert swarm.run(board, until_idle=True)["asked"] == 1
        board.answer(board.questions()[0].id, "soft")
        assert assert_type(swarm.run_one(board), Task | None)
        assert assert_type(board.transact(count), int) == 2
        with board.lock("book", lease=10, wait=None) as held, held.transaction() as tx:
            tx.merge("book/cover", {"kind": board.result("book", timeout=1)})
        board.post("read", id=101, delay=0, max_attempts=1)
        if step := board.as_agent("reader").claim(id=101, wait=1):
            with board.resume(step.detach()) as resumed:
                resumed.put("review", "good", version=0)


async def read(url: str) -> None:
    async with await swarmboard.connect_async(url, agent="reader") as board:
        assert (await board.wait(101)).status is Status.COMPLETED
        assert assert_type(await board.transact(recount), int) == 2
        async with board.lock("book") as held, held.transaction(reason="sold") as tx:
            book = await tx.get("book")
            assert book is not None
            assert book.value == ["ON BEES", "ON ANTS"]
            tx.delete("book")
        events = [event.type async for event in board.watch("book", after=0, timeout=0)]
        assert "delete" in events
        await board.post("read")
        if step := await board.claim("read"):
            async with step:
                step.context = {"read": True}
        assert not await swarm.run_async(board, until_idle=True)


if __name__ == "__main__":
    write(sys.argv[1])
    asyncio.run(read(sys.argv[1]))
