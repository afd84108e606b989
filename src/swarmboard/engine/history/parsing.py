"""Reading an export, and refusing any line that would make an unsound board."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from swarmboard.engine.history.compactor import PROGRESS
from swarmboard.engine.history.lines import (
    FORMAT,
    LEFT_OUT,
    ROWS,
    End,
    EventRow,
    Header,
    Number,
    RecordRow,
    Row,
    TaskRow,
)
from swarmboard.model import limits
from swarmboard.model.checks import check_name, check_reason, check_text, shown
from swarmboard.model.errors import Invalid
from swarmboard.model.history import Retention
from swarmboard.model.paths import check_key, item_key, owned, split_item_key
from swarmboard.model.results import Status
from swarmboard.model.rows import Detail, Space
from swarmboard.model.values import decode, encode, text_of
from swarmboard.rules.memos import Memo
from swarmboard.rules.retention import RETENTION
from swarmboard.rules.transactions import Reads

#: Room for the largest row: a transaction's reads of 100,000 keys, and a value.
LINE_BYTES = 256 * 2**20
# Internal keys join up to two names, and must fit an index entry on PostgreSQL.
_INTERNAL_KEY_BYTES = 2600
_SPACES = {space for name, space in vars(Space).items() if name.isupper()} - {*LEFT_OUT, Space.TASK}
_Ticket = TypedDict("_Ticket", {"for": str, "paths": list[str]})


class _Subscription(Struct):
    kind: str
    backlog: tuple[str, str | None] | None = None


class _Question(Struct):
    task: str
    key: str
    question: str
    details: Any
    schema: Any
    memo: Memo


_SHAPES: dict[str, Any] = {
    Space.STREAM: Number,
    Space.SCHEMA: dict[str, Any] | bool,
    Space.SUBSCRIPTION: dict[str, _Subscription],
    Space.LOCK: str | None,
    Space.TURN: str,
    Space.TICKET: _Ticket,
    Space.WANTED: list[str],
    Space.NEEDS: list[str],
    Space.DEPENDENT: str,
    Space.MEMO: Memo,
    Space.QUESTION: _Question,
}
_SETTINGS: dict[str, Any] = {
    RETENTION: Retention,
    PROGRESS: tuple[Number, Annotated[int, Meta(ge=-1, lt=2**31)]],
}
_decode_line = msgspec.json.Decoder(Header | RecordRow | TaskRow | EventRow | End).decode
_decode_reads = msgspec.json.Decoder(Reads).decode
_decode_detail = msgspec.json.Decoder(Detail).decode


class Parser:
    """Takes the bytes of an export, cut anywhere."""

    header: Header

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self._number = self._rows = 0
        self._last: tuple[Any, ...] = ()
        self._revision = 0
        self._has_ended = False

    def rows(self) -> Iterator[tuple[type[Row], tuple[Any, ...], int]]:
        """Each row's kind, columns and size. It ends only if the export is whole."""
        for line in self._lines():
            try:
                found = self._parse(line)
            except UnicodeDecodeError:
                raise self._refusal("It is not UTF-8.") from None
            except (ValueError, RecursionError) as error:
                raise self._refusal(f"{str(error)[:500].rstrip('.')}.") from None
            if found is not None:
                yield *found, len(line)
        if not hasattr(self, "header"):
            raise Invalid("The file is empty, so it is no export. Nothing was imported.")
        if not self._has_ended:
            raise self._refusal("The file stops here, before its end line: it was cut short.")

    def _refusal(self, fault: str) -> Invalid:
        return Invalid(f"Line {self._number}: {fault} Nothing was imported.", line=self._number)

    def _lines(self) -> Iterator[bytes]:
        pending = bytearray()
        for chunk in self._chunks:
            *whole, rest = chunk.split(b"\n")
            for line in whole:
                self._number += 1
                if pending:
                    yield bytes(pending + line)
                    pending.clear()
                else:
                    yield line
            pending += rest
            if len(pending) > LINE_BYTES:
                self._number += 1
                raise self._refusal(f"It is longer than {LINE_BYTES >> 20} MiB.")
        if pending:
            self._number += 1
            yield bytes(pending)

    def _parse(self, text: bytes) -> tuple[type[Row], tuple[Any, ...]] | None:
        text = text.removeprefix(BOM_UTF8)
        if not text or text.isspace():
            return None
        if not hasattr(self, "header"):
            self.header = _header(text)
            self._revision = max(self.header.floor, 1) - 1
            return None
        line = _decode_line(text)
        if self._has_ended:
            raise Invalid("It comes after the end line.")
        if isinstance(line, Header):
            raise Invalid("It is a second header.")
        if isinstance(line, End):
            self._check_end(line)
            return None
        if isinstance(line, EventRow):
            self._check_event(line)
        elif isinstance(line, RecordRow):
            self._check_record(line)
        else:
            self._check_task(line)
        kind, fields = type(line), astuple(line)
        place = (ROWS.index(kind), *fields[: len(kind.order)])
        if place <= self._last:
            raise Invalid("It repeats an earlier row, or is out of order.")
        self._last = place
        self._rows += 1
        texts = [text_of(raw) if raw else None for raw in fields[-kind.json_fields :]]
        return kind, (*fields[: -kind.json_fields], *texts)

    def _check_end(self, end: End) -> None:
        if end.rows != self._rows:
            raise Invalid(f"The export had {end.rows:,} rows, but this file has {self._rows:,}.")
        if not self._revision == end.revision == self.header.revision:
            raise Invalid(f"The log ends at revision {self._revision}, not where it says.")
        self._has_ended = True

    def _check_past(self, revision: int, time: int) -> None:
        if revision > self.header.revision or time > self.header.time:
            raise Invalid("Its revision or its time is later than the header's.")

    def _check_event(self, event: EventRow) -> None:
        self._check_past(event.revision, event.time)
        if event.revision > self._revision + 1:
            raise Invalid(f"Revision {self._revision + 1} is missing before it.")
        self._revision = max(self._revision, event.revision)
        check_name(event.type, "event type")
        check_name(event.agent, "agent")
        check_reason(event.reason)
        if event.task is not None:
            check_name(event.task, "task id")
        if event.reads:
            _decode_reads(event.reads)
        if event.type == "append":
            _check_item_key(event.key or "")
        elif event.type in ("put", "delete", "truncate"):
            check_key(event.key)
        elif event.key is not None:
            check_text(event.key, "key")
        if event.type == "truncate":
            msgspec.json.decode(event.value, type=Number)
        elif event.value:
            (_check_value if event.type in ("put", "append") else decode)(event.value)

    def _check_record(self, record: RecordRow) -> None:
        self._check_past(record.version, record.time)
        check_name(record.agent, "agent")
        if record.space not in _SPACES:
            raise Invalid(f"An export holds no records of the kind {shown(record.space)}.")
        if record.space in (Space.ENTRY, Space.STREAM):
            check_key(record.key)
            if record.version < 1:
                raise Invalid("Its version is below 1.")
        else:
            check_text(record.key, "key", _INTERNAL_KEY_BYTES)
        if record.space == Space.SETTING:
            msgspec.json.decode(record.value, type=_SETTINGS.get(record.key, Any))
        elif record.space == Space.ENTRY:
            if record.value:
                _check_value(record.value)
        elif record.value or record.space != Space.STREAM:
            msgspec.json.decode(record.value, type=_shape_of(record))

    def _check_task(self, task: TaskRow) -> None:
        self._check_past(task.version, task.updated)
        for name, what in ((task.id, "task id"), (task.kind, "kind")):
            check_name(name, what)
        for other, what in ((task.agent, "agent"), (task.root, "root")):
            check_text(other or "", what)
        if not 0 < task.position <= self.header.positions:
            raise Invalid("Its position is not among those that the header counts.")
        if task.status is Status.RUNNING and None in (task.claim, task.expires):
            raise Invalid("The task is RUNNING without a claim and a lease.")
        if not (task.detail and task.context):
            raise Invalid("The task lacks its `detail` or its `context`.")
        _decode_detail(task.detail)
        _check_value(task.context)
        if task.result:
            _check_value(task.result)


