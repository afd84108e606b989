"""Spans and metrics for a run."""

from collections.abc import Callable
from typing import Any

from swarmboard.engine.backend import Backend
from swarmboard.model.results import Task
from swarmboard.swarm.handler import Handler


class Telemetry:
    def __init__(self, backend: Backend, handlers: list[Handler]) -> None:
        pass

    def instrument(self, handler: Handler) -> Callable[[Any], Any]:
        return handler.function

    def record(self, task: Task, outcome: str) -> None:
        pass

    def close(self) -> None:
        pass
