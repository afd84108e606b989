"""A seeded mix of calls on few keys. It is written once, for sync and async boards alike."""

import inspect
import itertools
import random
import traceback
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

import swarmboard
from faults.history import (
    TAIL,
    Effect,
    Intent,
    Journal,
    Outcome,
    Seen,
    States,
    Surprise,
    length_name,
    stream_name,
    task_name,
)
from faults.model import COUNTERS, INBOX, tail_of, task_state

LEASE = 0.6
#: In every tag, so that a proxy can tell a commit from a read in any protocol.
MARKER = "~w~"
#: Each path has these keys and no others, so a scan tells of the absent ones too.
GROUPS = {f"k/{group}": [f"k/{group}/{key}" for key in "abcd"] for group in range(12)}
#: Kinds of task: one that actors claim, and one that a swarm serves.
BY_HAND, BY_SWARM = "by-hand", "by-swarm"

_PATHS = list(GROUPS)
_KEYS = [key for keys in GROUPS.values() for key in keys]
_STREAMS = [f"s/{number}" for number in range(4)]
_BRIEF = 0.02
_REFUSALS = (
    swarmboard.Conflict,
    swarmboard.Locked,
    swarmboard.LeaseLost,
    swarmboard.Compacted,
    swarmboard.Unavailable,
)


