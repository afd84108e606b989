"""Counts and timings in Prometheus's text format."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from starlette.types import Scope

from swarmboard.model.results import TaskCount

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

_Samples = Iterable[tuple[str, dict[str, object], float]]


class Metrics:
    def __init__(self) -> None:
        #: The watches and waits that are open.
        self.waiting = 0
        self._requests: Counter[tuple[str, int]] = Counter()
        self._timings: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (len(_BUCKETS) + 1))
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        # Only a route names an operation, so callers cannot add labels.
        operation = scope.get("swarmboard.operation", "other")
        self._requests[operation, status] += 1
        self._timings[operation][bisect_left(_BUCKETS, seconds)] += 1
        self._seconds[operation] += seconds

    def text(self, board: str, revision: int, tasks: list[TaskCount]) -> str:
        requests: _Samples = (
            ("", {"operation": operation, "status": status}, count)
            for (operation, status), count in sorted(self._requests.items())
        )
        counts: _Samples = (
            ("", {"board": board, "kind": each.kind, "status": each.status}, each.count)
            for each in tasks
        )
        families: list[tuple[str, str, str, _Samples]] = [
            ("requests_total", "counter", "Requests answered.", requests),
            ("request_seconds", "histogram", "Time until a reply starts.", self._histograms()),
            ("waiting", "gauge", "Open watches and waits.", [("", {}, self.waiting)]),
            ("revision", "gauge", "The newest revision.", [("", {"board": board}, revision)]),
            ("tasks", "gauge", "Tasks by kind and status.", counts),
        ]
        return "".join(line for family in families for line in _lines(*family))

    def _histograms(self) -> _Samples:
        for operation, counts in sorted(self._timings.items()):
            for bound, total in zip((*_BUCKETS, "+Inf"), accumulate(counts), strict=True):
                yield "_bucket", {"operation": operation, "le": bound}, total
            yield "_sum", {"operation": operation}, self._seconds[operation]
            yield "_count", {"operation": operation}, sum(counts)


def _lines(name: str, kind: str, description: str, samples: _Samples) -> Iterator[str]:
    yield f"# HELP swarmboard_{name} {description}\n# TYPE swarmboard_{name} {kind}\n"
    for suffix, labels, value in samples:
        pairs = ",".join(f'{key}="{str(text).translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"swarmboard_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value}\n"
