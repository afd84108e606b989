"""Setting and reading a board's retention."""

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.history.janitor import retention_in
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.checks import check_integer, check_optional_seconds
from swarmboard.model.history import Retention
from swarmboard.model.rows import Space
from swarmboard.rules.command import Caller
from swarmboard.rules.retention import RETENTION, SaveRetention


class SetRetention(Procedure[None]):
    """Have the board drop history beyond an age or a count of revisions. Neither turns that off."""

    by: Caller
    age: float | None = None
    revisions: int | None = None

    def __post_init__(self) -> None:
        self.age = check_optional_seconds(self.age, "age", positive=True)
        if self.revisions is not None:
            self.revisions = check_integer(self.revisions, "count of revisions", 1)

    def perform(self, engine: Engine) -> None:
        retention = Retention(self.age, self.revisions)
        engine.call(SaveRetention(self.by, None if retention == Retention() else retention))
        engine.janitor.wake()


class GetRetention(Query[Retention | None]):
    """The board's retention, or null if it keeps everything."""

    def run(self, reader: Reader) -> Retention | None:
        return retention_in(reader.records(Space.SETTING, [RETENTION]))
