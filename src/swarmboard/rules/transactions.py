"""Serializable transactions: buffered writes that land only if nothing they rest on has changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from swarmboard.model.checks import check_commit_size, check_integer, check_reason
from swarmboard.model.errors import Conflict
from swarmboard.model.paths import check_key, check_path
from swarmboard.model.rows import KEEP, Space, after
from swarmboard.model.values import dumps
from swarmboard.rules import state, tickets
from swarmboard.rules.command import Command, Landed
from swarmboard.rules.draft import Draft
from swarmboard.rules.posting import NewTasks, post_tasks
from swarmboard.rules.state import Edit
from swarmboard.rules.streams import StreamEdit, edit_stream

_NAMED_CONFLICTS = 64


class Reads(Struct, omit_defaults=True):
    """What a transaction has read at its snapshot. The log keeps this with the commit."""

    snapshot: int
    #: The version of each key, 0 if it was absent.
    keys: dict[str, int] = {}
    paths: list[str] = []
    streams: list[str] = []
    #: Versions that the step's own spends wrote, which are no news to it.
    own: dict[str, int] = {}

    def __post_init__(self) -> None:
        check_integer(self.snapshot, "snapshot")
        for key, version in (*self.keys.items(), *self.own.items()):
            check_key(key)
            check_integer(version, "version")
        self.paths = [check_path(path) for path in self.paths]
        self.streams = [check_key(stream, "stream name") for stream in self.streams]


class Changes(Struct, omit_defaults=True):
    """What a transaction rests on, and what it wants changed."""

    reads: Reads
    edits: list[Edit] = []
    streams: list[StreamEdit] = []
    posts: list[NewTasks] = []

    def __post_init__(self) -> None:
        parts: list[StreamEdit | NewTasks] = [*self.streams, *self.posts]
        check_commit_size(
            len(self.edits) + sum(part.changes for part in parts),
            sum(len(edit.value) for edit in self.edits) + sum(part.size for part in parts),
        )

    @property
    def written(self) -> list[str]:
        return [edit.key for edit in self.edits] + [edit.stream for edit in self.streams]

    def wants(self) -> Iterator[tuple[str, str]]:
        yield from ((Space.ENTRY, edit.key) for edit in self.edits if edit.op != "put")
        yield from ((Space.STREAM, edit.stream) for edit in self.streams)


def first_conflict(draft: Draft, reads: Reads, written: Iterable[str] = ()) -> Conflict | None:
    """The first thing read or written that has changed. Its `paths` name the others too."""
    conflicts = list(islice(_conflicts(draft, reads, written), _NAMED_CONFLICTS))
    if not conflicts:
        return None
    conflicts[0].paths = list(dict.fromkeys(path for each in conflicts for path in each.paths))
    return conflicts[0]


def _conflicts(draft: Draft, reads: Reads, written: Iterable[str]) -> Iterator[Conflict]:
    snapshot = reads.snapshot
    unread = [key for key in dict.fromkeys(written) if key not in reads.keys]
    if not draft.hopeful:
        draft.preload((Space.ENTRY, key) for key in (*reads.keys, *unread))
    for key, version in reads.keys.items():
        expected = reads.own.get(key, version)
        if not draft.within(Space.ENTRY, key, expected or -snapshot, expected):
            yield state.version_conflict(draft, key, expected)
        elif not expected and _forgotten(draft, Space.ENTRY, key, snapshot):
            yield too_old(key, snapshot)
    for key in unread:
        own = reads.own.get(key)
        if not draft.within(Space.ENTRY, key, own or -snapshot, own or snapshot):
            yield state.version_conflict(draft, key, own or draft.source.version_at(key, snapshot))
        elif _forgotten(draft, Space.ENTRY, key, snapshot):
            yield too_old(key, snapshot)
    for path in reads.paths:
        yield from _path_conflicts(draft, reads, path)
    for stream in reads.streams:
        if not draft.within(Space.STREAM, stream, -snapshot, snapshot):
            head = draft.row(Space.STREAM, stream)
            agent = head.agent if head else None
            yield Conflict(
                f"Conflict on stream {stream!r}: {agent!r} changed it after it was read. "
                "Read it again and retry.",
                key=stream,
                agent=agent,
                paths=[stream],
            )
        elif _forgotten(draft, Space.STREAM, stream, snapshot):
            yield too_old(stream, snapshot)


def _path_conflicts(draft: Draft, reads: Reads, path: str) -> Iterator[Conflict]:
    if not draft.remembers(reads.snapshot):
        yield too_old(path, reads.snapshot)
        return
    for record in draft.changed_under(Space.ENTRY, path, reads.snapshot, len(reads.own) + 1):
        if reads.own.get(record.key) != record.version:
            expected = draft.source.version_at(record.key, reads.snapshot)
            conflict = state.version_conflict(draft, record.key, expected)
            conflict.paths = [path]
            yield conflict
            return


def _forgotten(draft: Draft, space: str, key: str, snapshot: int) -> bool:
    """Whether the key may have been deleted since, with its tombstone compacted away."""
    return not draft.remembers(snapshot) and draft.row(space, key) is None


def too_old(path: str, snapshot: int) -> Conflict:
    return Conflict(
        f"The board was compacted past revision {snapshot}, so {path!r} may have changed since. "
        "Read it again and retry.",
        key=path,
        paths=[path],
    )


def check_changes(draft: Draft, changes: Changes) -> None:
    unversioned = (edit.key for edit in changes.edits if edit.version is None)
    if conflict := first_conflict(draft, changes.reads, unversioned):
        raise conflict
    for edit in changes.edits:
        if edit.version is not None:
            state.check_version(draft, edit.key, edit.version)


def write_changes(draft: Draft, changes: Changes) -> None:
    draft.reads = dumps(changes.reads)
    by_key = defaultdict(list)
    for edit in changes.edits:
        by_key[edit.key].append(edit)
    size = 0
    for key, edits in by_key.items():
        # A key gets one event, with the value that all its edits leave.
        is_put = edits[0].op == edits[-1].op == "put"
        before = None if is_put else state.current_value(draft, key)
        value = state.edited(before, edits)
        expires: int | None = KEEP
        for edit in edits:
            if edit.op in ("put", "delete"):
                expires = after(edit.ttl) if edit.ttl else None
        if value is not None or before is not None:
            state.write_entry(draft, key, value, expires)
        size += len(value or "")
        check_commit_size(0, size)
    for stream_edit in changes.streams:
        edit_stream(draft, stream_edit)
    for new in changes.posts:
        post_tasks(draft, new)


class Commit(Command[int]):
    """Commit a transaction. Gives its revision, or if it changes nothing, one at which it held."""

    changes: Changes
    reason: str | None = None
    turn: tickets.Turn | None = None

    def __post_init__(self) -> None:
        self.reason = check_reason(self.reason)

    def wants(self) -> Iterable[tuple[str, str]]:
        return self.changes.wants()

    def decide(self, draft: Draft) -> int:
        draft.reason = self.reason
        check_changes(draft, self.changes)
        if self.turn is not None:
            tickets.take_turn(draft, self.turn, self.changes.written)
        write_changes(draft, self.changes)
        return draft.latest

    def answer(self, decided: int, landed: Landed) -> int:
        return landed.revision(decided)


class Verify(Command[int]):
    """Check that nothing read or about to be written has changed, and give a revision of that."""

    reads: Reads
    written: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.written = [check_key(key) for key in self.written]

    def decide(self, draft: Draft) -> int:
        if conflict := first_conflict(draft, self.reads, self.written):
            raise conflict
        return draft.latest

    def answer(self, decided: int, landed: Landed) -> int:
        return landed.revision(decided)
