"""Who is asking: tokens, the dashboard's cookie, and the board that each may use."""

import hmac
import time

from msgspec import Struct
from starlette.requests import HTTPConnection

from swarmboard.client.tokens import TRUSTED_SECONDS
from swarmboard.model.errors import Denied, NotFound
from swarmboard.rules.tokens import Grant, digest_of
from swarmboard.server.access import Access, Unauthenticated
from swarmboard.server.hosting import Boards
from swarmboard.server.messages import parameters_of
from swarmboard.store.base import board_dropped

COOKIE_SECONDS = 7 * 86_400
_REMEMBERED = 10_000


class Visitor(Struct, frozen=True):
    """A token that was valid when the request came."""

    #: None for the server's own token, which may use every board.
    digest: str | None
    board: str | None
    grant: Grant
    trusted_until: float = 0


_OWNER = Visitor(None, None, Grant())


class Authority:
    def __init__(self, boards: Boards, secret: str) -> None:
        self.boards = boards
        self._own_digest = digest_of(secret)
        # Not the digest, which a database may hold if the secret is also an agent's.
        self._cookie_key = hmac.digest(secret.encode(), b"swarmboard cookie", "sha256")
        self._visitors: dict[str, Visitor] = {}
        self._accesses: dict[tuple[str | None, str], Access] = {}

    async def by_token(self, secret: str) -> Visitor:
        digest = digest_of(secret)
        return _OWNER if hmac.compare_digest(digest, self._own_digest) else await self._find(digest)

    async def by_cookie(self, cookie: str) -> Visitor:
        claim, _, signature = cookie.rpartition(".")
        if hmac.compare_digest(signature.encode(errors="replace"), self._signature(claim).encode()):
            digest, _, expires = claim.partition(".")
            if time.time() < int(expires):
                return await self._find(digest) if digest else _OWNER
        raise Unauthenticated("The sign-in has ended. Open the link that the server printed.")

    def cookie_for(self, visitor: Visitor) -> str:
        """Signed, so that it outlasts a restart and holds no secret."""
        claim = f"{visitor.digest or ''}.{int(time.time()) + COOKIE_SECONDS}"
        return f"{claim}.{self._signature(claim)}"

    async def access(self, visitor: Visitor, board: str | None, *, create: bool = False) -> Access:
        if visitor.board is not None and board not in (None, visitor.board):
            raise Denied(f"This token is for the board {visitor.board!r} alone.")
        name = visitor.board or (self.boards.default if board is None else board)
        access = self._accesses.get((visitor.digest, name))
        if access is None or not access.is_open or access.grant != visitor.grant:
            hosted = await self.boards.async_open(name, create=create and visitor.board is None)
            if len(self._accesses) >= _REMEMBERED:
                self._accesses.clear()
            access = Access(self.boards, hosted, visitor.grant, visitor.digest)
            self._accesses[visitor.digest, name] = access
        access.trusted_until = visitor.trusted_until
        return access

    async def _find(self, digest: str) -> Visitor:
        visitor, now = self._visitors.get(digest), time.monotonic()
        if visitor is None or now > visitor.trusted_until:
            found = await self.boards.find_token(digest)
            if found is None:
                raise Unauthenticated("This token is unknown here, or has been revoked.")
            if len(self._visitors) >= _REMEMBERED:
                self._visitors.clear()
            visitor = self._visitors[digest] = Visitor(digest, *found, now + TRUSTED_SECONDS)
        return visitor

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._cookie_key, claim.encode(errors="replace"), "sha256").hex()


async def access_of(
    request: HTTPConnection, board: str | None = None, *, create: bool = False
) -> Access:
    """The board that a request names in `?board=`, or else its token's, under its token."""
    scope = request.scope
    named = dict(parameters_of(scope)) if b"board" in scope["query_string"] else {}
    authority: Authority = scope["swarmboard.authority"]
    board = named.get("board") if board is None else board
    try:
        access = await authority.access(scope["swarmboard.visitor"], board, create=create)
    except NotFound:
        if "board_id" in named:  # the client has had it open
            raise board_dropped() from None
        raise
    if "board_id" in named and named["board_id"] != str(access.hosted.engine.board):
        raise board_dropped()
    return access
