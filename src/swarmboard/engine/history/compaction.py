"""Compacting on request."""

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history.compactor import Compactor
from swarmboard.engine.queries.state import Revision
from swarmboard.model.checks import check_integer
from swarmboard.model.errors import Invalid
from swarmboard.model.history import Compaction
from swarmboard.rules.command import Caller


class Compact(Procedure[Compaction]):
    """Drop the history and the finished tasks from before a revision. It takes no revision."""

    by: Caller
    before: int

    def __post_init__(self) -> None:
        self.before = check_integer(self.before, "revision")

    def perform(self, engine: Engine) -> Compaction:
        revision = engine.call(Revision())
        if self.before > revision:
            raise Invalid(f"The board is at revision {revision}, not yet at {self.before}.")
        compactor = Compactor(engine.store, engine.board)
        for _ in compactor.steps(self.before):
            pass
        return Compaction(compactor.floor, compactor.events, compactor.tasks)
