"""The lines of an export: a header, the records, the tasks, the events, and an end.

A row's fields are its table's columns. Those that hold JSON are written as JSON, and left out when
they are NULL. Times are microseconds since 1970.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, Raw, Struct

from swarmboard.model import limits
from swarmboard.model.results import Status
from swarmboard.model.rows import Space
from swarmboard.model.values import ABSENT

FORMAT = 1
#: Secrets, and what belongs to the running processes of one database.
LEFT_OUT = (Space.TOKEN, Space.RECEIPT, Space.WORKER, Space.TRIAL)

_INT32 = 2**31 - 1
Number = Annotated[int, Meta(ge=0, le=limits.INTEGER)]
Small = Annotated[int, Meta(ge=0, le=_INT32)]


class Line(Struct, tag_field="row", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Header(Line, tag="board"):
    swarmboard: int
    name: str
    revision: Number
    floor: Number
    time: Number
    positions: Number


class Row(Line):
    table: ClassVar[str]
    #: The columns of its primary key, in whose order the rows come. They are its first fields.
    order: ClassVar[tuple[str, ...]]
    #: How many of its fields hold JSON. They are its last.
    json_fields: ClassVar[int]


class RecordRow(Row, tag="record"):
    table = "records"
    order = ("space", "key")
    json_fields = 1

    space: str
    key: str
    version: Annotated[int, Meta(ge=-limits.INTEGER, le=limits.INTEGER)]
    agent: str
    time: Number
    expires: Number | None = None
    value: Raw = ABSENT


class TaskRow(Row, tag="task"):
    table = "task_rows"
    order = ("id",)
    json_fields = 3

    id: str
    kind: str
    status: Status
    priority: Annotated[int, Meta(ge=-_INT32, le=_INT32)]
    position: Number
    version: Number
    attempts: Small
    gate: Small
    created: Number
    updated: Number
    claim: Number | None = None
    expires: Number | None = None
    agent: str | None = None
    root: str | None = None
    detail: Raw = ABSENT
    context: Raw = ABSENT
    result: Raw = ABSENT


class EventRow(Row, tag="event"):
    table = "log"
    order = ("revision", "seq")
    json_fields = 2

    revision: Number
    seq: Small
    type: str
    agent: str
    time: Number
    key: str | None = None
    task: str | None = None
    reason: str | None = None
    reads: Raw = ABSENT
    value: Raw = ABSENT


class End(Line, tag="end"):
    #: How many lines came between the header and this one.
    rows: Number
    revision: Number


ROWS: tuple[type[Row], ...] = (RecordRow, TaskRow, EventRow)
