"""The routes of the declared operations: one at a time, or several together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from swarmboard.client.buffered import given_contexts
from swarmboard.client.remote import paging, requests
from swarmboard.client.remote.encoding import to_json
from swarmboard.client.remote.operations import BY_NAME, Declared, Permission
from swarmboard.engine.engine import Procedure
from swarmboard.engine.queries.state import Revision
from swarmboard.engine.queries.tasks import GetTask
from swarmboard.engine.reader import Query
from swarmboard.model.checks import shown
from swarmboard.model.errors import Error, Invalid, NotFound, Unavailable
from swarmboard.model.results import Task
from swarmboard.rules.command import Command
from swarmboard.rules.posting import NewTasks, Post
from swarmboard.rules.receipts import Idempotency
from swarmboard.server import idempotency, waits
from swarmboard.server.access import ANONYMOUS, Access
from swarmboard.server.auth import access_of
from swarmboard.server.decoding import parse, shape_of
from swarmboard.server.messages import (
    JsonReply,
    body_of,
    error_reply,
    json_reply,
    parameters_of,
    server_fault,
)
from swarmboard.store.base import is_dropped

MOST_CALLS = 5000
BATCH_REPLY_BYTES = requests.BODY_BYTES
_READS_TOGETHER = 128
# A larger body is decoded on a thread, so that other requests go on.
_SMALL_BODY = 256 * 1024

_Batched = tuple[Command[Any], Idempotency | None] | Query[Any] | Error
_WAITS: dict[type, Callable[[waits.Waiter, Any], Awaitable[Any]]] = {
    requests.ClaimOne: waits.claim,
    requests.LockPaths: waits.lock,
    requests.WaitFor: waits.wait_for,
    requests.Follow: waits.follow,
}
logger = logging.getLogger("swarmboard")
_decode_calls = msgspec.json.Decoder(list[requests.Call]).decode


def has_get(declared: Declared) -> bool:
    """Whether the operation only reads, and its input fits in a query string."""
    if issubclass(declared.input, Query):
        return declared.permission is not Permission.WRITE
    return declared.input in (requests.WaitFor, requests.Follow)


def own_parameters(scope: Scope) -> list[tuple[str, str]]:
    """The query string, without what says which board."""
    if not scope["query_string"]:
        return []
    return [pair for pair in parameters_of(scope) if pair[0] not in ("board", "board_id")]


async def decoded(decode: Callable[[bytes], Any], body: bytes) -> Any:
    return decode(body) if len(body) <= _SMALL_BODY else await asyncio.to_thread(decode, body)


async def call(request: Request) -> Response:
    scope = request.scope
    declared = _declared(scope["path_params"]["name"])
    scope["swarmboard.operation"] = declared.name
    shape = shape_of(declared.input)
    given = own_parameters(scope)
    if scope["method"] == "POST":
        body = await body_of(request)
        step = dict(given).get("step") if shape.has_caller else None
        if misplaced := [name for name, _ in given if name != "step" or step is None]:
            raise Invalid(f"A POST takes {shown(misplaced[0])} in its body, not in the address.")
        operation = await decoded(partial(shape.from_json, step=step), body)
    elif has_get(declared):
        body, step, operation = b"", None, shape.from_query(given)
    else:
        reply = error_reply(Invalid(f"Send `{declared.name}` as a POST."), 405)
        reply.headers["Allow"] = "POST"
        return reply
    if isinstance(operation, requests.Open):
        return json_reply(await _open(request, create=operation.create))
    access = await access_of(request)
    access.require(declared.permission, f"`{declared.name}`")
    what = declared.name if step is None else f"{declared.name}?{step}"
    once = idempotency.requested(scope, access, what.encode(), body)
    result = await _perform(request, access, declared, operation, once)
    if isinstance(result, requests.Won):
        # Ready to go into `?step=`, so that a shell script needs no JSON parser.
        return json_reply(result, headers={"Swarmboard-Step": quote(result.step, safe=":")})
    return JsonReply(result)


async def batch(request: Request) -> Response:
    request.scope["swarmboard.operation"] = "batch"
    access = await access_of(request)
    seconds = idempotency.seconds_kept(request.scope)
    calls = await decoded(lambda body: _read_calls(access, body, seconds), await body_of(request))
    found = iter(await _read_all(access, [each for each in calls if isinstance(each, Query)]))
    writes = [each for each in calls if isinstance(each, tuple)]
    written = iter(await access.async_call_many(*zip(*writes, strict=True)) if writes else ())
    answers = (
        each if isinstance(each, Error) else next(found if isinstance(each, Query) else written)
        for each in calls
    )
    return json_reply([_reply(answer) for answer in answers])


async def _read_all(access: Access, queries: list[Query[Any]]) -> list[msgspec.Raw | Error]:
    """Once the reply is full, the other reads are left for the client to send again."""
    answers: list[msgspec.Raw | Error] = []
    size = 0

    async def attempt(query: Query[Any]) -> msgspec.Raw | Error:
        nonlocal size
        try:
            result = await access.read(query) if size < BATCH_REPLY_BYTES else None
        except Error as error:
            return error
        if size >= BATCH_REPLY_BYTES:
            return Unavailable("The reply to this batch is full. Send this read again.")
        encoded = to_json(result)
        size += len(encoded)
        return msgspec.Raw(encoded)

    for start in range(0, len(queries), _READS_TOGETHER):
        answers += await asyncio.gather(*map(attempt, queries[start : start + _READS_TOGETHER]))
    return answers


def _declared(name: str) -> Declared:
    declared = BY_NAME.get(name)
    if declared is None:
        raise NotFound(f"There is no operation {shown(name)}. /openapi.json lists them.")
    return declared


async def _perform(
    request: Request, access: Access, declared: Declared, operation: Any, once: Idempotency | None
) -> Any:
    by = getattr(operation, "by", None)
    if by is not None and by.claim is not None and by.agent == ANONYMOUS:
        # A request that names a step and no agent is by the agent that claimed it.
        task = await access.async_call(GetTask(by.task))
        operation.by = replace(by, agent=task.agent) if task and task.agent else by
    if isinstance(operation, Command):
        return await access.write(operation, once)
    if isinstance(operation, paging.Listing) and paging.may_overflow(operation):
        return await _one_page(access, operation)
    if isinstance(operation, Query):
        return await access.read(operation)
    if isinstance(operation, requests.PostOne):
        return await _post(access, operation, once)
    if wait := _WAITS.get(declared.input):
        with waits.counted(request):
            return await wait(waits.Waiter(request, access, once), operation)
    if once is not None and isinstance(operation, Procedure):
        return await request.app.state.procedures.run(access, declared, operation, once)
    return await access.async_call(operation)


async def _one_page(access: Access, listing: paging.Listing) -> Any:
    """A part of a listing must not pass for the whole, so a longer one is refused."""
    result = await access.read(replace(listing, limit=paging.MOST_ROWS + 1))
    if len(paging.rows_of(result)) > paging.MOST_ROWS:
        raise Invalid(
            f"A reply lists at most {paging.MOST_ROWS:,}, and there are more. "
            "Page through them with `limit` and `after`."
        )
    return result


async def _post(access: Access, asked: requests.PostOne, once: Idempotency | None) -> Task:
    options = asdict(asked)
    by, reason, context, task_id = map(options.pop, ("by", "reason", "context", "id"))
    ids = None if task_id is None else [task_id]
    new = NewTasks(contexts=given_contexts([context]), ids=ids, **options)
    return (await access.write(Post(by, new, reason), once))[0]


async def _open(request: Request, *, create: bool) -> requests.Opened:
    access = await access_of(request, create=create)
    try:
        await access.async_call(Revision())
    except NotFound as error:
        if not is_dropped(error):
            raise
        # The server had the board open when it was dropped, and has let go of it now.
        access = await access_of(request, create=create)
    grant, board_id = access.grant, access.hosted.engine.board
    return requests.Opened(
        access.board_name, board_id, grant.agent, grant.read_only, grant.paths, grant.kinds
    )


def _read_calls(access: Access, body: bytes, seconds: int) -> list[_Batched]:
    calls: list[requests.Call] = parse(body, _decode_calls)
    if len(calls) > MOST_CALLS:
        raise Invalid(f"A batch holds at most {MOST_CALLS:,} operations. Split it up.")
    read: list[_Batched] = []
    for each in calls:
        try:
            command = shape_of(_declared(each.op).input).from_json(each.input)
            if isinstance(command, Query) and command.quick:
                read.append(command)
                continue
            if not isinstance(command, Command):
                raise Invalid(f"A batch holds single commits and small reads, not `{each.op}`.")
            once = None
            if each.key is not None:
                content = (each.op.encode(), each.input)
                key = each.key.encode()
                once = idempotency.idempotency(access, key, content, each.attempt, seconds)
            read.append((command, once))
        except Error as error:
            read.append(error)
    return read


def _reply(answer: Any) -> dict[str, Any]:
    if isinstance(answer, Error):
        return {"error": answer.to_dict()}
    if isinstance(answer, Exception):
        logger.error("An operation of a batch failed.", exc_info=answer)
        return {"error": server_fault().to_dict()}
    return {"result": answer}
