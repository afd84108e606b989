"""Run things beside a test, in its own process."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

from tests.support.waiting import PATIENCE


def in_thread(function, *args, **kwargs):
    """Start a call and return its Future. A call that hangs does not keep the test run alive."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def race_threads(count, function):
    """Call `function(index)` in `count` threads at the same instant, and return the results."""
    start = threading.Barrier(count)

    def run(index):
        start.wait(PATIENCE)
        return function(index)

    futures = [in_thread(run, index) for index in range(count)]
    return [future.result(PATIENCE) for future in futures]


def let_the_writer_leave(board):
    """Until its idle thread has left, it may take what a test queues."""
    if thread := board._backend._writer._thread:
        thread.join(PATIENCE)


@contextmanager
def running(swarm, board, **options):
    """Serve a swarm in a thread for the block. Gives the Future of what `run` returns."""
    run = in_thread(swarm.run, board, **options)
    try:
        yield run
    finally:
        # A stop may come before the thread has begun to run, so repeat it.
        for _ in range(PATIENCE * 10):
            if run.done():
                break
            swarm.stop(grace=0)
            try:
                run.exception(0.1)
            except TimeoutError:
                continue
        run.result(0)
