"""Idempotency keys: a request that is sent again gets the first one's outcome."""

import asyncio
import hashlib
import time
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from starlette.types import Scope

from swarmboard.client.remote.operations import Declared
from swarmboard.client.remote.requests import LONGEST_KEPT
from swarmboard.engine.engine import Procedure
from swarmboard.model.errors import Error, Invalid, OutcomeUnknown
from swarmboard.rules.command import SYSTEM
from swarmboard.rules.receipts import Begin, End, Idempotency
from swarmboard.server.access import Access

KEPT_SECONDS = 3600
_KEY_BYTES = 255


def idempotency(
    access: Access, key: bytes, content: tuple[bytes | Raw, ...], attempt: int, seconds: int
) -> Idempotency:
    if not 0 < len(key) <= _KEY_BYTES:
        raise Invalid(f"An idempotency key holds 1 to {_KEY_BYTES} bytes.")
    if not 0 <= attempt < 2**31:
        raise Invalid("The attempt must be a count from 0.")
    # Each token has keys of its own. The key salts the content's digest, and is not stored.
    digest = hashlib.blake2b(b"%b %b " % ((access.digest or "").encode(), key), digest_size=16)
    name = digest.hexdigest()
    for part in content:
        digest.update(b"%d " % len(part))
        digest.update(part)
    # Receipts expire together on the second, or nearly every commit would have to sweep a few.
    return Idempotency(name, digest.hexdigest(), attempt, seconds + 1 - time.time() % 1)


def requested(scope: Scope, access: Access, *content: bytes) -> Idempotency | None:
    headers = scope["swarmboard.headers"]
    key = headers.get(b"idempotency-key")
    if key is None:
        return None
    attempt = _number(headers, b"Idempotency-Attempt", 0, 2**31 - 1)
    return idempotency(access, key, content, attempt, seconds_kept(scope))


def seconds_kept(scope: Scope) -> int:
    return _number(scope["swarmboard.headers"], b"Idempotency-Seconds", KEPT_SECONDS, LONGEST_KEPT)


def _number(headers: dict[bytes, bytes], name: bytes, default: int, most: int) -> int:
    text = headers.get(name.lower())
    if text is None:
        return default
    if not (text.isdigit() and len(text) < 12 and int(text) <= most):
        raise Invalid(f"{name.decode()} must be an integer from 0 to {most:,}.")
    return int(text)


class Procedures:
    """Work of several commits has a receipt from before it starts, completed when it ends."""

    def __init__(self) -> None:
        self._running: dict[tuple[str, str], asyncio.Event] = {}

    async def run(
        self, access: Access, declared: Declared, procedure: Procedure[Any], request: Idempotency
    ) -> Any:
        name = (access.board_name, request.key)
        while (earlier := self._running.get(name)) is not None:
            await earlier.wait()
        done = self._running[name] = asyncio.Event()
        try:
            return await _run_once(access, declared, procedure, request)
        finally:
            del self._running[name]
            done.set()


async def _run_once(
    access: Access, declared: Declared, procedure: Procedure[Any], request: Idempotency
) -> Any:
    engine = access.hosted.engine
    receipt = await engine.async_call(Begin(SYSTEM, request))
    if receipt is not None and receipt.outcome:
        return receipt.outcome[0]
    if receipt is not None and not declared.resumable:
        raise OutcomeUnknown(
            f"An earlier `{declared.name}` with this key was cut short or is still running.",
            landed=None,  # asking again will not tell
        )
    try:
        result = await access.async_call(procedure)
    except Error as error:
        if not isinstance(error, OutcomeUnknown):
            await _end(access, End(SYSTEM, request, None))
        raise
    await _end(access, End(SYSTEM, request, [msgspec.to_builtins(result)]))
    return result


async def _end(access: Access, end: End) -> None:
    with suppress(Error):  # the caller is owed the outcome, even if the board has gone since
        await access.hosted.engine.async_call(end)
