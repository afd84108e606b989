"""The `mcp` command."""

import os
from pathlib import Path

import click

from swarmboard.cli.options import board_option, url_option
from swarmboard.model.extras import needs_extra


@click.command()
@url_option
@board_option
@click.option(
    "--agent",
    envvar="SWARMBOARD_AGENT",
    show_envvar=True,
    help="Who the log shows.  [default: CLIENT@WORKTREE]",
)
@click.option(
    "--directory",
    "-C",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run as if started there, for a client that starts elsewhere.",
)
def mcp(url: str | None, board: str, agent: str | None, directory: Path | None) -> None:
    """Serve MCP tools to a coding agent, on standard input and output.

    All worktrees of a git repository share one board.
    """
    with needs_extra("mcp"):
        from swarmboard.server.mcp.stdio import serve_stdio

    if directory is not None:
        os.chdir(directory)
    serve_stdio(url, board=board, agent=agent)
