"""Each test runs in processes of its own, as OpenTelemetry's providers are global."""

import sys

import pytest

import swarmboard
from swarmboard.testing import Clock
from tests.support.processes import Child


def set_up_tracing():
    """Gives what lists the finished spans."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return lambda: [
        {
            "name": span.name,
            "id": span.context.span_id,
            "trace": span.context.trace_id,
            "parent": span.parent and span.parent.span_id,
            "error": span.status.description,
            **span.attributes,
        }
        for span in exporter.get_finished_spans()
    ]


def serve_one_kind(parent, url, kind):
    from opentelemetry import trace

    spans, tracer, swarm = set_up_tracing(), trace.get_tracer("test"), swarmboard.Swarm()

    async def hand_off(step):
        await step.handoff("write")

    def write(step):
        with tracer.start_as_current_span("model"):
            step.put("draft", 1)

    handlers = {"plan": lambda step: step.post("pass"), "pass": hand_off, "write": write}
    swarm.task(kind)(handlers.get(kind, lambda step: None))
    with swarmboard.connect(url) as board:
        if kind == "plan":
            with tracer.start_as_current_span("request"):
                board.post("plan")
        swarm.run(board, until_idle=True)
    return spans()


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_one_trace_runs_through_posts_handoffs_and_subscriptions_across_processes(url, board):
    board.subscribe("draft", "review")
    spans = []
    for kind in "plan", "pass", "write", "review":
        with Child(serve_one_kind, url, kind) as child:
            spans += child.result()
    names = {span["id"]: span["name"] for span in spans}
    assert {span["name"]: names.get(span["parent"]) for span in spans} == {
        "request": None,
        "step plan": "request",
        "step pass": "step plan",
        "step write": "step pass",
        "model": "step write",
        "step review": "step write",
    }
    assert len({span["trace"] for span in spans}) == 1
    assert (spans[-1]["swarmboard.key"], spans[-1]["swarmboard.task.depth"]) == ("draft", 3)


def run_with_mishaps(parent, url):
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    spans, reader, swarm = set_up_tracing(), InMemoryMetricReader(), swarmboard.Swarm()
    metrics.set_meter_provider(MeterProvider([reader]))

    def measure():
        (resource,) = reader.get_metrics_data().resource_metrics
        return {
            (metric.name, point.attributes.get("swarmboard.outcome")): getattr(
                point, "count", getattr(point, "value", None)
            )
            for scope in resource.scope_metrics
            if scope.scope.name == "swarmboard"
            for metric in scope.metrics
            for point in metric.data.data_points
        }

    @swarm.task("job", concurrency=1, timeout=100)
    def job(step):
        if step.context == "measure":
            return [measure()[f"swarmboard.queue.{name}", None] for name in ("depth", "age")]
        if step.context == "conflict" and not step.get("hot"):
            step.board.put("hot", 1, version=0)
        if step.context == "time out":
            clock.advance(100)
        return 1 / (step.context != "raise")

    with swarmboard.connect(url) as board, Clock(board) as clock:
        first = board.post("job", "measure")
        board.post_many("job", ["conflict", "raise", "time out"], max_attempts=1)
        board.post("job", "not ready", delay=1000)
        clock.advance(42)
        swarm.run(board, until_idle=True)
        return board.result(first.id), measure(), spans()


def test_spans_and_metrics_show_queues_conflicts_and_outcomes(url):
    with Child(run_with_mishaps, url) as child:
        queue, measured, spans = child.result()
    assert queue == [3, 42]
    by_outcome = {"completed": 2, "conflict": 1, "failed": 2}
    assert measured == {
        ("swarmboard.conflicts", None): 1,
        **{("swarmboard.steps", name): count for name, count in by_outcome.items()},
        **{("swarmboard.step.duration", name): count for name, count in by_outcome.items()},
    }
    assert [(span["swarmboard.outcome"], (span["error"] or "")[:12]) for span in spans] == [
        ("completed", ""),
        ("conflict", ""),
        ("completed", ""),
        ("failed", "ZeroDivision"),
        ("failed", "TimeoutError"),
    ]
    assert spans[1]["swarmboard.contested_key"] == "hot"


def run_without_an_sdk(parent):
    swarm = swarmboard.Swarm()
    swarm.task("job")(lambda step: None)
    with swarmboard.connect(":memory:") as board:
        board.post("job")
        swarm.run(board, until_idle=True)
        imported_by_us = "opentelemetry" in sys.modules
        import opentelemetry.metrics
        import opentelemetry.trace  # noqa: F401

        board.post("job")
        swarm.run(board, until_idle=True)
    return imported_by_us, "swarmboard.swarm.otel" in sys.modules


def test_nothing_is_loaded_unless_the_program_has_set_up_a_provider():
    with Child(run_without_an_sdk) as child:
        assert child.result() == (False, False)
