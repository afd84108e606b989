"""Throughput, conflicts and contested keys, from the end of the log."""

from collections import Counter, defaultdict

from msgspec import Struct

from swarmboard.engine.reader import Query, Reader
from swarmboard.model.values import decode

WINDOW = 5000
_FEWEST_BARS, _MOST_BARS = 20, 50
_MOST_CONTESTED = 6
_SECOND = 1_000_000
_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600, 86_400, 7 * 86_400]
_SERIES = {
    "task.completed": "completed",
    "task.handed_off": "handed_off",
    "task.retrying": "failed",
    "task.failed": "failed",
    "task.conflict": "conflicts",
    "task.blocked": "blocked",
}
_LATEST = """
SELECT time, type, agent, CASE WHEN type IN ('task.conflict', 'task.blocked') THEN value END
FROM swarmboard.log WHERE board = $1 ORDER BY revision DESC, seq DESC LIMIT $2
"""


class Contested(Struct, frozen=True):
    key: str
    #: How many steps were set back by a change to it or a lock on it.
    count: int
    agents: list[str]


class Activity(Struct, frozen=True):
    #: When the first bar starts, and how long each is, in seconds.
    start: int
    step: int
    series: dict[str, list[int]]
    contested: list[Contested]


class Recent(Query[Activity]):
    """What the latest events tell, so that its cost is the same on any board."""

    def run(self, reader: Reader) -> Activity:
        events = reader.timely_rows(_LATEST, WINDOW)
        now = reader.head.now // _SECOND
        times = [time // _SECOND for time, *_ in events]
        start, step, bars = _axis(min(times, default=now), max(times, default=now), now)
        series = {name: [0] * bars for name in _SERIES.values()}
        setbacks: Counter[str] = Counter()
        rivals: defaultdict[str, set[str]] = defaultdict(set)
        for time, (_, kind, agent, report) in zip(times, events, strict=True):
            if kind in _SERIES and time >= start:
                series[_SERIES[kind]][(time - start) // step] += 1
            if report is not None and (key := (lost := decode(report))["key"]) is not None:
                setbacks[key] += 1
                rivals[key].update(filter(None, (agent, lost["agent"])))
        most = setbacks.most_common(_MOST_CONTESTED)
        contested = [Contested(key, count, sorted(rivals[key])) for key, count in most]
        return Activity(start, step, series, contested)


def _axis(first: int, last: int, now: int) -> tuple[int, int, int]:
    """The start, length and number of the bars. They end now, unless the board has gone quiet."""
    end = max(last, now) if now - last <= max(last - first, _MOST_BARS) else last
    step = next((step for step in _STEPS if end // step - first // step < _MOST_BARS), _STEPS[-1])
    bars = min(max(end // step - first // step + 1, _FEWEST_BARS), _MOST_BARS)
    return (end // step - bars + 1) * step, step, bars
