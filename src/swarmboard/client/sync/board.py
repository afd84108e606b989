# Generated from ../aio/board.py by `python -m devtools.generate_sync`. Do not edit.
"""The board, and the board under a lock."""

from collections.abc import Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from swarmboard.client import holding
from swarmboard.client.deadline import Deadline
from swarmboard.client.sync.history import HistoryMethods
from swarmboard.client.sync.log import LogMethods
from swarmboard.client.sync.state import StateMethods
from swarmboard.client.sync.streams import StreamMethods
from swarmboard.client.sync.tasks import TaskMethods
from swarmboard.client.sync.waiting import acquire
from swarmboard.client.twins import off_loop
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


class Board(StateMethods, StreamMethods, TaskMethods, LogMethods, HistoryMethods):
    """Shared state, locks, tasks, streams and their log. Threads and event loops may share it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, if this is the handle that opened it."""
        if self._owns_backend:
            off_loop(self._backend.close)

    def as_agent(self, agent: str) -> "Board":
        """A handle on the same connection that writes under another name."""
        return Board(self._backend, replace(self._caller, agent=check_name(agent, "agent")))

    def sync(self) -> "faces.Blocking":
        """The same board, with blocking methods."""
        from swarmboard.client import faces

        return faces.Blocking(self._backend, self._caller)

    def aio(self) -> "faces.Awaited":
        """The same board, with methods to await."""
        from swarmboard.client import faces

        return faces.Awaited(self._backend, self._caller)

    def lock(
        self,
        path: str | Iterable[str],
        *,
        lease: Duration = 30,
        wait: Duration | None = 30,
        reason: str | None = None,
    ) -> "HeldLock":
        """Lock one or more paths, all or none. Raises `Locked` after `wait`; None has no end."""
        seconds = check_seconds(lease, "lease", positive=True)
        request = Acquire(self._caller, path, seconds, nested=holding.anything(), reason=reason)  # type: ignore[arg-type]
        token = acquire(self._backend, request, Deadline(wait, "wait"))
        return HeldLock(self._backend, self._caller, token, seconds)

    def resume_lock(self, token: int, *, lease: Duration = 30) -> "HeldLock":
        """Take up a lock by its token, from any process. Its lease lasts `lease` at least."""
        seconds = check_seconds(lease, "lease", positive=True)
        names = [str(check_integer(token, "lock token"))]
        if self._backend.call(Renew("lock", names, seconds)):
            raise lock_lost(token)
        return HeldLock(self._backend, self._caller, token, seconds)

    def locks(self) -> list[Lock]:
        """The locks that are held, by path."""
        return self._backend.call(Locks())

    def break_lock(self, path: str, *, token: int | None = None, reason: str | None = None) -> None:
        """Take the lock on a path from its holder, whose next write is refused. This is logged.

        With `token`, raise `NotFound` if the lock has changed hands.
        """
        self._backend.call(BreakLock(self._by, path, reason, token))


class HeldLock(Board):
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

    def release(self) -> None:
        """Give the lock back. This does nothing if it is no longer held."""
        self._backend.call(Unlock(Caller(self.agent), self.detach()))

    def close(self) -> None:
        self.release()

    def detach(self) -> int:
        """Stop renewing the lease and keep the lock. Returns the token that resumes it."""
        self._backend.keeper.end(self._lease)
        return self.token
