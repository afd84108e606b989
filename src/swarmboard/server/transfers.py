"""Export and import, as streams of JSON Lines."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from swarmboard.client.remote.operations import Permission
from swarmboard.engine.history.export import Export
from swarmboard.engine.history.importing import Import
from swarmboard.model.errors import Unavailable
from swarmboard.server.access import ANONYMOUS, Access
from swarmboard.server.auth import access_of
from swarmboard.server.calls import own_parameters
from swarmboard.server.decoding import By, caller_of, from_query
from swarmboard.server.messages import QUIET_SECONDS, chunks_of, json_reply

MEDIA_TYPE = "application/jsonl"
#: Each holds a thread, and an export a snapshot of the database.
MOST_TRANSFERS = 4
_CHUNK_BYTES = 2**18


class ImportOptions(Struct, forbid_unknown_fields=True):
    agent: str = ANONYMOUS


class Transfers:
    def __init__(self) -> None:
        self._open = 0

    async def export(self, request: Request) -> Response:
        request.scope["swarmboard.operation"] = "export"
        from_query(own_parameters(request.scope), ImportOptions)
        access = await access_of(request)
        access.require(Permission.SURVEY, "An export")
        return _Download(self, access)

    async def import_(self, request: Request) -> Response:
        request.scope["swarmboard.operation"] = "import"
        by = caller_of(By(from_query(own_parameters(request.scope), ImportOptions).agent))
        access = await access_of(request, create=True)
        access.require(Permission.ADMIN, "An import")
        loop, chunks = asyncio.get_running_loop(), chunks_of(request)

        async def next_chunk() -> bytes | None:
            return await anext(chunks, None)

        def received() -> Iterator[bytes]:
            while (
                chunk := asyncio.run_coroutine_threadsafe(next_chunk(), loop).result()
            ) is not None:
                yield chunk

        with self.thread() as thread:
            return json_reply(
                await loop.run_in_executor(thread, access.call, Import(by, received()))
            )

    @contextmanager
    def thread(self) -> Iterator[ThreadPoolExecutor]:
        if self._open >= MOST_TRANSFERS:
            raise Unavailable(f"This server has {MOST_TRANSFERS} exports and imports under way.")
        self._open += 1
        thread = ThreadPoolExecutor(1, "swarmboard-transfer")
        try:
            yield thread
        finally:
            self._open -= 1
            thread.shutdown(wait=False)


class _Download(Response):
    def __init__(self, transfers: Transfers, access: Access) -> None:
        self._transfers, self._access = transfers, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, request = asyncio.get_running_loop(), Request(scope, receive)
        with self._transfers.thread() as thread, self._access.hosted:
            lines = await loop.run_in_executor(thread, self._access.call, Export())
            try:
                # Read before the reply starts, so that a refusal has its status.
                chunk = await loop.run_in_executor(thread, _chunk, lines)
                headers = [(b"content-type", MEDIA_TYPE.encode()), (b"cache-control", b"no-store")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                while chunk and not await request.is_disconnected():
                    # A reader that stalls must not hold the snapshot for ever.
                    async with asyncio.timeout(10 * QUIET_SECONDS):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await loop.run_in_executor(thread, _chunk, lines)
                await send({"type": "http.response.body"})
            finally:
                thread.submit(lines.close)


def _chunk(lines: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)
