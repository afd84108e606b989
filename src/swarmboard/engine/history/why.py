"""Tracing a value back through the commits that it rests on, nearest first."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from swarmboard.engine.history.lookups import Write, last_writes
from swarmboard.engine.queries.state import Revision, Scan
from swarmboard.engine.queries.streams import length_from_log
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.causes import Cause, Link, Origin, Relation
from swarmboard.model.checks import check_integer, check_optional_integer
from swarmboard.model.errors import Compacted, NotFound
from swarmboard.model.paths import check_key, item_key
from swarmboard.model.results import as_datetime
from swarmboard.model.rows import Space
from swarmboard.model.values import ABSENT, text_of
from swarmboard.rules.command import SYSTEM
from swarmboard.rules.transactions import Reads
from swarmboard.store.tables import BY_TASK, POSTING

MOST_ORIGINS = 10_000
_LINKS = 50
_NOTES = 10
_PREVIEW = 80
_NOTE_LENGTH = 300
_WRITES = ("put", "delete", "append", "truncate")
_OF_STATE = ("wrote", "deleted", "read", "replaced", "stream")
_ENDINGS = ("task.completed", "task.failed", "task.cancelled")
# If a commit starts with one of these, that event's task made it.
_BY_ITS_TASK = (*_WRITES, "purge", "task.completed", "task.handed_off", "task.failed")
_FIRST_EVENT = """
SELECT type, task, agent, time, reason, reads FROM swarmboard.log
WHERE board = $1 AND revision = $2 ORDER BY revision, seq LIMIT 1
"""
# As a range of tasks, so that only the index by task gives this order.
_OF_TASK = f"""
SELECT revision, type, {{value}} FROM swarmboard.log
WHERE board = $1 AND task >= $2 AND (task, revision) < ($2, $3) AND (task, revision) > ($2, $4)
    AND {BY_TASK} AND type || '' = ANY($5)
