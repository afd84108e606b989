"""Tools for locks, and for the tokens that name a lock or a claim in any process."""

from typing import Any

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.aio.waiting import async_acquire
from swarmboard.client.deadline import Deadline
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries.tasks import Resume
from swarmboard.model.errors import Invalid
from swarmboard.model.limits import LONG_LEASE
from swarmboard.model.results import Lock, Status, Task
from swarmboard.model.values import encode
from swarmboard.rules.command import Caller, is_lock_token, step_token
from swarmboard.rules.holds import lock_lost
from swarmboard.rules.locks import Acquire, Unlock
from swarmboard.rules.steps import Note, Release
from swarmboard.server.mcp.replies import members
from swarmboard.server.mcp.tool import Argument, Reply, tool, waiting

LEASE = Argument("Seconds from now until it runs out.", float, LONG_LEASE)
TOKEN = Argument("The token that `claim` or `lock` gave.", str)
UNDER = Argument("Your claim's or lock's token. Needed to write where it locks.", str | None, None)
REASON = "Why, in a sentence. Others see it in the log."


@tool(
    "lock",
    paths="Such as `src/billing`: relative to the repository's root. Each covers all below it.",
    reason=REASON,
    token=Argument("Your claim's token, to hold the paths until that task ends.", str | None, None),
    wait=waiting("for other holders"),
    lease=LEASE,
)
async def lock(board: AsyncBoard, given: Any) -> Reply:
    """Lock files, folders or keys before you change them, all or none. Others cannot then lock an
    overlapping path or write keys under it. Keep the returned `token`, and `release` it when done.
    It runs out after 30 minutes unless you `extend` it."""
    by = await caller_of(board, given.token)
    for_step = by.claim is not None
    request = Acquire(by, given.paths, given.lease, for_step, reason=given.reason)
    token = await async_acquire(board._backend, request, Deadline(given.wait, "wait"))
    if for_step:
        return {"token": given.token, "next": "The paths are yours until this claim ends."}
    return {"token": str(token), "expires": await _expiry_of_lock(board, token)}


@tool("release", token=TOKEN, reason=REASON)
async def release(board: AsyncBoard, given: Any) -> Reply:
    """Give back a lock, or a claimed task that you will not do. The task uses no attempt, and
    another agent can claim it."""
    by = await caller_of(board, given.token)
    if by.claim is not None:
        await board._backend.async_call(Release(by, reason=given.reason))
    elif not await board._backend.async_call(Unlock(Caller(by.agent), by.locks[0])):
        raise lock_lost(by.locks[0])
    return {"released": given.token}


@tool(
    "renew",
    token=TOKEN,
    lease=LEASE,
    note=Argument("For a claim: your progress so far, for the task's log.", str | None, None),
)
async def extend(board: AsyncBoard, given: Any) -> Reply:
    """Keep a claim or a lock for another 30 minutes. Call it before long work such as a full test
    run: once it has run out, others may take over and your writes under it are refused."""
    by, call = await caller_of(board, given.token), board._backend.async_call
    if by.claim is None:
        if given.note is not None:
            raise Invalid("A `note` goes with a claim's token, and this is a lock's.")
        if await call(Renew("lock", [str(by.locks[0])], given.lease)):
            raise lock_lost(by.locks[0])
        return {"token": given.token, "expires": await _expiry_of_lock(board, by.locks[0])}
    await call(Renew("step", [given.token], given.lease))
    if given.note is not None:
        await call(Note(by, encode(given.note, "note")))
    return {"token": given.token, "expires": (await call(Resume(given.token))).task.due}


async def caller_of(board: AsyncBoard, token: str | None) -> Caller:
    """Who acts under a token. A claim is worked on in the name of the agent who made it."""
    if token is None:
        return Caller(board.agent)
    if is_lock_token(token):
        return Caller(board.agent, locks=(int(token),))
    claimed = await board._backend.async_call(Resume(token))
    return Caller(claimed.task.agent or board.agent, claimed.task.id, claimed.claim)


async def under(board: AsyncBoard, token: str | None) -> AsyncBoard:
    return AsyncBoard(board._backend, await caller_of(board, token))


async def claim_token(board: AsyncBoard, task: Task | None) -> str | None:
    """The token of a task that runs in this agent's name, for one who has lost track of it."""
    if task is None or task.status is not Status.RUNNING or task.agent != board.agent:
        return None
    claims = await board.log(task=task.id, type="task.claimed", limit=1, reverse=True)
    own = (event for event in claims if event.agent == board.agent)
    return next((step_token(task.id, event.revision) for event in own), None)


def shown_lock(lock: Lock, agent: str) -> Reply:
    """Only an agent's own tokens show, so that a model does not borrow another's."""
    is_own = lock.agent == agent and lock.task is None
    return members(lock, "path agent expires task") | ({"token": str(lock.token)} if is_own else {})


async def _expiry_of_lock(board: AsyncBoard, token: int) -> Any:
    return next((lock.expires for lock in await board.locks() if lock.token == token), None)
