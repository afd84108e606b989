"""The `demo` command."""

import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from swarmboard.client.sync.board import Board

#: Slow enough to watch.
_UI_PACE = 0.3


@click.command()
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--url", help="A database or server to add a board to.  [default: a temporary file]")
@click.option("--workers", default=4, show_default=True, help="How many worker processes.")
@click.option(
    "--pace",
    type=float,
    metavar="SECONDS",
    help=f"Make each step this much slower.  [default: 0, or {_UI_PACE} with --ui]",
)
@click.option("--ui", is_flag=True, help="Open the dashboard on it, and serve that until Ctrl-C.")
def demo(folder: Path | None, url: str | None, workers: int, pace: float | None, ui: bool) -> None:
    """Watch a swarm review Python files and survive a killed worker.

    A planner posts a task for each file in FOLDER (by default, Swarmboard's own source). Scanners
    hand their findings to reviewers, who add them to one report. The demo has a new board of its
    own, and only reads the files.

    \b
    swarmboard demo
    swarmboard demo --ui
    swarmboard demo src --url postgresql://localhost/mydb
    """
    from swarmboard.client.connecting import names_a_server
    from swarmboard.demo import run_demo

    # Not $SWARMBOARD_URL: only a database that is named gets the demo's board.
    url = url or click.get_current_context().find_root().params["url"]
    if ui and url is not None and names_a_server(url):
        raise click.UsageError("--ui needs a database. That server has a dashboard of its own.")
    if pace is None:
        pace = _UI_PACE if ui else 0
    run_demo(url, folder, workers=workers, pace=pace, viewer=_dashboard if ui else None)


@contextmanager
def _dashboard(database: str, board: "Board") -> Iterator[None]:
    """Serve the board during the block, and after it until Ctrl-C."""
    from swarmboard.client.tokens import create_token, new_secret, revoke_token
    from swarmboard.model.extras import needs_extra

    with needs_extra("server"):
        from swarmboard.server import create_app, running

    server = running.Server(create_app(database, board=board.name, token=new_secret(), mcp=False))
    with running.listen("127.0.0.1", 0) as listener:
        # Other users may see the browser's command line, so this token opens no other board.
        secret, token = create_token(board, "dashboard")
        link = running.sign_in_link(f"http://127.0.0.1:{listener.getsockname()[1]}", secret)
        serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
        serving.start()
        try:
            click.echo(f"Dashboard: {link}")
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
            yield
            with suppress(KeyboardInterrupt):
                click.echo(f"\nThe dashboard stays open until Ctrl-C: {link}")
                threading.Event().wait()
        finally:
            server.should_exit = True
            serving.join()
            revoke_token(board, token.id)
