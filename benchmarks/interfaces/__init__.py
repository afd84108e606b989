"""The same calls through each way in to a board.

An interface is a context manager of a URL and a key, which gives `Calls` on that key. Each call,
sync or async, takes a value and the reply to the call before it, which is 0 at first.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

Calls = dict[str, Callable[[Any, Any], Any]]
Interface = Callable[[str, str], AbstractContextManager[Calls]]

PAGE = 40  # events that `log` reads: with values of 200 bytes, they fit one MCP reply
