"""The HTTP server: the declared operations behind tokens, with the dashboard and MCP."""

from typing import TYPE_CHECKING, Any

from swarmboard.model.extras import needs_extra

if TYPE_CHECKING:
    from swarmboard.server.app import create_app
    from swarmboard.server.running import serve

__all__ = ["create_app", "serve"]

DEFAULT_PORT = 8765


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that MCP over stdio does not need the `server` extra.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("server"):
        from swarmboard.server import app, running
    return getattr(app if name == "create_app" else running, name)
