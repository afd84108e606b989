"""Tools for tasks."""

from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.model.errors import Conflict, Invalid, Locked
from swarmboard.model.results import Task
from swarmboard.model.values import ABSENT, encode
from swarmboard.rules.command import Caller, Command
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.rules.state import Edit
from swarmboard.rules.steps import Complete, Fail, Handoff
from swarmboard.rules.transactions import Changes, Reads
from swarmboard.server.mcp.leases import LEASE, REASON, UNDER, caller_of, claim_token, under
from swarmboard.server.mcp.replies import (
    LIMIT,
    PAGE_BYTES,
    VALUE_BYTES,
    first_few,
    members,
    page,
    shown_task,
)
from swarmboard.server.mcp.tool import Argument, Reply, tool, waiting

# What each outcome needs, and what else it may have.
_ENDINGS = {
    "complete": ((), ("result", "puts", "reason")),
    "handoff": (("kind",), ("context", "puts", "reason")),
    "retry": (("error",), ()),
    "fail": (("error",), ()),
}


class _Put(Struct, forbid_unknown_fields=True):
    key: str
    version: int
    value: Any


@tool(
    "post",
    kind="What sort of work it is, such as `fix` or `review`. Agents claim by kind.",
    context=Argument("All that its agent needs to know. It has not seen your session.", Any, None),
    id="A name for it. Posting the same id and input again makes no second task.",
    priority="Higher is claimed first.",
    depends_on="Ids of tasks that must complete first.",
    locks="Paths that its claim locks, so that tasks on the same files take turns.",
    reason=REASON,
    token=UNDER,
)
async def post(board: AsyncBoard, given: Any) -> Reply:
    """Post a task for any agent to claim. To get its result later, call `tasks` with its `id`."""
    options = asdict(given)
    board = await under(board, options.pop("token"))
    return members(await board.post(**options), "id kind status")


@tool(
    "tasks",
    id=Argument("Show this one task in full, with its result or error.", str | None, None),
    wait=waiting("for the task with `id` to finish"),
    status="PENDING is up for claiming. WAITING needs other tasks or a person first.",
    kind="Only of this kind.",
    agent="Only those that this agent runs or finished.",
    reverse="Newest first.",
    after="The `next_after` of the page before.",
    limit=LIMIT,
)
async def tasks(board: AsyncBoard, given: Any) -> Reply:
    """List tasks, or with `id` look at one or wait for its result. This claims nothing. With
    `next_after` in the reply, there are more."""
    if given.id is not None:
        return await _one_task(board, given.id, given.wait)
    if given.wait:
        raise Invalid("`wait` needs an `id`. To wait for new work, call `claim` with `wait`.")
    filters = members(given, "status kind agent reverse")

    async def fetch(last: Task | None, count: int) -> list[Task]:
        return await board.tasks(**filters, after=last.id if last else given.after, limit=count)

    found, last = await page(fetch, shown_task, given.limit)
    return {"tasks": found} | ({"next_after": last.id} if last else {})


