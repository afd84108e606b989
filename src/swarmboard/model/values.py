"""The JSON codec: a value comes back exactly as it went in, or is refused."""

import dataclasses
import hashlib
import math
import sys
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import msgspec
from msgspec import Raw

from swarmboard.model import limits
from swarmboard.model.checks import check_commit_size, shown
from swarmboard.model.errors import Invalid

NULL = Raw(b"null")
#: In place of a value that was not given.
ABSENT = Raw()

decode = msgspec.json.Decoder().decode
_dump = msgspec.json.Encoder().encode
# Python refuses to read or print integers of more than 4,300 digits.
_INTEGER_BOUND = 10**4299
_INTEGER_BITS = _INTEGER_BOUND.bit_length()


def encode(value: Any, what: str = "value") -> Raw:
    """A user's value as compact JSON."""
    try:
        try:
            _room_after((value,), limits.VALUE_BYTES + 1, limits.VALUE_DEPTH)
            data = _dump(value)
        except (_UnusualValue, TypeError, UnicodeEncodeError):
            data = _dump(_Converter().convert(value, limits.VALUE_DEPTH))
        if len(data) > limits.VALUE_BYTES:
            raise _TooLarge
    except _TooLarge:
        raise Invalid(f"The {what} is larger than {limits.VALUE_BYTES >> 20} MiB.") from None
    except _NotJson as fault:
        field = pointer(reversed(fault.place))
        place = f" at {shown(field, 200)}" if field else ""
        raise Invalid(f"The {what}{place} {fault}.", field=field) from None
    return Raw(data)


def encode_all(values: Iterable[Any], what: str) -> list[Raw]:
    """Several values for one commit, refused as soon as they pass its limits."""
    if type(values) is list and len(values) == 1:
        return [encode(values[0], what)]  # the usual case, which this makes quicker
    if type(values) is list and len(values) <= limits.COMMIT_CHANGES:
        # Plain values that would fit in one need no more checks. Any doubt is settled below.
        try:
            _room_after(values, limits.VALUE_BYTES, limits.VALUE_DEPTH)
            plain = [*map(Raw, map(_dump, values))]
            if sum(map(len, plain)) <= limits.VALUE_BYTES:
                return plain
        except (_UnusualValue, _TooLarge, TypeError, UnicodeEncodeError):
            pass
    encoded: list[Raw] = []
    size = 0
    for value in check_several(values, f"{what}s"):
        raw = encode(value, what)
        encoded.append(raw)
        size += len(raw)
        if size > limits.COMMIT_BYTES or len(encoded) > limits.COMMIT_CHANGES:
            check_commit_size(len(encoded), size)
    return encoded


def check_several(values: Any, what: str) -> Iterable[Any]:
    """Refuse a string or an object where a list is meant, as Python would iterate over it."""
    if type(values) is list:
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise Invalid(f"The {what} must be a list, not {type(values).__name__}.")
    if _is_model(values):
        raise Invalid(f"The {what} must be a list, not one {type(values).__name__}.")
    return values


def text_of(raw: Raw) -> str:
    return str(raw, "utf-8")


def dumps(trusted: Any) -> str:
    """JSON for Swarmboard's own data, which needs no checks."""
    return _dump(trusted).decode()


def digest(trusted: Any) -> str:
    """A fingerprint that ignores key order."""
    data = msgspec.json.encode(trusted, order="sorted")
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def pointer(place: Iterable[str | int]) -> str:
    """A place inside a value, as a JSON Pointer (RFC 6901)."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in place)


class _UnusualValue(Exception):
    """The quick check met something that needs the converter."""


class _TooLarge(Exception):
    pass


class _NotJson(Exception):
    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.place: list[str | int] = []


def _room_after(values: Iterable[Any], room: int, levels: int) -> int:
    """Check plain JSON types. Counting a lower bound of their size ends a huge value early."""
    for value in values:
        kind = type(value)
        if kind is str:
            room -= len(value) + 2
        elif kind is int and (bits := value.bit_length()) < _INTEGER_BITS:
            room -= 1 + (bits >> 2)
        elif kind is dict and levels:
            names = len("".join(value))  # a TypeError unless all are strings
            room = _room_after(value.values(), room - 2 - names, levels - 1)
        elif (kind is list or kind is tuple) and levels:
            room = _room_after(value, room - 2, levels - 1)
        elif value is None or kind is bool or (kind is float and math.isfinite(value)):
            room -= 3
        else:
            raise _UnusualValue
    if room < 0:
        raise _TooLarge
    return room


def _is_model(value: Any) -> bool:
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and isinstance(value, pydantic.BaseModel)


class _Converter:
    """Turns models, dataclasses and subclasses into plain JSON types, or names what cannot be."""

    def __init__(self) -> None:
        self._room = limits.VALUE_BYTES

    def convert(self, value: Any, levels: int) -> Any:
        self._room -= len(value) if isinstance(value, str) else 1
        if self._room < 0:
            raise _TooLarge
        if isinstance(value, Enum):
            return self.convert(value.value, levels)
        if value is None or isinstance(value, str | int | float):
            return _plain_scalar(value)
        if _is_model(value):
            return self.convert(_dump_model(value), levels)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if not isinstance(value, Mapping | list | tuple):
            raise _NotJson(f"is of type {type(value).__name__}, which JSON cannot hold")
        if not levels:
            raise _NotJson(f"is nested deeper than {limits.VALUE_DEPTH} levels, or holds itself")
        if isinstance(value, Mapping):
            return dict(self._members(((self._key(k), v) for k, v in value.items()), levels))
        return [member for _, member in self._members(enumerate(value), levels)]

    def _key(self, key: Any) -> Any:
        if not isinstance(key, str):
            raise _NotJson(f"has the key {shown(key)}, but JSON keys are strings")
        return self.convert(key, 0)

    def _members(self, members: Iterable[tuple[Any, Any]], levels: int) -> list[tuple[Any, Any]]:
        converted = []
        for name, member in members:
            try:
                converted.append((name, self.convert(member, levels - 1)))
            except _NotJson as fault:
                fault.place.append(name)
                raise
        return converted


def _dump_model(model: Any) -> Any:
    try:
        dumped = model.model_dump(mode="json", by_alias=True)
        return _with_nans(dumped, model.model_dump(by_alias=True, warnings=False))
    except ValueError as error:
        raise _NotJson(f"cannot be written as JSON ({error})") from None


def _with_nans(dumped: Any, native: Any) -> Any:
    """Put back each NaN or infinity that pydantic wrote as null, so that it is refused."""
    if dumped is None and isinstance(native, float) and not math.isfinite(native):
        return native
    if isinstance(dumped, dict) and isinstance(native, dict) and len(dumped) == len(native):
        return dict(zip(dumped, map(_with_nans, dumped.values(), native.values()), strict=True))
    if isinstance(dumped, list) and isinstance(native, list | tuple) and len(dumped) == len(native):
        return list(map(_with_nans, dumped, native))
    return dumped


def _plain_scalar(value: str | float | None) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        try:
            return str.encode(value).decode()
        except UnicodeEncodeError:
            raise _NotJson("holds a lone surrogate, which is not text") from None
    if isinstance(value, int):
        if abs(value) >= _INTEGER_BOUND:
            raise _NotJson("is an integer of more than 4,299 digits")
        return int(value)
    if not math.isfinite(value):
        raise _NotJson(f"is {value}, which JSON cannot hold")
    return float(value)