async def done(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


class Alarm(TimeoutError):
    """What a signal's handler raises to end a call that takes too long."""


def run_now(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run an actor's coroutine on a sync board, where it never has to wait."""
    with suppress(StopIteration):
        coroutine.send(None)


class Actor:
    """Makes one call at a time, and records it."""

    def __init__(self, board: Any, name: str, journal: Journal, seed: str) -> None:
        self._board = board.as_agent(name)
        self._journal = journal
        self._random = random.Random(f"{seed} {name}")
        # Not a generator, which Ctrl-C would end.
        self._tags = map(f"{name}{MARKER}{{}}".format, itertools.count())
        self._versions: dict[str, int] = {}
        self._revision = 0
        self._tasks: deque[str] = deque(maxlen=8)
        #: Writes by holders whose lock or claim is about to end, to be tried later.
        self._late: deque[Callable[[], Any]] = deque()
        weights = {
            self._get: 40,
            self._get_many: 10,
            self._scan: 16,
            self._scan_past: 5,
            self._read_stream: 10,
            self._read_task: 3,
            self._put: 16,
            self._delete: 3,
            self._count: 2,
            self._transact: 8,
            self._append: 6,
            self._truncate: 1,
            self._notify: 1,
            self._post: 2,
            self._claim: 2,
            self._lock: 2,
            self._write_late: 1,
        }
        self._mix = [call for call, weight in weights.items() for _ in range(weight)]

    async def act(self) -> None:
        try:
            await self._random.choice(self._mix)()
        except (*_REFUSALS, swarmboard.OutcomeUnknown) as error:
            if getattr(error, "permanent", False):
                self._journal.add(Surprise(traceback.format_exc()))
        except Alarm:
            raise
        except Exception:
            self._journal.add(Surprise(traceback.format_exc()))

    async def handle(self, step: Any) -> None:
        """A swarm's handler. The swarm commits, so the outcome stays unknown."""
        claim = (step.task.id, step.revision)
        step.reason = tag = next(self._tags)
        start = monotonic()
        effects, reads = await self._work(step, tag, is_past=True)
        effects.append(("task.completed", step.task.id, None))
        self._journal.add(Intent(tag, start, effects, reads, claim=claim))

    # Reads.

    async def _get(self) -> None:
        key, start = self._random.choice(_KEYS), monotonic()
        entry = await done(self._board.get(key))
        self._saw(start, [key], [entry])

    async def _get_many(self) -> None:
        keys, start = self._random.sample(_KEYS, 4), monotonic()
        self._saw(start, keys, await done(self._board.get_many(keys)))

    async def _scan(self) -> None:
        path, start = self._random.choice(_PATHS), monotonic()
        entries = await done(self._board.scan(path))
        self._revision = entries.revision
        self._saw(start, GROUPS[path], entries, entries.revision)

    async def _scan_past(self) -> None:
        path, start = self._random.choice(_PATHS), monotonic()
        at = max(0, self._revision - self._random.randrange(300))
        self._saw(start, GROUPS[path], await done(self._board.scan(path, at=at)), at, is_past=True)

    async def _read_stream(self) -> None:
        stream, start = self._random.choice(_STREAMS), monotonic()
        items = await done(self._board.read(stream, last=TAIL))
        tail = tail_of((item.position, item.value) for item in items)
        self._journal.add(Seen(start, monotonic(), {stream_name(stream): tail}))

    async def _read_task(self) -> None:
        start = monotonic()
        if self._tasks and (task := await done(self._board.task(self._random.choice(self._tasks)))):
            state = task_state(task.status, task.agent)
            self._journal.add(Seen(start, monotonic(), {task_name(task.id): state}))

    def _saw(
        self,
        start: float,
        keys: list[str],
        entries: Iterable[Any],
        revision: int | None = None,
        *,
        is_past: bool = False,
    ) -> States:
        found = [entry for entry in entries if entry]
        versions = dict.fromkeys(keys, 0) | {entry.key: entry.version for entry in found}
        values = {entry.key: entry.value for entry in found}
        self._journal.add(Seen(start, monotonic(), versions, values, revision, is_past))
        if not is_past:
            self._versions.update(versions)
        return versions

    # Writes.

    async def _send(
        self, intent: Intent, call: Callable[[], Any], told: Callable[[Any], dict] = lambda _: {}
    ) -> Any:
        """Make a call that commits. `told` picks what its answer says of the commit."""
        self._journal.add(intent)
        try:
            answer = await done(call())
        except _REFUSALS:
            self._journal.add(Outcome(intent.tag, monotonic(), "refused"))
            raise
        except swarmboard.OutcomeUnknown:
            self._journal.add(Outcome(intent.tag, monotonic(), "unknown"))
            raise
        self._journal.add(Outcome(intent.tag, monotonic(), "landed", **told(answer)))
        return answer

    async def _put(self, key: str | None = None, held: Any = None, lock: str | None = None) -> None:
        key, tag, start = key or self._random.choice(_KEYS), next(self._tags), monotonic()
        version = self._versions.get(key, 0)
        ttl = _BRIEF if self._random.random() < 0.02 else None
        try:
            entry = await self._send(
                Intent(tag, start, [("put", key, tag)], {key: version}, lock, lasts=ttl),
                lambda: (held or self._board).put(key, tag, version=version, reason=tag, ttl=ttl),
                lambda entry: {"revision": entry.version},
            )
            self._versions[key] = entry.version
        except swarmboard.Conflict as conflict:
            # A refusal tells of the board too, and must be as true as a read.
            self._journal.add(Seen(start, monotonic(), {key: conflict.found}, is_refusal=True))
            self._versions[key] = conflict.found
            if conflict.found == version:
                self._journal.add(Surprise(f"A put at the right version was refused: {conflict}"))

    async def _delete(self) -> None:
        key, tag = self._random.choice(_KEYS), next(self._tags)
        if version := self._versions.pop(key, 0):
            await self._send(
                Intent(tag, monotonic(), [("delete", key, None)], {key: version}),
                lambda: self._board.delete(key, version=version, reason=tag),
            )

    async def _notify(self) -> None:
        await self._put(f"{INBOX}/{self._random.randrange(3)}")

    async def _count(self) -> None:
        key, tag, start = f"{COUNTERS}/{self._random.randrange(3)}", next(self._tags), monotonic()

        def add_one(count: int) -> int:
            self._journal.add(Intent(tag, start, [("put", key, count + 1)]))
            return count + 1

        await self._send(
            Intent(tag, start, []),
            lambda: self._board.update(key, add_one, default=0, reason=tag),
            lambda entry: {"revision": entry.version},
        )

    async def _transact(self) -> None:
        tag, start = next(self._tags), monotonic()
        tx = await done(self._board.transaction(reason=tag))
        effects, reads = await self._work(tx, tag, start=start)
        await self._send(
            Intent(tag, monotonic(), effects, reads), tx.commit, lambda at: {"revision": at}
        )

    async def _work(
        self, tx: Any, tag: str, *, start: float = 0, is_past: bool = False
    ) -> tuple[list[Effect], States]:
        """Read in one place and write in another, which only serializability keeps right."""
        if self._random.random() < 0.5:
            path = self._random.choice(_PATHS)
            keys, entries = GROUPS[path], await done(tx.scan(path))
        else:
            keys = self._random.sample(_KEYS, 2)
            entries = await done(tx.get_many(keys))
        reads = self._saw(start, keys, entries, tx.revision, is_past=is_past)
        effects: list[Effect] = []
        for key in self._random.sample(_KEYS, self._random.randint(1, 2)):
            tx.put(key, tag)
            effects.append(("put", key, tag))
        if self._random.random() < 0.3:
            tx.append(stream := self._random.choice(_STREAMS), [tag])
            effects.append(("append", stream, tag))
        if self._random.random() < 0.05:
            first, second = f"{tag}.1", f"{tag}.2"
            tx.post(BY_SWARM, id=first)
            tx.post(BY_SWARM, {"needs": first}, id=second, depends_on=[first])
            effects += [("task.posted", first, None), ("task.posted", second, None)]
        return effects, reads

    async def _append(self) -> None:
        stream, tag = self._random.choice(_STREAMS), next(self._tags)
        items = [f"{tag}.{number}" for number in range(self._random.randint(1, 3))]
        await self._send(
            Intent(tag, monotonic(), [("append", stream, item) for item in items]),
            lambda: self._board.append(stream, items, reason=tag),
            lambda length: {"left": {length_name(stream): length}},
        )

    async def _truncate(self) -> None:
        stream, tag, start = self._random.choice(_STREAMS), next(self._tags), monotonic()
        length = await done(self._board.length(stream))
        expected: States = {length_name(stream): length}
        self._journal.add(Seen(start, monotonic(), expected))
        if length:
            await self._send(
                Intent(tag, monotonic(), [("truncate", stream, length // 2)], expected),
                lambda: self._board.truncate(stream, length // 2, length=length, reason=tag),
            )

    # Tasks and locks.

    async def _post(self) -> None:
        tag = next(self._tags)
        kind, options = self._random.choice(
            [
                *[(BY_HAND, {})] * 4,
                (BY_SWARM, {"serial": "line"}),
                (BY_SWARM, {"locks": [self._random.choice(_PATHS)]}),
                (BY_SWARM, {"delay": _BRIEF}),
            ]
        )
        await self._send(
            Intent(tag, monotonic(), [("task.posted", tag, None)]),
            lambda: self._board.post(kind, options, id=tag, reason=tag, **options),
        )
        self._tasks.append(tag)

    async def _claim(self) -> None:
        start = monotonic()
        step = await done(self._board.claim(BY_HAND, lease=LEASE))
        if step is None:
            return
        claim = (step.task.id, step.revision)
        running = {task_name(step.task.id): task_state("RUNNING", self._board.agent)}
        self._journal.add(Seen(start, monotonic(), running, revision=step.revision))
        try:
            if self._random.random() < 0.25:
                twin = await done(self._board.resume(step.token, lease=LEASE))
                await done(step.release())
                self._late.append(lambda: self._end_step(twin, claim))
            else:
                await self._end_step(step, claim)
        finally:
            step.detach()

    async def _end_step(self, step: Any, claim: tuple[str, int]) -> None:
        step.reason = tag = next(self._tags)
        effects, reads = await self._work(step, tag, is_past=True)
        hands_off = self._random.random() < 0.2
        effects.append(("task.handed_off" if hands_off else "task.completed", claim[0], None))
        await self._send(
            Intent(tag, monotonic(), effects, reads, claim=claim),
            lambda: step.handoff(BY_SWARM) if hands_off else step.complete(),
        )

    async def _lock(self) -> None:
        path, tag = self._random.choice(_PATHS), next(self._tags)
        key = self._random.choice(GROUPS[path])
        paths = [self._random.choice([path, key])]
        is_left = self._random.random() < 0.2
        lease, wait = _BRIEF if is_left else LEASE, self._random.choice([0, _BRIEF])
        held = await self._send(
            Intent(tag, monotonic(), [("lock.acquired", paths[0], None)], lasts=lease),
            lambda: self._board.lock(paths, lease=lease, wait=wait, reason=tag),
            lambda held: {"token": held.token},
        )

        async def write() -> None:
            start = monotonic()
            self._saw(start, [key], [await done(held.get(key))])
            await self._put(key, held, tag)

        if is_left:
            held.detach()
            self._late.append(write)
            return
        try:
            await write()
        finally:
            await done(held.release())

    async def _write_late(self) -> None:
        if self._late:
            await self._late.popleft()()
