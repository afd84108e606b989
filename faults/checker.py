"""Compares what clients were told with the log. It imports nothing of Swarmboard."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from faults.history import Intent, Outcome, Record, Seen, Surprise, Watched, Watching, fingerprint
from faults.model import Model, covers, effects_of, task_state


class Violation(NamedTuple):
    guarantee: str
    detail: str


@dataclass
class Ending:
    """The board after a round, as a new connection reads it."""

    log: list[Any]
    entries: dict[str, tuple[int, Any]]
    streams: dict[str, list[Any]]
    #: The status of each task that compaction has left.
    tasks: dict[str, str]


def check(journals: Sequence[Sequence[Record]], ending: Ending) -> list[Violation]:
    return [Violation(*problem) for problem in _Checker(journals, ending).problems()]


class _Checker:
    def __init__(self, journals: Sequence[Sequence[Record]], ending: Ending) -> None:
        self._journals, self._ending = journals, ending
        self._intents = {intent.tag: intent for intent in self._all(Intent)}
        self._outcomes = {outcome.tag: outcome for outcome in self._all(Outcome)}
        self._model = Model()
        #: The revision at which each tag is in the log.
        self._landed: dict[str, int] = {}

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from (("surprise", surprise.what) for surprise in self._all(Surprise))
        yield from self._replay()
        yield from self._model.problems
        yield from self._check_answers()
        yield from self._check_real_time()
        yield from self._check_watches()
        yield from self._check_ending()

    def _all(self, kind: type) -> Iterator[Any]:
        return (record for journal in self._journals for record in journal if type(record) is kind)

    def _replay(self) -> Iterator[tuple[str, str]]:
        """Each commit in the log was asked for, is whole, and is there once."""
        for revision, group in groupby(self._ending.log, attrgetter("revision")):
            events = list(group)
            tag, effects = events[0].reason, effects_of(events)
            intent = self._intents.get(tag) if effects else None
            if intent is not None:
                if tag in self._landed:
                    yield "once", f"{tag} landed at {self._landed[tag]} and at {revision}."
                self._landed[tag] = revision
                if sorted(effects) != sorted(intent.effects):
                    yield "atomic", f"{tag} asked for {intent.effects} and got {effects}."
            elif any(kind != "delete" for kind, _, _ in effects):  # the model checks expiries
                yield "atomic", f"Nobody asked for revision {revision}: {effects}."
            self._model.commit(events, intent)

    def _check_answers(self) -> Iterator[tuple[str, str]]:
        """What was acknowledged is there as it was told, and what was refused is not."""
        tokens = []
        for tag, outcome in self._outcomes.items():
            revision = self._landed.get(tag)
            if outcome.verdict == "refused" and revision is not None:
                yield "refused", f"{tag} was refused, yet landed at {revision}."
            elif outcome.verdict != "landed":
                continue
            elif revision is None or outcome.revision not in (None, revision):
                yield "durable", f"{outcome} was acknowledged, but the log has it at {revision}."
            elif self._model.first_from(revision, outcome.left) != revision:
                yield "durable", f"{outcome} does not match revision {revision}."
            elif outcome.token is not None:
                tokens.append((revision, outcome.token))
        for (_, earlier), (revision, token) in pairwise(sorted(tokens)):
            if token <= earlier:
                yield (
                    "fenced",
                    f"The lock of revision {revision} has token {token} after {earlier}.",
                )

    def _check_real_time(self) -> Iterator[tuple[str, str]]:
        """Each call takes effect at a revision no older than any call that ended before it."""
        calls: list[tuple[float, Seen | Intent]] = [(seen.start, seen) for seen in self._all(Seen)]
        calls += [(self._intents[tag].start, self._intents[tag]) for tag in self._landed]
        running: list[tuple[float, int]] = []
        known = 0
        for start, call in sorted(calls, key=itemgetter(0)):
            while running and running[0][0] < start:
                known = max(known, heapq.heappop(running)[1])
            if isinstance(call, Intent):
                revision, outcome = self._landed[call.tag], self._outcomes.get(call.tag)
                end = outcome.end if outcome and outcome.verdict == "landed" else math.inf
                if revision <= known:
                    yield "order", f"{call.tag} began after revision {known}, and got {revision}."
            elif (revision := self._place(call, 0 if call.is_past else known)) is not None:
                end = call.end
            else:
                if self._place(call, 0) is None:
                    yield "read", f"{call} matches no revision that the log has."
                else:
                    yield "order", f"{call} began after revision {known}, and is older."
                continue
            heapq.heappush(running, (end, revision))

    def _place(self, seen: Seen, oldest: int) -> int | None:
        """The first revision, from `oldest` on, that explains a read."""
        model = self._model
        revision = model.first_from(max(oldest, seen.revision or 0), seen.states)
        if revision is None or revision > model.revision or seen.revision not in (None, revision):
            return None
        logged = {key: model.values.get((key, seen.states[key])) for key in seen.values}
        return revision if logged == seen.values else None

    def _check_watches(self) -> Iterator[tuple[str, str]]:
        """A watch gives exactly the log, and gives up only where that is compacted."""
        logs: dict[str, list[Watched]] = {}
        for journal in self._journals:
            expected: Iterator[Watched] = iter(())
            reached = 0
            for record in journal:
                if type(record) is Watching:
                    if record.floor is not None and record.floor <= reached:
                        yield "watch", f"A watch at {reached} gave up at the floor {record.floor}."
                    reached = record.after
                    if record.path not in logs:
                        logs[record.path] = list(_watched(self._ending.log, record.path))
                    log = logs[record.path]
                    first = bisect_right(log, record.after, key=attrgetter("revision"))
                    expected = iter(log[first:])
                elif type(record) is Watched:
                    reached = record.revision
                    if record != (due := next(expected, None)):
                        yield "watch", f"A watch gave {record} where the log has {due}."
                        break

    def _check_ending(self) -> Iterator[tuple[str, str]]:
        model, ending = self._model, self._ending
        streams = {name: items for name, items in model.streams.items() if items}
        statuses = {task_id: task_state(status) for task_id, status in ending.tasks.items()}
        tasks = {name: task_state(task.status) for name, task in model.tasks.items()}
        for kind, stored, logged in (
            ("entry", ending.entries, model.entries),
            ("stream", {name: items for name, items in ending.streams.items() if items}, streams),
            ("task", tasks | statuses, tasks),
        ):
            for name in stored.keys() | logged.keys():
                if stored.get(name) != logged.get(name):
                    yield "read", f"In the end, the {kind} {name} is not what the log makes it."


def _watched(log: Iterable[Any], path: str) -> Iterator[Watched]:
    for event in log:
        if not path or (event.key is not None and covers(path, event.key)):
            yield Watched(event.revision, fingerprint(event))
