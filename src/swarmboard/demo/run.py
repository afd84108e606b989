"""The demo from start to end: post the plan, follow the log, kill a worker, show the result."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from swarmboard.client.connecting import connect
from swarmboard.client.sync.board import Board
from swarmboard.demo.agents import LEASE
from swarmboard.demo.checks import python_files
from swarmboard.demo.crew import Crew
from swarmboard.demo.display import progress_bars, show_agents, show_report, show_takeover
from swarmboard.model.checks import check_integer, check_seconds
from swarmboard.model.errors import Invalid
from swarmboard.model.printing import printable
from swarmboard.model.results import Document, Event

OWN_SOURCE = Path(__file__).parent.parent
MOST_WORKERS = 32
DOOMED = 1


def run_demo(
    url: str | None = None,
    folder: Path | None = None,
    *,
    workers: int = 4,
    pace: float = 0,
    board: str | None = None,
    console: Console | None = None,
    viewer: Callable[[str, Board], AbstractContextManager[object]] | None = None,
) -> Document:
    """Review a folder with `workers` processes, and return the entries that they left.

    It works on a new board, named `board` if given, and without `url` in a temporary database.
    Each scan and review takes `pace` seconds longer, as a model call would.
    `viewer(database, board)` is entered before the work starts, and left while the board is open.
    """
    console = console or Console(markup=False, emoji=False, highlight=False)
    folder = (folder or OWN_SOURCE).resolve()
    name = board or f"demo-{secrets.token_hex(4)}"
    check_integer(workers, "number of workers", 2, MOST_WORKERS)
    check_seconds(pace, "pace")
    if not any(python_files(folder)):
        raise Invalid(f"{str(folder)!r} is not a folder with Python files in it.")
    if url is not None and url.endswith(":memory:"):
        raise Invalid("The demo's processes cannot share a board in memory. Leave out the URL.")

    with ExitStack() as stack:
        database = url or str(Path(stack.enter_context(TemporaryDirectory()), "demo.db"))
        shared = stack.enter_context(connect(database, board=name, agent="demo"))
        if shared.revision():
            raise Invalid(f"The demo needs a new board, and {name!r} is in use.")
        if viewer is not None:
            stack.enter_context(viewer(database, shared))
        console.print(f"{workers} worker processes review {printable(str(folder))}", markup=False)
        with Crew(database, name, folder, pace) as crew:
            taken_over = _supervise(shared, crew, workers, console)
        document = shared.document()
        show_report(console, document)
        show_agents(console, shared.log())
        show_takeover(console, taken_over, shared.attempts(taken_over))
    if url is not None:
        console.print(f"\nIt is all on the board {printable(name)}.", markup=False)
    return document


def _supervise(board: Board, crew: Crew, workers: int, console: Console) -> str:
    """Follow the log until every file is reviewed. Returns the task of the worker that it kills."""
    plan = board.post("plan", id="plan", reason="review the folder")
    crew.start(DOOMED, doomed=True)
    files = reviewed = 0
    held, killed = "", False
    with progress_bars(console) as bars:
        scanning, reviewing = bars.add_task("Scanned"), bars.add_task("Reviewed")
        for event in _follow(board, crew):
            if event.type == "task.failed":
                board.result(str(event.task))  # raises TaskFailed, with the cause
            elif event.type == "task.completed" and event.task == plan.id:
                files = board.result(plan.id)
                bars.update(scanning, total=files)
                bars.update(reviewing, total=files)
            elif event.type == "note" and not held:
                # The others start only now, so that the doomed worker is sure to hold a task.
                held = str(event.task)
                for number in range(DOOMED + 1, workers + 1):
                    crew.start(number)
            elif event.type == "task.handed_off":
                bars.advance(scanning)
            elif event.type == "task.completed":
                reviewed += 1
                bars.advance(reviewing)

            if held and not killed and reviewed >= files // 2:
                crew.kill(DOOMED)
                killed = True
                news = f"Killed worker {DOOMED} while it held {held}. Its lease is {LEASE} s."
                console.print(news, style="red", markup=False)
            if killed and reviewed == files:
                break
    return held


def _follow(board: Board, crew: Crew) -> Iterator[Event]:
    """Every event of the board, for as long as some worker is alive to cause more."""
    cursor: int | str = 0
    while True:
        for event in board.watch(after=cursor, timeout=0.5):
            cursor = event.cursor
            yield event
        crew.check_alive()
