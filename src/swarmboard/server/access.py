"""A board as one token may use it."""

import copy
import time
from collections.abc import Awaitable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

from msgspec.structs import replace

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.remote.operations import BY_INPUT, Permission
from swarmboard.client.tokens import TRUSTED_SECONDS
from swarmboard.engine.backend import Backend
from swarmboard.engine.history.export import Export
from swarmboard.engine.pulse import Changed
from swarmboard.engine.queries.state import Get
from swarmboard.engine.queries.tokens import FindToken
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_name
from swarmboard.model.errors import Denied, Error, Invalid, OutcomeUnknown, Rewound, Unavailable
from swarmboard.rules.command import Caller, Command, Operation
from swarmboard.rules.receipts import Idempotency, Receipt, Receipted
from swarmboard.rules.subscriptions import Subscribe
from swarmboard.rules.tokens import Checked, Grant
from swarmboard.server import scopes, views
from swarmboard.server.hosting import Boards, Hosted, rewound
from swarmboard.server.replay import Replay
from swarmboard.store.base import is_closed, is_dropped

R = TypeVar("R")

#: The agent of a write under the server's own token that names none.
ANONYMOUS = "http"

_NEEDS = {
    Permission.WRITE: "a token that may write",
    Permission.SURVEY: "a token that is not limited to paths or kinds",
    Permission.MANAGE: "a token that may write, and is not limited to paths or kinds",
    Permission.ADMIN: "the server's own token",
}


class Unauthenticated(Denied):
    """There is no valid token. To a client it is `Denied`."""


def permissions_of(grant: Grant) -> frozenset[Permission]:
    held = {
        Permission.READ: True,
        Permission.WRITE: not grant.read_only,
        Permission.SURVEY: not grant.is_limited,
        Permission.MANAGE: not (grant.is_limited or grant.read_only),
        Permission.ADMIN: grant.agent is None,
    }
    return frozenset(permission for permission, holds in held.items() if holds)


