"""Values as libpq's parameters. A `bytearray` is in the binary format, and `bytes` are text."""

import re
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec

Parameter = bytes | bytearray | None

# Rows longer than this cost more to escape and parse than to pack.
_LONG_ROW = 2000
_TEXT_OID = 25
_dump_lines = msgspec.json.Encoder().encode_lines
_CONTROL = re.compile(rb"\\[bfnrtu]")


def parameter(value: Any) -> bytes | None:
    if value is None:
        return None
    return array(value) if type(value) is list else str(value).encode()


def array(values: Sequence[Any]) -> bytes:
    return _literals(_dump_lines([values])) or f"{{{','.join(map(_element, values))}}}".encode()


def table(rows: Sequence[Sequence[Any]]) -> Parameter:
    """Rows as a text array of two dimensions."""
    lines = _dump_lines(rows)
    if len(lines) < _LONG_ROW * len(rows) and (literals := _literals(lines)):
        return b"{%b}" % literals
    # Dimensions, whether there may be nulls, the type, and each dimension's length and first index.
    packed = bytearray(struct.pack("!7i", 2, 1, _TEXT_OID, len(rows), 1, len(rows[0]), 1))
    for value in chain.from_iterable(rows):
        text = b"" if value is None else str(value).encode()
        packed += struct.pack("!i", -1 if value is None else len(text))
        packed += text
    return packed


def _literals(lines: bytes) -> bytes | None:
    """A JSON list is an array literal but for its brackets, unless it escapes a control."""
    if _CONTROL.search(lines) and b"\\" in lines.replace(b"\\\\", b"").replace(b'\\"', b""):
        return None
    return b"{%b}" % lines.replace(b"]\n[", b"},{")[1:-2]


def _element(value: Any) -> str:
    if value is None:
        return "NULL"
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
