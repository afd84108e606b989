"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarmboard.model.errors import MissingExtra


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Turn a failed import in the block into the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs Swarmboard's {name!r} extra ({error}). "
            f'In a clone of Swarmboard, run: pip install ".[{name}]"'
        ) from None
