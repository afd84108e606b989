"""The boards that a server has open."""

import asyncio
import threading
import time
from contextlib import suppress

from swarmboard.engine.engine import Engine
from swarmboard.engine.queries.tokens import FindToken
from swarmboard.model.checks import check_name
from swarmboard.model.errors import NotFound, Rewound, Unavailable
from swarmboard.rules.tokens import Grant
from swarmboard.server.gathering import Gatherer
from swarmboard.store.base import board_dropped

#: Each open board has connections and threads of its own, so beyond this an idle one is closed.
MOST_BOARDS = 64


class Hosted:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        engine.callers_are_busy = True
        self.gatherer = Gatherer(engine)
        self.last_used = time.monotonic()
        self.is_open = True
        #: The board has reached this revision at least.
        self.revision = 0
        self._calls: list[None] = []  # unlike a counter, safe between threads

    def __enter__(self) -> Engine:
        self._calls.append(None)
        return self.engine

    def __exit__(self, *exception: object) -> None:
        self.last_used = time.monotonic()
        self._calls.pop()
        if not self.is_open:
            self.close_when_idle()

    def close_when_idle(self) -> None:
        """Calls under way go on: one of them may be the drop that is still deleting rows."""
        self.is_open = False
        if not self._calls:
            threading.Thread(target=self.engine.close, name="swarmboard-closing").start()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)


class Boards:
    def __init__(self, url: str, default: str, timeout: float) -> None:
        self.default = default
        self.closing = False
        self._url, self._timeout = url, timeout
        self._open: dict[str, Hosted] = {}
        self._lock = threading.Lock()

    def open(self, name: str, *, create: bool = False) -> Hosted:
        with self._lock:
            if self.closing:
                raise stopping()
            if name not in self._open:
                self._make_room()
                self._open[name] = Hosted(self._connect(check_name(name, "board name"), create))
            return self._open[name]

    async def async_open(self, name: str, *, create: bool = False) -> Hosted:
        return self._open.get(name) or await asyncio.to_thread(self.open, name, create=create)

    async def find_token(self, digest: str) -> tuple[str, Grant] | None:
        while True:
            hosted = next(iter(self._open.copy().values()), None)
            hosted = hosted or await self.async_open(self.default, create=True)
            try:
                with hosted as engine:
                    return await engine.async_call(FindToken(digest))
            except NotFound:
                self.forget(hosted)
            except Rewound:
                raise rewound() from None

    def forget(self, hosted: Hosted) -> None:
        """Close a board, so that the next request for its name opens it afresh."""
        if hosted.is_open:
            self._open.pop(hosted.engine.board_name, None)
            hosted.close_when_idle()

    def close(self) -> None:
        with self._lock:
            self.closing = True
            while self._open:
                _, hosted = self._open.popitem()
                hosted.is_open = False
                hosted.engine.close()

    def _connect(self, name: str, create: bool) -> Engine:
        if sibling := next(iter(self._open.copy().values()), None):
            return sibling.engine.open_sibling(name, create=create)
        return Engine(self._url, name, create=create, timeout=self._timeout)

    def _make_room(self) -> None:
        if len(self._open) >= MOST_BOARDS:
            others = (hosted for name, hosted in self._open.copy().items() if name != self.default)
            idle = [hosted for hosted in others if not hosted.is_busy]
            if not idle:
                raise Unavailable(f"This server is busy with {MOST_BOARDS} other boards.")
            self.forget(min(idle, key=lambda hosted: hosted.last_used))

    def reopen(self, closed: Hosted) -> Hosted:
        """The very board that was closed to make room, unless it has been dropped."""
        with suppress(NotFound):
            hosted = self.open(closed.engine.board_name)
            if hosted.engine.board == closed.engine.board:
                return hosted
        raise board_dropped()


def rewound() -> Rewound:
    """The server does not reconnect by itself: its clients hold versions that would come again."""
    return Rewound(
        "The database has lost commits that this server saw, as in a failover to an asynchronous "
        "replica or a restore. Check its boards and tokens, then restart the server."
    )


def stopping() -> Unavailable:
    return Unavailable("The server is stopping. Nothing was written.")
