"""The board as MCP tools: on standard input and output, and at `/mcp` on the server."""

from swarmboard.server.mcp.http import mount
from swarmboard.server.mcp.stdio import local_server

__all__ = ["local_server", "mount"]
