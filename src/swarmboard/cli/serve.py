"""The `serve` command."""

from typing import Any

import click

from swarmboard import server
from swarmboard.cli.options import board_option, url_option

_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@url_option
@board_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=server.DEFAULT_PORT, show_default=True, help="Its port. 0 picks a free one."
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A DNS name to answer to, besides localhost. May be repeated.",
)
@click.option("--certificate", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option("--key", type=_FILE, help="The certificate's private key, if in a file of its own.")
def serve(url: str | None, **options: Any) -> None:
    """Serve the HTTP API, the dashboard and MCP.

    Every request needs a token. The server's own is $SWARMBOARD_TOKEN, or else a new one, which is
    printed. `swarmboard token` makes narrower ones for agents.
    """
    from swarmboard.swarm.logs import log_to_standard_error

    log_to_standard_error()
    server.serve(url, **options)
