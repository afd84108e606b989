"""A framework's names, which may hold any character, as segments of a path."""

import re
from urllib.parse import quote, unquote

from swarmboard.model.errors import Invalid

# The escape character, the separator, control characters and lone surrogates.
_UNSAFE = re.compile(r"[%/\x00-\x1f\x7f-\x9f\ud800-\udfff]+")

# Names that a path refuses as segments. No other name is escaped to one of these forms.
_RESERVED = {"": "%", ".": "%2E", "..": "%2E%2E"}


def segment(name: str) -> str:
    """Return `name` as one path segment: `a/b` becomes `a%2Fb`, and most names stay as they are.

    Different names give different segments. Segments need not sort as their names do.
    """
    if not isinstance(name, str):
        raise Invalid(f"An id or name must be a string, not {type(name).__name__}.")
    return _RESERVED.get(name) or _UNSAFE.sub(_escape, name)


def unsegment(text: str) -> str:
    """Return the name that `segment` turned into `text`."""
    return "" if text == _RESERVED[""] else unquote(text, errors="surrogatepass")


def _escape(unsafe: re.Match[str]) -> str:
    return quote(unsafe[0], safe="", errors="surrogatepass")
