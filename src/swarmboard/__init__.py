"""A blackboard for agent swarms: versioned state, locks, tasks and a log, in one database."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmboard.api import *  # noqa: F403
else:
    # Loaded on first use, so that the command line starts quickly.
    def __getattr__(name: str) -> Any:
        api = importlib.import_module("swarmboard.api")
        if name == "__all__" or name in api.__all__:
            globals()[name] = value = getattr(api, name)
            return value
        raise AttributeError(f"module 'swarmboard' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *importlib.import_module("swarmboard.api").__all__]
