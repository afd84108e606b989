"""The `demo` command."""

from pathlib import Path

import click


@click.command()
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--url", help="A database or server to add a board to.  [default: a temporary file]")
@click.option("--workers", default=4, show_default=True, help="How many worker processes.")
@click.option("--pace", default=0.0, metavar="SECONDS", help="Make each step this much slower.")
def demo(folder: Path | None, url: str | None, workers: int, pace: float) -> None:
    """Watch a swarm review Python files and survive a killed worker.

    A planner posts a task for each file in FOLDER (by default, Swarmboard's own source). Scanners
    hand their findings to reviewers, who add them to one report. The demo has a new board of its
    own, and only reads the files.

    \b
    swarmboard demo
    swarmboard demo src --url postgresql://localhost/mydb
    """
    from swarmboard.demo import run_demo

    run_demo(url, folder, workers=workers, pace=pace)
