"""JSON from arguments, files and standard input."""

from typing import Any

import click
import msgspec

from swarmboard.model.errors import Invalid
from swarmboard.model.limits import COMMIT_BYTES
from swarmboard.model.printing import printable
from swarmboard.model.values import decode


def read_text(name: str) -> str:
    """A file, or `-` for standard input."""
    try:
        with click.open_file(name, "rb") as file:
            data = file.read(COMMIT_BYTES + 1)
        if len(data) > COMMIT_BYTES:
            raise Invalid(f"{_called(name)} is larger than {COMMIT_BYTES >> 20} MiB.")
        return str(data, "utf-8-sig")
    except OSError as error:
        raise Invalid(f"{_called(name)} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Invalid(
            f"{_called(name)} is not UTF-8 (at byte {error.start}). Save it as UTF-8."
        ) from None


def parse(text: str, where: str, advice: str = "") -> Any:
    try:
        return decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeEncodeError) as error:
        raise Invalid(f"{where} is not valid JSON: {error}.{advice}") from None


def json_argument(argument: str) -> Any:
    """JSON itself, `@FILE`, or `-`."""
    if argument == "-" or argument.startswith("@"):
        name = argument.removeprefix("@")
        return parse(read_text(name), _called(name))
    advice = """ A string needs its own quotes, as in '"text"', and a file an @ before its name."""
    return parse(argument, repr(argument[:60]), advice)


def json_lines(name: str) -> list[Any]:
    lines = enumerate(read_text(name).split("\n"), 1)
    return [parse(line, f"{_called(name)}, line {n},") for n, line in lines if line.strip()]


def _called(name: str) -> str:
    return "Standard input" if name == "-" else f"The file {printable(name)}"


class Json(click.ParamType[Any]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Boxed, because click takes a None for a missing argument.
        return value if isinstance(value, list) else [json_argument(value)]


JSON = Json()
