"""Wait for a condition instead of sleeping."""

import asyncio
import inspect
import time

# Seconds after which something that must happen counts as never. Generous, for loaded machines.
PATIENCE = 45
POLL = 0.01


def wait_until(condition, timeout=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check(deadline, condition)
        time.sleep(POLL)
    return value


async def await_until(condition, timeout=PATIENCE):
    """`wait_until` for async tests. The condition may be sync or async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        _check(deadline, condition)
        await asyncio.sleep(POLL)


def wait_for_status(board, task_id, status):
    """Return the task once it has that status."""
    return wait_until(lambda: (task := board.task(task_id)).status == status and task)


def _check(deadline, condition):
    if time.monotonic() > deadline:
        raise AssertionError(f"Gave up waiting for {condition}")
