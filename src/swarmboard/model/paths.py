"""Keys, and the paths that cover them by whole segments."""

from collections.abc import Iterable

from swarmboard.model import limits
from swarmboard.model.checks import check_text, shown
from swarmboard.model.errors import Invalid

_BAD_SEGMENTS = frozenset(("", ".", ".."))
#: Sorts after every key.
END = "\U0010ffff" * (limits.NAME_BYTES // 4 + 1)


def check_key(key: object, what: str = "key") -> str:
    text = check_text(key, what)
    if not _BAD_SEGMENTS.isdisjoint(text.split("/")):
        fault = "has an empty, '.' or '..' segment" if text else "is empty"
        raise Invalid(f"The {what} {shown(text)} {fault}.")
    return text


def check_path(path: object) -> str:
    """The path without its final slash."""
    if isinstance(path, str) and len(path) > 1:
        path = path.removesuffix("/")
    return "" if path == "" else check_key(path, "path")


def check_paths(paths: str | Iterable[str]) -> list[str]:
    """One path or several, sorted, without repeats."""
    several = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    checked = sorted({check_path(path) for path in several})
    if len(checked) > limits.LOCK_PATHS:
        raise Invalid(f"A lock takes at most {limits.LOCK_PATHS:,} paths. Lock their parent.")
    return checked


def covers(path: str, key: str) -> bool:
    return not path or key == path or key.startswith(f"{path}/")


def overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def covering(key: str) -> list[str]:
    """Every path that covers the key, from the key itself up to the whole board."""
    paths = [key]
    while key:
        key = key.rpartition("/")[0]
        paths.append(key)
    return paths


def below(path: str) -> tuple[str, str]:
    """The half-open range of the keys that a path covers besides its own."""
    return (f"{path}/", f"{path}0") if path else (successor(""), END)


def successor(key: str) -> str:
    """The first string after this one that can be a key."""
    return f"{key}\x01"


def owned(owner: str, name: str | int | None = None) -> str:
    """An internal path for any string, or a key under it. The length keeps owners apart."""
    path = f"{len(owner)}:{owner}"
    return path if name is None else f"{path}/{name}"


def item_key(stream: str, position: int) -> str:
    """Where the log files a stream's item: under the stream's path, where no user's key can be."""
    return f"{stream}//{str(position).zfill(12)}"


def split_item_key(key: str) -> tuple[str, int]:
    stream, _, position = key.rpartition("//")
    return stream, int(position)
