"""A function that serves a kind of task."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Handler:
    kind: str
    function: Callable[[Any], Any]
    agent: str
    concurrency: int
    timeout: float | None
    lease: float
    is_async: bool


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Callable[..., Any]) -> bool:
    """Also true behind a decorator's plain wrapper, and for an object with an async call."""
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.iscoroutinefunction, candidates))
