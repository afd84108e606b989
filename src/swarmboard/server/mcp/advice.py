"""Errors for a model: what happened, how things stand now, and what to do next."""

from contextlib import suppress

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.model.errors import Conflict, Error, Locked, Unavailable, task_error_in
from swarmboard.rules.steps import storable
from swarmboard.server.mcp.leases import claim_token, shown_lock
from swarmboard.server.mcp.state import current
from swarmboard.server.mcp.tool import Reply

_MESSAGE_LENGTH = 1_000
_TELL_THE_USER = "Trying again will not help. Tell the user."
_NEXT = {
    "invalid": "Nothing was written. Correct the arguments and call again.",
    "conflict": "Nothing was written. Read it again from the start, or choose another id.",
    "locked": "Leave that path alone for now. Do other work, or call `lock` with `wait`.",
    "lease_lost": (
        "Stop work under this token, as another agent may have taken over. See `status`, then "
        "`claim` or `lock` again and read again before you go on."
    ),
    "not_found": "Check the name. `tasks` and `scan` list what exists; a write makes a new board.",
    "compacted": "That history is gone. Take a new cursor from `status`, then `scan` again.",
    "denied": "Your access does not cover this. Stay within it, or ask the user for more.",
    "unavailable": "Nothing was written. Call again in a few seconds.",
    "outcome_unknown": "See with `status`, `get` or `read` if it landed before you repeat it.",
}


async def explained(error: Error, board: AsyncBoard | None) -> Reply:
    is_permanent = isinstance(error, Unavailable) and error.permanent
    reply = {
        "error": error.code,
        "message": storable(str(error), _MESSAGE_LENGTH),
        "next": _TELL_THE_USER if is_permanent else _NEXT.get(error.code, _TELL_THE_USER),
    }
    with suppress(Error):  # the first error matters more than a failed look at its cause
        if board and isinstance(error, Conflict) and error.key and error.found is not None:
            reply |= await _about_conflict(board, error.key)
        elif board and isinstance(error, Locked):
            reply |= await _about_lock(board, error.path)
    if task_error_in(error):
        reply["next"] = _TELL_THE_USER
    elif task_id := vars(error).get("claim_ended"):
        reply["next"] = f"Your claim has ended: `claim` {task_id!r} again first. {reply['next']}"
    return reply


async def _about_conflict(board: AsyncBoard, key: str) -> Reply:
    entry = await current(board, key)
    return {
        "next": "Nothing was written. Work your change into `current`, and call again with "
        f"version {entry['version']}.",
        "current": entry,
    }


async def _about_lock(board: AsyncBoard, path: str | None) -> Reply:
    lock = next((lock for lock in await board.locks() if lock.path == path), None)
    if lock is None:
        return {}
    shown = shown_lock(lock, board.agent)
    if lock.task is not None and (token := await claim_token(board, await board.task(lock.task))):
        shown["token"] = token
    if "token" not in shown:
        return {"lock": shown}
    return {
        "next": "This lock is in your name. If you took it, write with its `token`. If not, "
        f"another session shares your name. {_NEXT['locked']}",
        "lock": shown,
    }
