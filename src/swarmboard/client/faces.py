"""The two boards, under names that stay the same when the sync client is generated."""

from swarmboard.client.aio.board import AsyncBoard as Awaited
from swarmboard.client.sync.board import Board as Blocking

__all__ = ["Awaited", "Blocking"]
