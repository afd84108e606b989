"""How much history a board keeps by itself."""

from swarmboard.model.history import Retention
from swarmboard.model.rows import Space
from swarmboard.model.values import dumps
from swarmboard.rules.command import Command
from swarmboard.rules.draft import Draft

#: The key of the setting.
RETENTION = "retention"
#: History may outgrow its limit by this factor, so that each compaction is worth its while.
SLACK = 1.1


def floor_by_count(retention: Retention, revision: int, floor: int) -> int:
    """The floor that the limit on revisions calls for."""
    kept = retention.revisions
    return floor if kept is None or revision - floor < kept * SLACK else revision - kept + 1


class SaveRetention(Command[None]):
    """Store the setting, or with None turn it off."""

    retention: Retention | None

    def decide(self, draft: Draft) -> None:
        old = draft.get(Space.SETTING, RETENTION)
        value = None if self.retention is None else dumps(self.retention)
        if value == (old.value if old else None):
            return
        if value is None:
            draft.erase(Space.SETTING, RETENTION)
        else:
            draft.put(Space.SETTING, RETENTION, value)
        draft.emit("retention.set", value=value)