@tool(
    "claim",
    kind="Only a task of this kind. Without it, any.",
    id="This task and no other.",
    wait=waiting("for a task"),
    lease=LEASE,
)
async def claim(board: AsyncBoard, given: Any) -> Reply:
    """Take the next ready task, so that no other agent works on it. Returns the task and a `token`,
    or `task` null if none is ready. Keep the token: `finish` and `release` end the claim with it.
    The claim runs out after 30 minutes unless you `extend` it."""
    step = await board.claim(**asdict(given))
    if step is None:
        return {"task": None, "next": await _why_none(board, given.id)}
    reply: Reply = {"token": step.detach(), "expires": step.task.due}
    reply["task"] = shown_task(step.task, VALUE_BYTES)
    if step.dependencies:
        reply |= first_few("dependencies", step.dependencies, shown_task, PAGE_BYTES // 2)
    return reply


@tool(
    "complete",
    token=Argument("The token that `claim` gave.", str),
    outcome=Argument(
        "`complete`: it is done. `handoff`: pass it on to another `kind`. `retry`: this attempt "
        "failed, and another may work. `fail`: it cannot be done.",
        Literal["complete", "handoff", "retry", "fail"],
        "complete",
    ),
    result=Argument("For complete: what you did, such as the branch and a summary.", Any, None),
    kind=Argument("For handoff: who is next, such as `review`.", str | None, None),
    context=Argument("For handoff: members to set on the task's context.", Any, None),
    error=Argument("For retry and fail: what went wrong.", str | None, None),
    puts=Argument("Entries to write in the same commit, all or none.", list[_Put] | None, None),
    reason=REASON,
)
async def finish(board: AsyncBoard, given: Any) -> Reply:
    """End your claim on a task: complete it, hand it off or fail it. This also releases the paths
    that the claim locked."""
    _check_ending(given)
    by = await caller_of(board, given.token)
    if by.task is None:
        raise Invalid("This is a lock's token. `release` gives a lock back.")
    ending = _ending(by, given)
    await _check_versions(board, given.puts or [])
    try:
        await board._backend.async_call(ending)
    except (Conflict, Locked) as error:
        if isinstance(error, Locked) or error.paths:
            vars(error)["claim_ended"] = by.task
        raise
    # After a handoff, the task may be of a kind that the caller's access token does not cover.
    task = await board.task(by.task)
    return {"id": by.task} | (members(task, "kind status") if task else {})


def _check_ending(given: Any) -> None:
    needed, allowed = _ENDINGS[given.outcome]
    named = members(given, "result kind context error puts reason")
    if missing := [name for name in needed if name not in named]:
        raise Invalid(f"The outcome {given.outcome} needs `{missing[0]}`.")
    if unused := [name for name in named if name not in (*needed, *allowed)]:
        raise Invalid(f"`{unused[0]}` does not go with the outcome {given.outcome}.")


def _ending(by: Caller, given: Any) -> Command[Any]:
    if given.error is not None:
        return Fail(by, given.error, retry=given.outcome == "retry")
    edits = [
        Edit("put", put.key, encode(put.value), version=put.version) for put in given.puts or ()
    ]
    versions = {edit.key: edit.version or 0 for edit in edits}
    changes = Changes(Reads(by.claim or 0, versions), edits) if edits else None
    if given.outcome == "complete":
        return Complete(by, changes, reason=given.reason, result=encode(given.result, "result"))
    merge = ABSENT if given.context is None else encode(given.context, "context")
    return Handoff(by, changes, reason=given.reason, kind=given.kind, merge=merge)


async def _check_versions(board: AsyncBoard, puts: list[_Put]) -> None:
    """A conflict in the commit ends the claim. One that shows before it leaves the claim."""
    entries = await board.get_many([put.key for put in puts]) if puts else []
    for put, entry in zip(puts, entries, strict=True):
        found, agent = (entry.version, entry.agent) if entry else (0, None)
        if found != put.version:
            raise Conflict.of_version(put.key, put.version, found, agent)


async def _one_task(board: AsyncBoard, task_id: str, wait: float) -> Reply:
    if wait:
        with suppress(TimeoutError):
            await board.wait(task_id, timeout=wait)
    task = await board.task(task_id)
    if task is None:
        raise no_such_task(task_id)
    token = await claim_token(board, task)
    return {"task": shown_task(task, VALUE_BYTES // 2)} | ({"token": token} if token else {})


async def _why_none(board: AsyncBoard, task_id: str | None) -> str:
    task = None if task_id is None else await board.task(task_id)
    if task is None:
        return "No task is ready. Claim again with `wait`, or see in `status` what is left."
    state = f"{task.status}" + (f" under {task.agent!r}" if task.agent else "")
    return f"This {task.kind!r} task is {state}, and cannot be claimed now. Claim another."
