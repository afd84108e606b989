"""Streams. The items are events in the log, and one record holds the length."""

from msgspec import Raw, Struct

from swarmboard.model.checks import check_commit_size, check_optional_integer, check_reason
from swarmboard.model.errors import Conflict, Invalid
from swarmboard.model.paths import check_key, item_key
from swarmboard.model.rows import Space
from swarmboard.model.values import text_of
from swarmboard.rules import holds, subscriptions
from swarmboard.rules.command import Command
from swarmboard.rules.draft import Draft


class StreamEdit(Struct, omit_defaults=True):
    """If the stream is `length` long: cut it `to` a length, then append `items`."""

    stream: str
    items: list[Raw] = []
    length: int | None = None
    to: int | None = None

    def __post_init__(self) -> None:
        self.stream = check_key(self.stream, "stream name")
        if self.length is not None or self.to is not None:
            self.length = check_optional_integer(self.length, "length")
            self.to = check_optional_integer(self.to, "length to keep")
        if len(self.items) > 1:
            check_commit_size(self.changes, self.size)

    @property
    def changes(self) -> int:
        return len(self.items) + (self.to is not None)

    @property
    def size(self) -> int:
        return sum(map(len, self.items))

    def kept_of(self, length: int, agent: str | None) -> int:
        """How many items stay of a stream that is this long."""
        if self.length not in (None, length):
            culprit = f"; {agent!r} changed it first" if agent else ""
            raise Conflict(
                f"Conflict on stream {self.stream!r}: expected length {self.length}, "
                f"found {length}{culprit}. Read it again and retry.",
                key=self.stream,
                expected=self.length,
                found=length,
                agent=agent,
                paths=[self.stream],
            )
        if self.to is not None and self.to > length:
            raise Invalid(f"Stream {self.stream!r} has {length} items, so {self.to} cannot stay.")
        return length if self.to is None else self.to


def edit_stream(draft: Draft, edit: StreamEdit) -> int:
    """Returns the new length."""
    stream = edit.stream
    head = draft.get(Space.STREAM, stream)
    before = int(head.value or 0) if head else 0
    length = edit.kept_of(before, head.agent if head else None)
    if length == before and not edit.items:
        return length
    holds.check_unlocked(draft, stream)
    if length < before:
        draft.emit("truncate", stream, str(length))
    for item in edit.items:
        length += 1
        draft.emit("append", item_key(stream, length), text_of(item))
    draft.put(Space.STREAM, stream, str(length))
    for subscription in subscriptions.subscribers(draft, stream):
        subscriptions.fire(draft, subscription, stream)
    return length


class EditStream(Command[int]):
    """Append to a stream or truncate it, and give its new length."""

    edit: StreamEdit
    reason: str | None = None

    def __post_init__(self) -> None:
        self.reason = check_reason(self.reason)
        if self.edit.to is not None and self.edit.length is None:
            raise Invalid("A truncation needs the `length` that the stream has now.")

    def wants(self) -> list[tuple[str, str]]:
        return [(Space.STREAM, self.edit.stream)]

    def decide(self, draft: Draft) -> int:
        draft.reason = self.reason
        return edit_stream(draft, self.edit)
