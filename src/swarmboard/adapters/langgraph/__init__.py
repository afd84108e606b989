"""LangGraph's checkpointer and long-term store, on a board."""

from swarmboard.model.extras import needs_extra

with needs_extra("langgraph"):
    from swarmboard.adapters.langgraph.saver import BoardSaver
    from swarmboard.adapters.langgraph.store import BoardStore

__all__ = ["BoardSaver", "BoardStore"]
