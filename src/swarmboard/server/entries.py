"""Entries as resources. An entry's version is its ETag."""

import re
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Raw, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from swarmboard.client.remote.encoding import to_json
from swarmboard.engine.queries.state import Get
from swarmboard.model import limits
from swarmboard.model.errors import Conflict, Invalid, NotFound
from swarmboard.model.results import Entry
from swarmboard.model.values import encode
from swarmboard.rules.command import Command
from swarmboard.rules.state import Delete, Patch, Put
from swarmboard.server import idempotency
from swarmboard.server.access import ANONYMOUS
from swarmboard.server.auth import access_of
from swarmboard.server.calls import decoded, own_parameters
from swarmboard.server.decoding import By, caller_of, from_query, parse
from swarmboard.server.messages import JsonReply, Refusal, body_of, error_reply

PREFIX = "/v1/entries/"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
_METHODS = "GET, HEAD, PUT, PATCH, DELETE"
_SHORT = 4000  # too few bytes for an integer that is refused
_UNCACHED = (b"cache-control", b"no-store")
_VERSION = re.compile(rb'(?:W/)?"([0-9]{1,16})"|([0-9]{1,16})')


class ReadOptions(Struct, forbid_unknown_fields=True):
    at: int | None = None


class WriteOptions(Struct, forbid_unknown_fields=True):
    agent: str = ANONYMOUS
    reason: str | None = None
    #: The tokens of the locks that the write is under.
    lock: list[int] = []


class PutOptions(WriteOptions):
    ttl: float | None = None


async def serve_entry(scope: Scope, receive: Receive, send: Send) -> None:
    request, method = Request(scope, receive), scope["method"]
    if method in ("GET", "HEAD"):
        scope["swarmboard.operation"] = "get"
        reply = await _read(request, _key(scope))
    elif method in ("PUT", "PATCH", "DELETE"):
        scope["swarmboard.operation"] = method.lower()
        reply = await _write(request, _key(scope))
    else:
        reply = error_reply(Invalid(f"An entry takes {_METHODS}."), 405)
        reply.headers["Allow"] = _METHODS
    await reply(scope, receive, send)


def _key(scope: Scope) -> str:
    key: str = scope["swarmboard.key"]
    if "\ufffd" in key:  # either that character, or what stands in for broken UTF-8
        try:
            unquote_to_bytes(scope.get("raw_path") or b"").decode()
        except UnicodeDecodeError:
            raise Invalid("The key in the address is not valid UTF-8.") from None
    return key


async def _read(request: Request, key: str) -> Response:
    options = from_query(own_parameters(request.scope), ReadOptions)
    found = await (await access_of(request)).read(Get(key, options.at))
    if found is None:
        raise NotFound(f"There is no entry {key!r}.")
    known = request.scope["swarmboard.headers"].get(b"if-none-match")
    if known is not None and (known == b"*" or b'"%d"' % found.version in known):
        return Response(None, 304, {"ETag": f'"{found.version}"'})
    return _entry_reply(found, 200, _UNCACHED)


async def _write(request: Request, key: str) -> Response:
    scope = request.scope
    method, headers = scope["method"], scope["swarmboard.headers"]
    version = _version(headers)
    options = from_query(own_parameters(scope), PutOptions if method == "PUT" else WriteOptions)
    is_named = options.agent != ANONYMOUS or options.lock
    by = caller_of(By(options.agent, locks=options.lock) if is_named else None)
    is_merge = method == "PATCH" and _is_merge(headers)
    body = b"" if method == "DELETE" else await body_of(request)
    command: Command[Any]
    if isinstance(options, PutOptions):
        command = Put(by, key, version, await decoded(_value, body), options.reason, options.ttl)
    elif method == "PATCH":
        command = Patch(by, key, version, await decoded(_value, body), is_merge, options.reason)
    else:
        command = Delete(by, key, version, options.reason)
    access = await access_of(request)
    once = None
    if b"idempotency-key" in headers:
        content = msgspec.json.encode([method, key, version, is_merge, options])
        once = idempotency.requested(scope, access, content, body)
    try:
        written = await access.write(command, once)
    except Conflict as conflict:
        return error_reply(conflict, 412)
    if written is None:
        return Response(None, 204)
    return _entry_reply(written, 200 if version else 201)


def _value(body: bytes) -> Raw:
    value = parse(body)
    # What has been parsed is plain JSON, and only its sizes and its depth can pass a limit.
    is_small = len(body) < _SHORT and body.count(b"[") + body.count(b"{") < limits.VALUE_DEPTH
    return Raw(to_json(value)) if is_small else encode(value)


def _version(headers: dict[bytes, bytes]) -> int:
    wanted = headers.get(b"if-match")
    if wanted is None and headers.get(b"if-none-match") == b"*":
        return 0
    if wanted is None or wanted == b"*":
        raise Refusal(
            428,
            'A write names the version that it replaces. Send `If-Match: "VERSION"`, or for a new '
            "entry `If-None-Match: *`.",
        )
    if (match := _VERSION.fullmatch(wanted.strip())) is None:
        raise Invalid('If-Match must be one version, such as "7".')
    return int(match[1] or match[2])


def _is_merge(headers: dict[bytes, bytes]) -> bool:
    media_type = headers.get(b"content-type", b"").decode("latin-1").split(";")[0].strip().lower()
    if media_type not in (MERGE_PATCH, JSON_PATCH):
        raise Refusal(415, f"Send a patch with the Content-Type {MERGE_PATCH} or {JSON_PATCH}.")
    return media_type == MERGE_PATCH


def _entry_reply(found: Entry, status: int, *headers: tuple[bytes, bytes]) -> Response:
    return JsonReply(found, status, (b"etag", b'"%d"' % found.version), *headers)
