"""HTTP as uvicorn speaks it, but with a reply's head and body in one packet.

uvicorn writes them apart. The second packet costs a fifth of a put's time at the server.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._joining = _Joining(transport)
        super().connection_made(cast("asyncio.Transport", self._joining))

    def on_response_complete(self) -> None:
        if self._joining.head:  # the reply to HEAD has no body
            self._joining.send_head()
        super().on_response_complete()


class _Joining:
    """A transport that holds back the head of a reply of known length until its body comes."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self.head:
            data, self.head = self.head + data, b""
        elif data.startswith(b"HTTP/") and b"content-length: " in data:
            self.head = data
            return
        self._transport.write(data)

    def close(self) -> None:
        self.send_head()
        self._transport.close()

    def send_head(self) -> None:
        if self.head and not self._transport.is_closing():
            self.write(b"")
