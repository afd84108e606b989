"""The board, and the board under a lock."""

from collections.abc import Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from swarmboard.client import holding
from swarmboard.client.aio.history import AsyncHistoryMethods
from swarmboard.client.aio.log import AsyncLogMethods
from swarmboard.client.aio.state import AsyncStateMethods
from swarmboard.client.aio.streams import AsyncStreamMethods
from swarmboard.client.aio.tasks import AsyncTaskMethods
from swarmboard.client.aio.waiting import async_acquire
from swarmboard.client.deadline import Deadline
from swarmboard.client.twins import async_off_loop, opening
from swarmboard.engine.backend import Backend
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries.listings import Locks
from swarmboard.model.checks import Duration, check_integer, check_name, check_seconds
from swarmboard.model.results import Lock
from swarmboard.rules.command import Caller
from swarmboard.rules.holds import lock_lost
from swarmboard.rules.locks import Acquire, BreakLock, Unlock

if TYPE_CHECKING:
    from swarmboard.client import faces


class AsyncBoard(
    AsyncStateMethods, AsyncStreamMethods, AsyncTaskMethods, AsyncLogMethods, AsyncHistoryMethods
):
    """Shared state, locks, tasks, streams and their log. Threads and event loops may share it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connection, if this is the handle that opened it."""
        if self._owns_backend:
            await async_off_loop(self._backend.close)

    def as_agent(self, agent: str) -> "AsyncBoard":
        """A handle on the same connection that writes under another name."""
        return AsyncBoard(self._backend, replace(self._caller, agent=check_name(agent, "agent")))

    def sync(self) -> "faces.Blocking":
        """The same board, with blocking methods."""
        from swarmboard.client import faces

        return faces.Blocking(self._backend, self._caller)

    def aio(self) -> "faces.Awaited":
        """The same board, with methods to await."""
        from swarmboard.client import faces

        return faces.Awaited(self._backend, self._caller)

    @opening
    async def lock(
        self,
        path: str | Iterable[str],
        *,
        lease: Duration = 30,
        wait: Duration | None = 30,
        reason: str | None = None,
    ) -> "AsyncHeldLock":
        """Lock one or more paths, all or none. Raises `Locked` after `wait`; None has no end."""
        seconds = check_seconds(lease, "lease", positive=True)
        request = Acquire(self._caller, path, seconds, nested=holding.anything(), reason=reason)  # type: ignore[arg-type]
        token = await async_acquire(self._backend, request, Deadline(wait, "wait"))
        return AsyncHeldLock(self._backend, self._caller, token, seconds)

    @opening
    async def resume_lock(self, token: int, *, lease: Duration = 30) -> "AsyncHeldLock":
        """Take up a lock by its token, from any process. Its lease lasts `lease` at least."""
        seconds = check_seconds(lease, "lease", positive=True)
        names = [str(check_integer(token, "lock token"))]
        if await self._backend.async_call(Renew("lock", names, seconds)):
            raise lock_lost(token)
        return AsyncHeldLock(self._backend, self._caller, token, seconds)

    async def locks(self) -> list[Lock]:
        """The locks that are held, by path."""
        return await self._backend.async_call(Locks())

    async def break_lock(
        self, path: str, *, token: int | None = None, reason: str | None = None
    ) -> None:
        """Take the lock on a path from its holder, whose next write is refused. This is logged.

        With `token`, raise `NotFound` if the lock has changed hands.
        """
        await self._backend.async_call(BreakLock(self._by, path, reason, token))


class AsyncHeldLock(AsyncBoard):
    """A board whose writes carry a lock's token. The lease renews until it is released."""

    def __init__(self, backend: Backend, caller: Caller, token: int, lease: float) -> None:
        super().__init__(backend, replace(caller, locks=(*caller.locks, token)))
        #: Rises with each grant, so an outside system can refuse an older holder.
        self.token = token
        self._lease = backend.keeper.keep("lock", str(token), lease)
        holding.note(self._lease)

    @property
    def lost(self) -> bool:
        """Whether the lock is known to have been broken or to have run out."""
        return self._lease.lost

    async def release(self) -> None:
        """Give the lock back. This does nothing if it is no longer held."""
        await self._backend.async_call(Unlock(Caller(self.agent), self.detach()))

    async def close(self) -> None:
        await self.release()

    def detach(self) -> int:
        """Stop renewing the lease and keep the lock. Returns the token that resumes it."""
        self._backend.keeper.end(self._lease)
        return self.token
