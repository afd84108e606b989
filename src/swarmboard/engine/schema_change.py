"""Setting a schema. Existing entries are checked first, so that the commit stays short."""

from collections.abc import Iterator

from msgspec import Raw

from swarmboard.engine.engine import Engine, Procedure
from swarmboard.engine.queries.state import PAGE_ROWS
from swarmboard.engine.reader import Reader
from swarmboard.model.batch import NEVER
from swarmboard.model.errors import Conflict
from swarmboard.model.paths import check_path
from swarmboard.model.rows import Record, Space
from swarmboard.model.values import NULL, text_of
from swarmboard.rules import schemas
from swarmboard.rules.command import Caller

_ROUNDS = 20


class SetSchema(Procedure[None]):
    """Set the JSON Schema of a path, or remove it with null. Refused if entries break it."""

    by: Caller
    path: str
    schema: Raw = NULL

    def __post_init__(self) -> None:
        self.path = check_path(self.path)
        if self.schema != NULL:
            schemas.validator(text_of(self.schema))

    def perform(self, engine: Engine) -> None:
        trial = None
        for _ in range(_ROUNDS):
            trial = engine.call(schemas.InstallSchema(self.by, self.path, self.schema, trial))
            if trial is None:
                return
            entries = self._entries(engine.reader())
            schemas.check_entries_fit(self.path, text_of(self.schema), entries)
        raise Conflict(
            f"The schema was not set on {self.path!r}: others keep writing values that break it, "
            "or setting another. Stop them, and set it again.",
            key=self.path,
        )

    def _entries(self, reader: Reader) -> Iterator[Record]:
        after = None
        while page := reader.under(
            Space.ENTRY, self.path, newer_than=NEVER, with_live=True, after=after, limit=PAGE_ROWS
        ):
            yield from page
            if len(page) < PAGE_ROWS:
                return  # or it would chase those who keep writing
            after = page[-1].key
