"""What differs between async and sync code. `async_x` becomes `x` in the sync client."""

import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, ParamSpec, TypeVar

from swarmboard.engine.lazy import asyncio

T = TypeVar("T")
P = ParamSpec("P")
AsyncContext = TypeVar("AsyncContext", bound=AbstractAsyncContextManager[Any])
Context = TypeVar("Context", bound=AbstractContextManager[Any])

sleep = time.sleep


async def async_sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)


async def async_off_loop(blocking: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.to_thread(blocking, *args, **kwargs)


def off_loop(blocking: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return blocking(*args, **kwargs)


async def async_resolved(result: T | Awaitable[T]) -> T:
    """What a user's function returned, awaited if the function was async."""
    return await result if inspect.isawaitable(result) else result


def resolved(result: T | Awaitable[T]) -> T:
    return asyncio.run(async_resolved(result)) if inspect.isawaitable(result) else result


def async_entered(context: AsyncContext) -> AsyncContext:
    """Async code enters it by `async with` or `await`. Sync code gets it entered."""
    return context


def entered(context: Context) -> Context:
    context.__enter__()
    return context


class Opening(Generic[AsyncContext]):
    """A call that can be awaited, or used in `async with` as it is."""

    def __init__(self, call: Coroutine[Any, Any, AsyncContext]) -> None:
        self._call = call

    def __await__(self) -> Generator[Any, None, AsyncContext]:
        return self._call.__await__()

    async def __aenter__(self) -> AsyncContext:
        self._opened = await self._call
        await self._opened.__aenter__()
        return self._opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)


def opening(
    function: Callable[P, Coroutine[Any, Any, AsyncContext]],
) -> Callable[P, Opening[AsyncContext]]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Opening[AsyncContext]:
        return Opening(function(*args, **kwargs))

    return call
