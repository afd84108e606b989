"""A Swarmboard server in a process of its own, for the sides that go over HTTP."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import Response
from starlette.routing import Route

from benchmarks.model import Run
from benchmarks.workload import FORK
from swarmboard.server import create_app, running

TOKEN = "benchmark"


async def _nothing(request: object) -> Response:
    return Response()


@contextmanager
def served(run: Run) -> Iterator[int]:
    """The port of a server that runs as `serve` does, with a route `/empty` before the others."""

    def serve() -> None:
        app = create_app(run.url, token=TOKEN, mcp=False)
        app.router.routes.insert(0, Route("/empty", _nothing, methods=["GET", "PUT"]))
        running.Server(app).take_over(listener)

    with running.listen("127.0.0.1", 0) as listener:
        process = FORK.Process(target=serve)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()
            process.join()


def address(port: int) -> str:
    """What a client connects to."""
    return f"http://127.0.0.1:{port}/?token={TOKEN}"
