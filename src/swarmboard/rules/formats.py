"""The `format`s of JSON Schema in which pydantic writes more than the standard allows.

A model must fit its own schema, so a time needs no offset, and a duration may be negative.
"""

import ipaddress
import re
import uuid
from collections.abc import Callable
from datetime import datetime, time
from functools import partial

import msgspec

_AMOUNT = r"[0-9]++(?:\.[0-9]++)?"
_DAYS, _HOURS = ("".join(f"(?:{_AMOUNT}{unit})?" for unit in units) for units in ("YMWD", "HMS"))


def _parsed_by(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            parse(text)
        except (ValueError, re.error, OverflowError, RecursionError):
            return False
        return True

    return check


def _matching(pattern: str) -> Callable[[str], bool]:
    return lambda text: re.fullmatch(pattern, text) is not None


def _is_uuid(version: int, text: str) -> bool:
    return _parsed_by(uuid.UUID)(text) and uuid.UUID(text).version == version


FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": _parsed_by(partial(msgspec.convert, type=datetime)),
    "time": _parsed_by(partial(msgspec.convert, type=time)),
    "duration": _matching(f"-?P(?=.){_DAYS}(?:T(?=.){_HOURS})?"),
    "email": _matching(r"[^@\s]+@[^@\s]+"),
    "uri": _matching(r"[A-Za-z][A-Za-z0-9+.-]*:.*"),
    "ipv6": _parsed_by(ipaddress.IPv6Address),
    "regex": _parsed_by(re.compile),
    **{f"uuid{version}": partial(_is_uuid, version) for version in range(1, 9)},
}
