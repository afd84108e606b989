"""Keeps Python at work while a database server applies a batch.

A crowd of callers on one loop would otherwise move in step: all wait, and then all are answered.
"""

from collections.abc import Callable
from typing import Any

from swarmboard.engine.writer import Writer
from swarmboard.rules.command import Command
from swarmboard.rules.state import Put

#: Fewer callers than this gain more from sharing one commit.
CROWD = 32


class Overlap:
    def __init__(self, main: Writer, second: Writer, is_slow: Callable[[], bool]) -> None:
        self._main, self.second, self._is_slow = main, second, is_slow

    def writer_for(self, command: Command[Any], callers_are_busy: bool) -> Writer:
        """Busy callers have enough to do meanwhile. For others, a second batch goes out."""
        main = self._main
        load = main.load
        # Where the flush takes most of the time, two small batches would take twice as long.
        if load < CROWD or self._is_slow():
            return main
        if callers_are_busy:
            main.hand_over()
        # A put names its version, so it cannot need what another call under way has written.
        elif type(command) is Put and self.second.load < load:
            main.hand_over()
            return self.second
        return main
