"""The `swarmboard` command."""

from swarmboard.cli.root import main

__all__ = ["main"]
