"""SQLite's and the system's errors, as users should hear of them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from swarmboard.model.errors import Invalid, Unavailable


def explained(error: Exception, path: str, timeout: float) -> Exception:
    if _is_a_handlers(error):
        return error
    if isinstance(error, apsw.NotADBError):
        return Invalid(f"{path!r} is not a SQLite database. It was left untouched.")
    if isinstance(error, apsw.BusyError):
        return Unavailable(
            f"Another process has been writing to {path!r} for {timeout:g} s. "
            "It may be frozen. Nothing was written."
        )
    hint = ""
    is_forbidden = getattr(error, "errno", None) in (errno.EACCES, errno.EROFS)
    if is_forbidden or isinstance(error, apsw.ReadOnlyError | apsw.CantOpenError):
        hint = " The file and its folder must both be writable."
    return Unavailable(
        f"{path!r} cannot be used: {error}.{hint} Nothing was written.",
        permanent=isinstance(error, apsw.CorruptError | apsw.SQLError),
    )


@contextmanager
def if_the_system_allows() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if _is_a_handlers(error):
            raise


def _is_a_handlers(error: Exception) -> bool:
    """A signal's handler may raise an `OSError` too, as an alarm's raises `TimeoutError`."""
    return isinstance(error, TimeoutError) or (isinstance(error, OSError) and error.errno is None)