ORDER BY task DESC, revision DESC LIMIT $6
"""
_POSTING = f"""
SELECT revision, type, value FROM swarmboard.log
WHERE board = $1 AND {POSTING.format("id = $2")} AND revision + 0 < $3
"""


class _Logged(Struct):
    """The value of a `task.*` event."""

    kind: str | None = None
    context: Raw = ABSENT
    answer: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT


class Why(Query[Cause]):
    """The commits that led to the value of a key, or of a stream: the nearest `limit` of them."""

    key: str
    at: int | None = None
    limit: int = 200

    def __post_init__(self) -> None:
        self.key = check_key(self.key)
        self.at = check_optional_integer(self.at, "revision")
        self.limit = check_integer(self.limit, "limit", 1, MOST_ORIGINS)

    def run(self, reader: Reader) -> Cause:
        while True:
            at = Revision(self.at).run(reader)
            cause = _Trace(reader).cause(self.key, at, self.limit)
            if self.at is not None:
                reader.check_kept(at)
            if at < reader.head.floor:
                continue
            if cause is None:
                raise NotFound(f"The history up to revision {at} holds no write of {self.key!r}.")
            return cause


class _Trace:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._origins: dict[int, Origin] = {}

    def cause(self, key: str, at: int, limit: int) -> Cause | None:
        if write := self._last_write(key, at):
            root = _link("deleted" if write.type == "delete" else "wrote", key, write)
        else:
            root = self._stream_link(key, at)
        waiting, left_out = deque([root]), set()
        followed: set[tuple[int, str, bool]] = set()
        while waiting:
            link = waiting.popleft()
            if not link.revision or link.missing:
                continue
            origin = self._origins.get(link.revision)
            known = len(origin.links) if origin else 0
            if origin is None and len(self._origins) == limit:
                left_out.add(link.revision)
            elif origin := origin or self._load(link.revision):
                written = (link.revision, link.name, link.relation == "stream")
                if link.relation in _OF_STATE and written not in followed:
                    followed.add(written)
                    self._add_earlier_version(origin, link)
                waiting += origin.links[known:]
        if root.revision not in self._origins:
            return None
        origins = sorted(self._origins.values(), key=lambda each: -each.revision)
        for each in origins:
            each.links = [self._marked(link, left_out) for link in each.links]
        return Cause(key, root, origins, bool(left_out) or any(o.more_links for o in origins))

    def _marked(self, link: Link, left_out: set[int]) -> Link:
        if not link.revision or link.revision in self._origins:
            return link
        return replace(
            link, missing=link.missing or ("limit" if link.revision in left_out else "compacted")
        )

    def _load(self, revision: int) -> Origin | None:
        found = self._reader.rows(_FIRST_EVENT, revision)
        if not found:
            return None
        kind, task, agent, time, reason, reads = found[0]
        compacted = revision < self._reader.head.floor
        if kind == "task.posted" and not compacted:
            task = next((posted.detail.parent for posted in self._reader.tasks([task])), None)
        elif kind not in (_WRITES if compacted else _BY_ITS_TASK) or agent == SYSTEM.agent:
            task = None
        origin = Origin(revision, as_datetime(time), agent, reason, task, compacted=compacted)
        self._origins[revision] = origin
        if not compacted:
            if reads is not None:
                self._add_reads(origin, msgspec.json.decode(reads, type=Reads))
            if task is not None:
                self._add_task(origin, task)
        return origin

    def _add_reads(self, origin: Origin, reads: Reads) -> None:
        versions = dict(islice(reads.keys.items(), _LINKS))
        origin.more_links += len(reads.keys) - len(versions)
        others: list[Link] = []
        for place, path in enumerate(reads.paths):
            if len(versions) + len(others) >= _LINKS:
                origin.more_links += len(reads.paths) - place
                break
            try:
                scan = Scan(path, reads.snapshot, limit=_LINKS + 1).run(self._reader)
            except Compacted:
                others.append(Link("scanned", path, 0, missing="compacted"))
                continue
            others.append(Link("scanned", path, 0))
            versions |= {entry.key: entry.version for entry in scan.entries}
        writes = last_writes(self._reader, list(versions.items()), _PREVIEW + 1)
        links = others + [_read(*each, writes.get(each)) for each in versions.items()]
        origin.links += links[:_LINKS]
        origin.links += [self._stream_link(s, reads.snapshot) for s in reads.streams[:_LINKS]]
        origin.more_links += len(links[_LINKS:]) + len(reads.streams[_LINKS:])

    def _add_earlier_version(self, origin: Origin, link: Link) -> None:
        """A write rests on the version that it replaced, and an item on the one before it."""
        if origin.compacted:
            return
        if link.relation == "stream":
            earlier = self._stream_link(link.name, origin.revision - 1)
        elif write := self._last_write(link.name, origin.revision - 1):
            earlier = _link("replaced", link.name, write)
            if write.type == "delete":
                return
        else:
            return
        known = {(each.name, each.revision) for each in origin.links}
        if earlier.revision and (earlier.name, earlier.revision) not in known:
            origin.links.append(earlier)

    def _add_task(self, origin: Origin, task: str) -> None:
        """What the task was given, and what it noted, since it was posted or handed off."""
        starts = ("task.posted", "task.handed_off")
        for start, kind, logged in self._task_events(task, starts, 0, origin.revision, 1):
            origin.kind = logged.kind
            relation: Relation = "posted" if kind == "task.posted" else "handed_off"
            origin.links.append(Link(relation, task, start, _preview(text_of(logged.context))))
            answers = self._task_events(task, ("task.answered",), start, origin.revision, _LINKS)
            origin.links += [
                Link("answered", task, revision, _preview(text_of(answered.answer)))
                for revision, _, answered in reversed(list(answers))
            ]
            sql = _OF_TASK.format(value=f"substr(value, 1, {_NOTE_LENGTH + 1})")
            notes = self._reader.rows(sql, task, origin.revision, start, ["note"], _NOTES)
            origin.notes = [_preview(note, _NOTE_LENGTH) or "" for *_, note in reversed(notes)]
            if relation == "posted":
                self._add_dependencies(origin, task)

    def _add_dependencies(self, origin: Origin, task: str) -> None:
        ids = [each for needs in self._reader.records(Space.NEEDS, [task]) for each in needs.data]
        origin.more_links += len(ids[_LINKS:])
        for needed in ids[:_LINKS]:
            link = Link("depends_on", needed, 0, missing="compacted")
            for revision, _, logged in self._task_events(needed, _ENDINGS, 0, origin.revision, 1):
                outcome = _preview(text_of(logged.result or logged.error))
                link = Link("depends_on", needed, revision, outcome)
            origin.links.append(link)

    def _task_events(
        self, task: str, kinds: tuple[str, ...], after: int, before: int, limit: int
    ) -> Iterator[tuple[int, str, _Logged]]:
        """Those between two revisions, newest first."""
        sql = _OF_TASK.format(value="coalesce(value, '{}')")
        rows = self._reader.rows(sql, task, before, after, list(kinds), limit)
        if "task.posted" in kinds and not rows:
            rows = self._reader.rows(_POSTING, task, before)
        for revision, kind, value in rows:
            yield revision, kind, msgspec.json.decode(value, type=_Logged)

    def _last_write(self, key: str, at: int) -> Write | None:
        return last_writes(self._reader, [(key, at)], _PREVIEW + 1).get((key, at))

    def _stream_link(self, stream: str, at: int) -> Link:
        """To the last item that a stream had."""
        if at < self._reader.head.floor - 1:
            return Link("stream", stream, 0, missing="compacted")
        write = self._last_write(item_key(stream, length_from_log(self._reader, stream, at)), at)
        return _link("stream", stream, write) if write else Link("absent", stream, 0)


def _link(relation: Relation, name: str, write: Write) -> Link:
    return Link(relation, name, write.revision, _preview(write.start))


def _read(key: str, version: int, write: Write | None) -> Link:
    if not version:
        return Link("absent", key, 0)
    if write is None or write.revision != version:
        return Link("read", key, version, missing="compacted")
    return _link("read", key, write)


def _preview(text: str, length: int = _PREVIEW) -> str | None:
    return f"{text[:length]}…" if len(text) > length else text or None
