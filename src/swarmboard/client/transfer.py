"""Moving an export between a board and a file. It all blocks, so async code uses a thread.

What only this needs is imported late, so that every other program starts sooner.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from io import TextIOBase
from pathlib import Path
from typing import IO

from swarmboard.engine.backend import Backend
from swarmboard.model.errors import Invalid
from swarmboard.model.values import decode
from swarmboard.rules.command import Caller

#: A path, or a file that is open in binary mode.
File = str | os.PathLike[str] | IO[bytes]
#: Is told the lines and the bytes so far.
Progress = Callable[[int, int], object]

_CHUNK_BYTES = 2**18


class Transfer:
    """One export or import, which stops when its caller has left the `with` block."""

    def __init__(self, backend: Backend, file: File, progress: Progress | None) -> None:
        is_open = hasattr(file, "read") or hasattr(file, "write")
        if isinstance(file, TextIOBase) or not (is_open or isinstance(file, str | os.PathLike)):
            raise Invalid("The file must be a path, or be open in binary mode.")
        self._backend, self._file, self._progress = backend, file, progress
        self._is_abandoned = False

    def __enter__(self) -> "Transfer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_abandoned = True

    def export(self) -> int:
        from swarmboard.engine.history.export import Export

        with closing(self._backend.call(Export())) as lines, _writing(self._file) as file:
            for line in self._watched(lines):
                file.write(line)
        return int(decode(line)["revision"])

    def import_(self, by: Caller) -> int:
        from swarmboard.engine.history.importing import Import

        with _reading(self._file) as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            return self._backend.call(Import(by, self._watched(chunks)))

    def _watched(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        lines = size = told = 0
        for chunk in chunks:
            yield chunk
            if self._is_abandoned:
                raise Invalid("The call was cancelled.")
            if self._progress:
                lines, size = lines + chunk.count(b"\n"), size + len(chunk)
                if size - told >= _CHUNK_BYTES:
                    self._progress(lines, told := size)
        if self._progress and size > told:
            self._progress(lines, size)


def _reading(file: File) -> AbstractContextManager[IO[bytes]]:
    return Path(file).open("rb") if isinstance(file, str | os.PathLike) else nullcontext(file)


@contextmanager
def _writing(file: File) -> Iterator[IO[bytes]]:
    if not isinstance(file, str | os.PathLike):
        yield file
        file.flush()
    elif Path(file).exists() and not Path(file).is_file():  # a pipe or a device
        with Path(file).open("wb") as device:
            yield device
    else:
        with _replacing(Path(file).resolve()) as draft:
            yield draft


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier backup stays until the new one is whole and on disk, for its owner alone."""
    import tempfile

    # A database is not opened to see what it is, as closing it would drop this process's locks.
    if any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-shm")):
        raise Invalid(f"{str(path)!r} is a SQLite database. Export to another file.")
    try:
        descriptor, name = tempfile.mkstemp(".partial", f".{path.name[:100]}.", path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