def _shape_of(record: RecordRow) -> Any:
    if record.space not in (Space.SERIAL, Space.PARKED):
        return _SHAPES.get(record.space, Any)
    # A line's head has its first and last place, and each place under it a task's id.
    is_head = record.key == owned(record.key.partition(":")[2])
    return tuple[Number, Number] if is_head else str


def _header(text: bytes) -> Header:
    try:
        found = decode(text.decode())
    except msgspec.DecodeError as error:
        raise Invalid(f"It is not one line of JSON ({error}).") from None
    if not isinstance(found, dict) or "swarmboard" not in found:
        raise Invalid("It is not the header that an export of Swarmboard starts with.")
    if msgspec.convert(found["swarmboard"], int) != FORMAT:
        raise Invalid(
            f"The export has format {shown(found['swarmboard'])}, and this Swarmboard reads "
            f"{FORMAT}. Upgrade Swarmboard."
        )
    header = msgspec.convert(found, Header)
    if header.floor > header.revision:
        raise Invalid("Its floor is above its revision.")
    return header


def _check_value(raw: Raw) -> None:
    value = decode(raw)
    if len(raw) > 2 * limits.VALUE_DEPTH:  # a shorter one is within all limits
        encode(value)


def _check_item_key(key: str) -> None:
    stream, _, position = key.rpartition("//")
    check_key(stream, "stream name")
    if not position.isdecimal() or item_key(*split_item_key(key)) != key:
        raise Invalid(f"{shown(key)} is not the key of a stream's item.")
