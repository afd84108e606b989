"""A session for the OpenAI Agents SDK: one stream that holds the conversation's items."""

from __future__ import annotations

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from posixpath import join
from typing import TYPE_CHECKING, Any

from swarmboard import AsyncBoard, AsyncTransaction, Board, Item, OutcomeUnknown, Unavailable
from swarmboard.adapters.boards import check_board
from swarmboard.adapters.names import segment
from swarmboard.model.extras import needs_extra

with needs_extra("openai-agents"):
    from agents import TResponseInputItem
    from agents.memory import (
        SessionABC,
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )

if TYPE_CHECKING:
    from agents.memory.session import _CompactionSnapshot


class BoardSession(SessionABC):
    """The conversation `session_id`, kept in the stream `{path}/{session_id}`.

    Any number of processes may use one conversation at once. As the SDK requires, a cancelled
    write has settled by the time that its caller sees the cancellation.
    """

    def __init__(
        self,
        session_id: str,
        board: Board | AsyncBoard,
        *,
        path: str = "openai-agents",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.stream = join(path, segment(session_id))
        self._board = check_board(board).aio()

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the items, oldest first: all of them, or the newest `limit`."""
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None and limit <= 0:
            return []
        return [item.value for item in await self._board.read(self.stream, last=limit)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append the items in one commit, so that no other writer's come between them."""
        if items:
            await _settled(self._board.append(self.stream, items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the newest item. No two callers get the same one."""
        return await self._pop_item_with_validation()

    async def clear_session(self) -> None:
        """Delete the conversation, from the board's history too."""
        await await_session_mutation(self._board.purge(self.stream))

    # The SDK's wrappers look for the names below. Without them `EncryptedSession` with a wrong key
    # would pop every item, and compaction would clear the session and refill it in two commits.

    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None] | None = None
    ) -> TResponseInputItem | None:
        def check(tail: list[Item]) -> bool:
            if validate:
                validate(tail[0].value)
            return True

        popped = await await_session_mutation(self._replace_tail(1, [], only_if=check))
        return popped[0].value if popped else None

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: object = None
    ) -> _CompactionSnapshot | None:
        """Return the newest items, and a way to replace them if they are still the newest.

        `prune_prefix` is leave to drop expired items from the front, which a stream cannot do.
        """
        from agents.memory.session import _CompactionSnapshot

        if type(self).add_items is not BoardSession.add_items:
            return None  # a replacement would bypass what the subclass does to items
        seen = await self._board.read(self.stream, last=limit)

        async def replace_suffix(start: int, summary: list[TResponseInputItem]) -> bool:
            suffix = _identities(seen[start:])

            def unchanged(tail: list[Item]) -> bool:
                return _identities(tail) == suffix

            return bool(await self._replace_tail(len(suffix), summary, only_if=unchanged))

        complete = not seen or seen[0].position == 1
        return _CompactionSnapshot([item.value for item in seen], complete, replace_suffix)

    async def _replace_tail(
        self, count: int, items: list[TResponseInputItem], *, only_if: Callable[[list[Item]], bool]
    ) -> list[Item]:
        """Swap the newest `count` items for `items` in one commit. Returns those that went."""

        async def replace(tx: AsyncTransaction) -> list[Item]:
            tail = await tx.read(self.stream, last=count)
            if not tail or not only_if(tail):
                return []
            tx.truncate(self.stream, tail[0].position - 1)
            tx.append(self.stream, items)
            return tail

        removed: list[Item] = await self._board.transact(replace)
        try:
            if removed:
                await self._board.purge(self.stream, after=removed[0].position - 1)
        except (Unavailable, OutcomeUnknown) as error:
            # `Unavailable` would invite a retry, which would remove another item.
            raise OutcomeUnknown(
                f"Items were removed from {self.stream!r}, but may still be in its history."
            ) from error
        return removed


@types.coroutine
def _settled(append: Coroutine[Any, Any, int]) -> Generator[Any, None, None]:
    """The SDK's `await_session_mutation` for an append, without the cost of a task.

    A task passes its cancellation on to the future that it awaits. So this drives the append
    itself, and lets the task await only `asyncio.wait`, which passes nothing on.
    """
    cancelled = None
    try:
        future = append.send(None)
        while True:
            try:
                yield from (None,) if future is None else asyncio.wait([future]).__await__()
            except asyncio.CancelledError as error:
                cancelled = cancelled or error
            if future is None or future.done():
                future = append.send(None)
    except StopIteration:
        return
    finally:
        if cancelled:
            raise cancelled from None


def _identities(items: list[Item]) -> list[tuple[int, int]]:
    return [(item.position, item.revision) for item in items]
