"""Notices a function that writes through a board while `update` or `transact` runs it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from swarmboard.model.errors import Conflict

#: Inside such a function, the agents in whose names it has written.
authors: ContextVar[set[str] | None] = ContextVar("authors", default=None)


@contextmanager
def noting_authors() -> Iterator[set[str]]:
    token = authors.set(noted := set[str]())
    try:
        yield noted
    finally:
        authors.reset(token)


def with_itself(last: Conflict, count: int) -> Conflict:
    return Conflict(
        f"The function conflicted {count} times in a row, last on {last.paths[0]!r}, with writes "
        "that it made itself through the board. Those have landed, and its result has not. "
        "Have it only return the new value, or write through its transaction.",
        key=last.key,
        agent=last.agent,
    )