class Access(Backend):
    """A backend that refuses what its token does not allow, and hides what it does not cover."""

    def __init__(self, boards: Boards, hosted: Hosted, grant: Grant, digest: str | None) -> None:
        super().__init__(hosted.engine.board_name)
        self.boards, self._hosted, self.grant = boards, hosted, grant
        #: Names the token. None for the server's own.
        self.digest = digest
        self.permissions = permissions_of(grant)
        #: Until then, the token is not looked up again.
        self.trusted_until = 0.0

    @property
    def hosted(self) -> Hosted:
        """The board without any of the token's checks."""
        if not self._hosted.is_open:
            self._hosted = self.boards.reopen(self._hosted)
        return self._hosted

    @property
    def is_open(self) -> bool:
        return self._hosted.is_open

    def board(self, agent: str | None = None) -> AsyncBoard:
        """The whole client API under this token. `agent` counts only if the token names none."""
        name = self.grant.agent or check_name(ANONYMOUS if agent is None else agent, "agent")
        return AsyncBoard(self, Caller(name))

    def require(self, permission: Permission, what: str) -> None:
        if permission not in self.permissions:
            raise Denied(f"{what} needs {_NEEDS[permission]}.")

    def call(self, operation: Operation[R]) -> R:
        try:
            with self.hosted as engine:
                if vetting := self._vetting(operation):
                    engine.call(vetting)
                result = engine.call(self._allowed(operation))
            return self._shown(result)  # type: ignore[no-any-return]
        except Error as error:
            raise self._explained(error) from None

    async def async_call(self, operation: Operation[R]) -> R:
        try:
            with self.hosted as engine:
                if vetting := self._vetting(operation):
                    await engine.async_call(vetting)
                result = await engine.async_call(self._allowed(operation))
            return self._shown(result)  # type: ignore[no-any-return]
        except Error as error:
            raise self._explained(error) from None

    async def async_call_many(
        self, commands: Sequence[Command[Any]], requests: Sequence[Idempotency | None] = ()
    ) -> list[Any]:
        """A command that comes with a request is answered from its receipt, if there is one."""
        try:
            with self.hosted as engine:
                plans = [
                    await self._planned(command, request)
                    for command, request in zip_longest(commands, requests)
                ]
                sent = [plan for plan in plans if not isinstance(plan, Error)]
                outcomes = iter(await engine.async_call_many(sent) if sent else ())
                return [
                    await self._answer(command, plan if isinstance(plan, Error) else next(outcomes))
                    for command, plan in zip(commands, plans, strict=True)
                ]
        except Error as error:
            raise self._explained(error) from None

    async def read(self, query: Query[R]) -> R:
        """Like `async_call`, for a result that is only passed on and may be shared."""
        hosted = self.hosted
        if type(query) is not Get or query.at is not None or self._vetting(query):
            return await self.async_call(query)
        self.grant.check_keys(query.key)
        try:
            with hosted:
                return await hosted.gatherer.get(query.key)  # type: ignore[return-value]
        except Error as error:
            raise self._explained(error) from None

    def write(self, command: Command[R], request: Idempotency | None) -> Awaitable[R]:
        return self.async_call(command) if request is None else self._write_once(command, request)

    async def _write_once(self, command: Command[R], request: Idempotency) -> R:
        (answer,) = await self.async_call_many((command,), (request,))
        if isinstance(answer, Exception):
            raise answer
        return answer  # type: ignore[no-any-return]

    def open_sibling(self, board_name: str, *, create: bool) -> "Access":
        self.require(Permission.ADMIN, "Opening another board")
        return Access(self.boards, self.boards.open(board_name, create=create), self.grant, None)

    def close(self) -> None:
        """The connections are the server's."""

    def _vetting(self, operation: Operation[Any]) -> "_Vet | None":
        """What has to be read before the operation may run, if anything."""
        now = time.monotonic()
        is_stale = self.digest is not None and now > self.trusted_until
        if not isinstance(operation, Command):
            return _Vet(self, now) if is_stale else None
        by = operation.by
        snapshot = scopes.snapshot_of(operation)
        # A claim that stands is a revision of the board's.
        is_ahead = snapshot > max(self._hosted.revision, by.claim or 0)
        unfenced = by.task if self.digest is not None and by.claim is None else None
        if is_stale or is_ahead or unfenced is not None:
            return _Vet(self, now if is_stale else None, snapshot if is_ahead else 0, unfenced)
        return None

    def _allowed(self, operation: Any) -> Any:
        """The operation as it may run under this token."""
        grant = self.grant
        if grant.agent is None or isinstance(operation, Changed):
            return operation
        if declared := BY_INPUT.get(type(operation)):
            self.require(declared.permission, f"`{declared.name}`")
        else:
            only_reads = isinstance(operation, Query | Export)
            self.require(Permission.SURVEY if only_reads else Permission.ADMIN, "This")
        if isinstance(operation, Query):
            return views.under(grant, operation)
        if hasattr(operation, "by") and operation.by.agent != grant.agent:
            operation = copy.copy(operation)
            operation.by = replace(operation.by, agent=grant.agent)
        if not isinstance(operation, Command):
            return operation
        narrowed = scopes.narrowed(grant, operation) if grant.is_limited else operation
        return Checked(Caller(grant.agent), narrowed, grant)

    def _shown(self, result: Any) -> Any:
        return scopes.redacted(self.grant, result) if self.grant.is_limited else result

    async def _planned(
        self, command: Command[Any], request: Idempotency | None
    ) -> Command[Any] | Error:
        try:
            if vetting := self._vetting(command):
                await self._hosted.engine.async_call(vetting)
            allowed: Command[Any] = self._allowed(command)
        except Unauthenticated:
            raise
        except Error as error:
            return error
        if request is None or self.grant.read_only:
            return allowed
        return Receipted(Caller(allowed.by.agent), allowed, request)

    async def _answer(self, command: Command[Any], outcome: Any) -> Any:
        try:
            if type(outcome) is Receipt:
                outcome = await self._replayed(command, outcome)
            return self._explained(outcome) if isinstance(outcome, Error) else self._shown(outcome)
        except Error as error:
            return error

    async def _replayed(self, command: Command[Any], receipt: Receipt) -> Any:
        if receipt.error is not None:
            return Error.from_dict(receipt.error)
        replay = Replay(command, receipt, self.grant.agent or command.by.agent)
        try:
            answer = await self._hosted.engine.async_call(replay)
        except (Unavailable, Invalid):
            raise OutcomeUnknown("This write has landed, but cannot be read back now.") from None
        # A subscription may have keys left to fire for.
        return await self.async_call(answer) if isinstance(answer, Subscribe) else answer

    def _explained(self, error: Error) -> Error:
        if is_dropped(error):
            self.boards.forget(self._hosted)
        elif isinstance(error, Rewound):
            return rewound()
        elif is_closed(error):
            return Unavailable("The server was closing this board. Nothing was written.")
        return error


class _Vet(Query[None]):
    access: Access
    #: When it was decided to look the token up again.
    asked: float | None
    snapshot: int = 0
    #: A task in whose name the caller writes without a claim.
    unfenced: str | None = None

    @property
    def quick(self) -> bool:  # type: ignore[override]
        return self.unfenced is None

    def run(self, reader: Reader) -> None:
        access = self.access
        if self.asked is not None:
            if FindToken(access.digest or "").run(reader) != (access.board_name, access.grant):
                raise Unauthenticated("This token has been revoked.")
            access.trusted_until = self.asked + TRUSTED_SECONDS
        if self.snapshot:
            # Against a snapshot from the future, no write would ever conflict.
            reader.rows()
            access.hosted.revision = reader.head.revision
            if self.snapshot > reader.head.revision:
                reader.check_kept(self.snapshot)
        if self.unfenced is not None:
            views.check_has_run(reader, access.grant, self.unfenced)
