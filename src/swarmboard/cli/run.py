"""The `run` command."""

import logging

import click

from swarmboard.cli.options import board_option, url_option


@click.command()
@click.argument("target", metavar="APP:SWARM")
@click.option(
    "--processes", "-p", default=1, show_default=True, help="How many workers to keep running."
)
@url_option
@board_option
@click.option(
    "--grace",
    type=float,
    metavar="SECONDS",
    help="How long running steps get to finish on a stop.  [default: the swarm's, 30]",
)
def run(target: str, processes: int, url: str | None, board: str, grace: float | None) -> None:
    """Run a swarm in worker processes, and restart any that die.

    APP is a module or a .py file, and SWARM the name of a Swarm in it. On SIGTERM or Ctrl-C,
    running steps get the grace period and their tasks are then freed. A second signal frees them
    at once.

    \b
    swarmboard run app:swarm --processes 4
    """
    from swarmboard.swarm.logs import log_to_standard_error
    from swarmboard.swarm.supervisor import StartFailed, logger, supervise

    log_to_standard_error()
    logger.setLevel(logging.INFO)
    try:
        supervise(target, processes=processes, url=url, board=board, grace=grace)
    except StartFailed as error:
        raise click.ClickException(str(error)) from None
