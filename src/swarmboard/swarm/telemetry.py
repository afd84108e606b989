"""Where a run reports its steps: to OpenTelemetry if the program has set that up, else nowhere."""

import sys
from collections.abc import Callable
from typing import Any

from swarmboard.engine.backend import Backend
from swarmboard.model.results import Task
from swarmboard.rules.command import Command
from swarmboard.swarm.handler import Handler


class Telemetry:
    """Reports nothing."""

    def instrument(self, handler: Handler) -> Callable[[Any], Any]:
        """What to call for each of the handler's steps."""
        return handler.function

    def record(self, task: Task, outcome: str, answer: Any, ending: Command[Any] | None) -> None:
        """Report how the step of this claimed task has ended."""

    def close(self) -> None:
        """The run is over."""


def telemetry_for(backend: Backend, handlers: list[Handler]) -> Telemetry:
    if _has_provider("trace", "get_tracer_provider") or _has_provider(
        "metrics", "get_meter_provider"
    ):
        from swarmboard.swarm.otel import OpenTelemetry

        return OpenTelemetry(backend, [handler.kind for handler in handlers])
    return Telemetry()


def _has_provider(signal: str, getter: str) -> bool:
    """Many libraries import the API. Only a provider from outside it, an SDK's, records."""
    api = f"opentelemetry.{signal}"
    get_provider = getattr(sys.modules.get(api), getter, None)
    return get_provider is not None and not type(get_provider()).__module__.startswith(api)
