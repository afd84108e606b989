"""A span for each step, and metrics of steps and queues."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from weakref import WeakSet

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from swarmboard.client.step_state import StepState
from swarmboard.client.tracing import traced
from swarmboard.engine.backend import Backend
from swarmboard.engine.queries.backlog import Backlogs
from swarmboard.model.errors import Error, task_error_in
from swarmboard.model.results import Task
from swarmboard.rules.command import Command
from swarmboard.rules.steps import Fail, SetBack
from swarmboard.swarm.handler import Handler
from swarmboard.swarm.telemetry import Telemetry

logger = logging.getLogger("swarmboard")


class OpenTelemetry(Telemetry):
    def __init__(self, backend: Backend, kinds: list[str]) -> None:
        self.backend, self.kinds = backend, kinds
        #: By the identity of the claimed task, as one task can be in two steps after a timeout.
        self._open: dict[int, tuple[Task, trace.Span, float]] = {}
        _runs.add(self)

    def instrument(self, handler: Handler) -> Callable[[Any], Any]:
        def run(step: StepState) -> Any:
            with self._within_span(step):
                step._by = traced(step._by)
                return handler.function(step)

        async def run_async(step: StepState) -> Any:
            with self._within_span(step):
                step._by = traced(step._by)
                return await handler.function(step)

        return run_async if handler.is_async else run

    def record(self, task: Task, outcome: str, answer: Any, ending: Command[Any] | None) -> None:
        labels = self.labels(task.kind)
        if outcome == "conflict":
            _conflicts.add(1, labels)
        labels = {**labels, "swarmboard.outcome": outcome}
        _steps.add(1, labels)
        if opened := self._open.pop(id(task), None):
            _, span, started = opened
            _durations.record(time.monotonic() - started, labels)
            _end_span(span, outcome, answer, ending)

    def close(self) -> None:
        _runs.discard(self)
        while self._open:
            _, (_, span, _) = self._open.popitem()
            _end_span(span, "lost", None, None)

    def labels(self, kind: str) -> dict[str, str]:
        return {"swarmboard.board": self.backend.board_name, "swarmboard.kind": kind}

    def _within_span(self, step: StepState) -> AbstractContextManager[trace.Span]:
        """The span outlasts the handler, so that it covers the commit and knows the outcome."""
        claimed = step._claimed
        task = claimed.task
        attributes: dict[str, str | int] = {
            **self.labels(task.kind),
            "swarmboard.agent": step._by.agent,
            "swarmboard.task.id": task.id,
            "swarmboard.task.root": task.root,
            "swarmboard.task.depth": task.depth,
            "swarmboard.task.attempt": task.attempts,
        }
        if claimed.key is not None:
            attributes["swarmboard.key"] = claimed.key
        cause = _propagator.extract({"traceparent": claimed.trace or ""}, Context())
        span = _tracer.start_span(f"step {task.kind}", cause, trace.SpanKind.CONSUMER, attributes)
        self._open[id(task)] = task, span, time.monotonic()
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def _end_span(span: trace.Span, outcome: str, answer: Any, ending: Command[Any] | None) -> None:
    span.set_attribute("swarmboard.outcome", outcome)
    if outcome in ("conflict", "blocked"):
        paths = ending.paths if isinstance(ending, SetBack) else [getattr(answer, "key", None)]
        if paths and paths[0] is not None:
            span.set_attribute("swarmboard.contested_key", paths[0])
    if isinstance(ending, Fail):
        details = {"exception.message": ending.error, "exception.stacktrace": ending.traceback}
        span.add_event("exception", {name: text for name, text in details.items() if text})
        span.set_status(trace.StatusCode.ERROR, ending.error)
    elif outcome in ("failed", "retried", "lost"):
        span.set_status(trace.StatusCode.ERROR, task_error_in(answer) or outcome)
    span.end()


def _observe(measure: str, options: CallbackOptions) -> Iterator[Observation]:
    for run in list(_runs):
        try:
            backlogs = run.backend.call(Backlogs(run.kinds))
        except Error as error:
            logger.debug("The queues could not be measured: %s", error)
            continue
        for kind, backlog in backlogs.items():
            yield Observation(getattr(backlog, measure), run.labels(kind))


# A gauge cannot be removed, so a process has one set of instruments for all its runs.
_runs: WeakSet[OpenTelemetry] = WeakSet()
_propagator = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("swarmboard")
_meter = metrics.get_meter("swarmboard")
_steps = _meter.create_counter("swarmboard.steps", "{step}", "Steps that have ended.")
_conflicts = _meter.create_counter("swarmboard.conflicts", "{step}", "Steps that met a conflict.")
_durations = _meter.create_histogram(
    "swarmboard.step.duration",
    "s",
    "From a handler's start to the end of its step.",
    explicit_bucket_boundaries_advisory=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000],
)
_meter.create_observable_gauge(
    "swarmboard.queue.depth", [partial(_observe, "depth")], "{task}", "Tasks that are ready."
)
_meter.create_observable_gauge(
    "swarmboard.queue.age", [partial(_observe, "age")], "s", "The age of the oldest ready task."
)
