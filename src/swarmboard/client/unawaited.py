"""Catches a forgotten `await` on a transaction, an easy slip where `put` and `post` take none.

Unnoticed, it turns a rollback into a commit, a failure into a success, a question into a yes.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from swarmboard.model.errors import Invalid


class Call(Coroutine[Any, Any, Any]):
    """A coroutine that has no truth value, and stays in `unstarted` until it is run or closed."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], unstarted: set["Call"]) -> None:
        self._coroutine, self._unstarted = coroutine, unstarted
        unstarted.add(self)

    def __bool__(self) -> bool:
        raise self.forgotten()

    def __getattr__(self, name: str) -> Any:
        """Event loops and debuggers look at `cr_frame` and the like."""
        if not hasattr(self._coroutine, name):
            raise AttributeError(f"`{self.__name__}` was not awaited, so it has no `{name}` yet.")
        return getattr(self._coroutine, name)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._started().__await__()

    def send(self, value: Any) -> Any:
        return self._started().send(value)

    def throw(self, *error: Any) -> Any:
        return self._started().throw(*error)

    def close(self) -> None:
        self._started().close()

    def forgotten(self) -> Invalid:
        self.close()
        name = self.__name__
        return Invalid(f"`{name}` was not awaited, so it did nothing. Put `await` before the call.")

    def _started(self) -> Coroutine[Any, Any, Any]:
        self._unstarted.discard(self)
        return self._coroutine


class MustAwait:
    """The public async methods that a subclass defines return a `Call`."""

    _unstarted: set[Call] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if inspect.iscoroutinefunction(method) and not name.startswith("_"):
                setattr(cls, name, _tracked(method))

    def _check_all_awaited(self) -> None:
        if self._unstarted:
            raise next(iter(self._unstarted)).forgotten()


def _tracked(method: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Call]:
    @functools.wraps(method)
    def call(self: MustAwait, /, *args: Any, **kwargs: Any) -> Call:
        if self._unstarted is None:
            self._unstarted = set()
        return Call(method(self, *args, **kwargs), self._unstarted)

    return call
