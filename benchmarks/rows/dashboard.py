"""Each screen of the dashboard, on the small and the large board of `growth`.

Chromium opens the screen once, to learn which requests it makes. The figure is the time that the
server takes to answer them all after the board has changed, as it does on each live update.
Drawing is left out: it is the same on both boards, and would only hide a difference.
"""

import http.client
import statistics
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import swarmboard
from benchmarks.model import DATABASES, Figure, Growth, Run
from benchmarks.rows.growth import LARGE, SMALL, on_board
from benchmarks.workload import Stopwatch, expect
from devtools.programs import chromium
from swarmboard.server import create_app
from tests.support.servers import TOKEN, serving

WARM_UP, UPDATES = 10, 60
#: Each screen's address, and something that it shows once all of it has loaded.
SCREENS = {
    "overview": ("overview", ".meters"),
    "state": ("state?key=entries/1", ".tree ul a"),
    "state-past": ("state?key=rare/1&at={revision}", ".tree ul a"),
    "tasks": ("tasks", "tbody tr"),
    "tasks-filtered": ("tasks?status=COMPLETED&kind=work", "tbody tr"),
    "task": ("tasks?id=rare", ".node"),
    "task-with-dependents": ("tasks?id=gate", ".node"),
    "why": ("why?key=rare/1", ".node"),
    "locks": ("locks", ".empty"),
    "questions": ("questions", ".empty"),
    "streams": ("streams?name=stream", ".bubble"),
    "log": ("log", ".feed"),
}


def _requests_of(address: str, screen: str, shown: str) -> list[str]:
    from playwright.sync_api import sync_playwright

    made, path = [], chromium()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path).new_page()
        page.on("request", lambda request: made.append(request.url.removeprefix(address)))
        page.goto(f"{address}/?token={TOKEN}#/{screen}")
        page.wait_for_selector(shown)
        page.wait_for_selector("[aria-busy]", state="detached")
        expect(page.get_by_role("alert").all_inner_texts(), [], "errors on the screen")
    reads = (path for path in dict.fromkeys(made) if path.startswith(("/ui/", "/v1/")))
    return [path for path in reads if not path.startswith("/v1/follow")]


@contextmanager
def _served(run: Run) -> Iterator[tuple[str, http.client.HTTPConnection]]:
    with (
        serving(create_app(run.url, token=TOKEN, mcp=False)) as address,
        closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection,
    ):
        yield address, connection


def _milliseconds(connection: http.client.HTTPConnection, paths: list[str]) -> float:
    with Stopwatch() as watch:
        for path in paths:
            connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
            reply = connection.getresponse()
            reply.read()
            expect(reply.status, 200, f"the status of {path}")
    return watch.seconds * 1000


def update(run: Run, name: str) -> float:
    screen, shown = SCREENS[name]
    with swarmboard.connect(run.url, agent="bench") as board, _served(run) as (address, connection):
        # A browser is slow to start, so each board's later runs use what the first found.
        found = run.folder / f"{name}.requests"
        if not found.exists():
            requests = _requests_of(address, screen.format(revision=board.revision()), shown)
            found.write_text("\n".join(requests))
        paths = found.read_text().split("\n")
        times = []
        for _ in range(run.scaled(WARM_UP) + run.scaled(UPDATES)):
            board.claim(id=board.post("work").id).complete()
            times.append(_milliseconds(connection, paths))
    return statistics.median(times[run.scaled(WARM_UP) :])


def first_count(run: Run) -> float:
    with _served(run) as (_, connection):
        return _milliseconds(connection, ["/ui/counts"])


ROWS = [
    row
    for database in DATABASES
    for row in [
        *(
            Growth(
                name=f"dashboard-{name}",
                work=f"Answer the dashboard's screen: {name.replace('-', ' ')}",
                database=database,
                ours=on_board(LARGE, update, name=name),
                baseline=on_board(SMALL, update, name=name),
                unit="ms",
                limit=1.5,
                timeout=3600,
            )
            for name in SCREENS
        ),
        Figure(
            name="dashboard-first-count",
            work="Count the large board's tasks, once after the server starts",
            database=database,
            ours=on_board(LARGE, first_count),
            unit="ms",
            timeout=3600,
        ),
    ]
]
