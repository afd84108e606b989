"""A swarm of worker processes that reviews Python files, and survives the death of one."""

from swarmboard.demo.run import run_demo

__all__ = ["run_demo"]
