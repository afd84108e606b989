"""Carries the current OpenTelemetry span to the tasks that a write causes."""

import sys

from msgspec.structs import replace

from swarmboard.rules.command import Caller


def traced(by: Caller) -> Caller:
    # A program that has not imported OpenTelemetry has no span, and pays nothing here.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_current_span"):
        return by
    span = trace.get_current_span().get_span_context()
    if not span.is_valid:
        return by
    return replace(by, trace=f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}")
