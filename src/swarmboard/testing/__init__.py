"""Test a swarm without sleeping: a clock that moves by hand, and pytest fixtures."""

from typing import TYPE_CHECKING, Any

__all__ = ["Clock"]

if TYPE_CHECKING:
    from swarmboard.testing.clock import Clock
else:
    # pytest imports this package in every project that has Swarmboard installed.
    def __getattr__(name: str) -> Any:
        if name != "Clock":
            raise AttributeError(f"module 'swarmboard.testing' has no attribute {name!r}")
        from swarmboard.testing.clock import Clock

        return Clock
