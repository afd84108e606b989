"""`asyncio`, imported on first use: it is slow to load, and blocking programs never need it."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["asyncio"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = value = getattr(importlib.import_module(self._name), name)
        return value


if TYPE_CHECKING:
    import asyncio
else:
    asyncio = _Module("asyncio")
