"""What a transaction has read and buffered. Nothing here touches the database."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from swarmboard.model.checks import check_commit_size
from swarmboard.model.paths import covers
from swarmboard.model.results import Entry, Item
from swarmboard.model.values import decode, dumps
from swarmboard.rules.posting import NewTasks
from swarmboard.rules.state import Edit, Spent, edited
from swarmboard.rules.streams import StreamEdit
from swarmboard.rules.transactions import Changes, Reads


class Work:
    def __init__(self) -> None:
        self.keys: dict[str, int] = {}
        self.paths: set[str] = set()
        self.streams: set[str] = set()
        self.own: dict[str, int] = {}
        self.edits: dict[str, list[Edit]] = {}
        self.stream_edits: dict[str, list[StreamEdit]] = {}
        self.posts: list[NewTasks] = []
        #: Counts all that is noted, so that a check of the reads can tell if it is outdated.
        self.generation = 0
        self._changes = self._size = 0

    # Writes.

    def add_edit(self, edit: Edit) -> None:
        earlier = self.edits.get(edit.key, [])
        if edit.op == "put" and [(e.op, e.version) for e in earlier[:2]] == [("put", None)]:
            self._count(0, len(edit.value) - len(earlier[0].value))
            self.edits[edit.key] = [edit]
        else:
            self._count(1, len(edit.value))
            self.edits.setdefault(edit.key, []).append(edit)

    def add_stream_edit(self, edit: StreamEdit) -> None:
        self._count(edit.changes, edit.size)
        self.stream_edits.setdefault(edit.stream, []).append(edit)

    def add_posts(self, new: NewTasks) -> None:
        self._count(new.changes, new.size)
        self.posts.append(new)

    def _count(self, changes: int, size: int) -> None:
        check_commit_size(self._changes + changes, self._size + size)
        self._changes += changes
        self._size += size
        self.generation += 1

    # Reads.

    def note_keys(self, versions: Iterable[tuple[str, int]]) -> None:
        for key, version in versions:
            self.keys.setdefault(key, version)
        self.generation += 1

    def note_path(self, path: str) -> None:
        self.paths.add(path)
        self.generation += 1

    def note_stream(self, stream: str) -> None:
        self.streams.add(stream)
        self.generation += 1

    def adopt(self, reads: Reads) -> None:
        """Rest on what a stored result was made from, as if it had just been read."""
        self.note_keys((key, reads.own.get(key, version)) for key, version in reads.keys.items())
        self.paths.update(reads.paths)
        self.streams.update(reads.streams)

    def note_spend(self, key: str, spent: Spent, snapshot: int) -> None:
        """A step's own spend does not outdate its reads, unless another write came before it."""
        if spent.replaced <= snapshot or spent.replaced == self.own.get(key):
            self.own[key] = spent.version

    def move_on(self, snapshot: int) -> None:
        for key in [key for key, version in self.own.items() if version <= snapshot]:
            version = self.own.pop(key)
            if key in self.keys:
                self.keys[key] = version

    def reads(self, snapshot: int) -> Reads:
        return Reads(
            snapshot, dict(self.keys), sorted(self.paths), sorted(self.streams), dict(self.own)
        )

    @property
    def unversioned(self) -> list[str]:
        return [key for key, edits in self.edits.items() if any(e.version is None for e in edits)]

    def changes(self, snapshot: int) -> Changes:
        return Changes(
            self.reads(snapshot),
            [edit for edits in self.edits.values() for edit in edits],
            [edit for edits in self.stream_edits.values() for edit in edits],
            self.posts,
        )

    # Reading one's own writes.

    def seen(self, key: str, stored: Entry | None, agent: str) -> Entry | None:
        """The entry with the buffered edits on it. It has the version that it will replace."""
        edits = self.edits.get(key)
        if not edits:
            return stored
        value = edited(dumps(stored.value) if stored else None, edits)
        if value is None:
            return None
        return Entry(key, decode(value), stored.version if stored else 0, agent, datetime.now(UTC))

    def edited_under(self, path: str) -> list[str]:
        return [key for key in self.edits if covers(path, key)]

    def stream_after_edits(self, stream: str, length: int) -> tuple[int, list[Any]]:
        """How many of a stream's stored items stay, and the buffered ones that follow them."""
        added: list[Any] = []
        for edit in self.stream_edits.get(stream, ()):
            kept = edit.kept_of(length + len(added), None)
            length = min(length, kept)
            del added[kept - length :]
            added += edit.items
        return length, added


def unsent_items(added: list[Any], first: int, positions: Sequence[int], agent: str) -> list[Item]:
    now = datetime.now(UTC)
    return [Item(at, decode(added[at - first]), agent, 0, now) for at in positions if at >= first]
