"""Keeps Python at work while a database server applies a batch.

A crowd of callers on one loop would otherwise move in step: all wait, and then all are answered.
"""

from typing import Any

from swarmboard.engine.writer import Writer
from swarmboard.rules.command import Command
from swarmboard.rules.state import Put

#: Fewer callers than this gain more from sharing one commit.
CROWD = 32


class Overlap:
    def __init__(self, main: Writer, second: Writer) -> None:
        self._main, self.second = main, second

    def writer_for(self, command: Command[Any], callers_are_busy: bool) -> Writer:
        """Busy callers have enough to do meanwhile. For others, a second batch goes out."""
        main = self._main
        load = main.load
        if load < CROWD:
            return main
        if callers_are_busy:
            main.hand_over()
        # A put names its version, so it cannot need what another call under way has written.
        elif type(command) is Put and self.second.load < load:
            main.hand_over()
            return self.second
        return main
