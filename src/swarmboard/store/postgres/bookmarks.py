"""Where each kind's line of ready tasks starts.

A claimed task leaves a dead entry at the head of that line until the next vacuum, and a take would
walk over them all. So it starts after the last task of the usual priority that it claimed. The
board notes when an old task becomes ready again, which makes older bookmarks void.
"""

import time

from swarmboard.model.batch import Head, Take
from swarmboard.model.rows import TaskRow

# A failover can put tasks back unnoticed, so all bookmarks are dropped this often.
_SECONDS = 1.0


class Bookmarks:
    def __init__(self) -> None:
        self._marks: dict[tuple[int, str], tuple[int, int]] = {}
        self._until = 0.0

    def forget(self) -> None:
        self._marks.clear()
        self._until = time.monotonic() + _SECONDS

    def of(self, board: int, take: Take) -> tuple[str | None, int, int]:
        """A take's only kind, the board's count of changes at the bookmark, and its position."""
        if len(take.kinds) != 1:
            return None, 0, 0
        if time.monotonic() > self._until:
            self.forget()
        return take.kinds[0], *self._marks.get((board, take.kinds[0]), (0, 0))

    def move(self, board: int, take: Take, picked: list[TaskRow], head: Head) -> None:
        """A task behind a gate was picked but not claimed, so the line still starts there."""
        if len(take.kinds) == 1:
            for task in picked:
                if task.priority == 0:
                    self._marks[board, take.kinds[0]] = head.changes, task.position
                    if task.gate:
                        return
