"""Exports and imports, which stream and so are sent only once."""

from collections.abc import Generator, Iterable, Iterator
from urllib.parse import urlencode

from swarmboard.client.remote.sender import Sender
from swarmboard.client.remote.transport import Unanswered
from swarmboard.engine.history.importing import Import
from swarmboard.model.errors import OutcomeUnknown, Unavailable
from swarmboard.model.values import decode

_LAST_LINE = b'{"row":"end"'


def export_lines(sender: Sender) -> Generator[bytes, None, None]:
    transport, line = sender.transport, b""
    try:
        with transport.connection() as connection:
            reply = transport.start(connection, f"export?{sender.query}", b"", sender.timeout)
            if reply.status != 200:
                transport.finish(reply)
            while True:
                with transport.answering():
                    following = reply.readline()
                if not following:
                    break
                yield (line := following)
            if not (line.startswith(_LAST_LINE) and line.endswith(b"\n")):
                raise Unanswered(f"The export from {transport.address} was cut short.")
    except Unanswered as error:
        raise Unavailable(str(error)) from None


def send_import(sender: Sender, operation: Import) -> int:
    path = f"import?{sender.query}&{urlencode({'agent': operation.by.agent})}"
    headers = {"Content-Type": "application/jsonl"}
    try:
        chunks = _reading(operation.lines)
        return int(decode(sender.transport.post(path, chunks, sender.timeout, headers)))
    except _Unreadable as fault:
        raise fault.args[0] from None
    except Unanswered as error:
        raise OutcomeUnknown(f"{error} The import may or may not have landed.") from None


class _Unreadable(Exception):
    """Carries an error of the file's past the code that takes it for one of the network's."""


def _reading(chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from chunks
    except Exception as error:
        raise _Unreadable(error) from None
