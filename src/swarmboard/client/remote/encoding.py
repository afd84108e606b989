"""Operations as JSON, and their results from it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import asdict

from swarmboard.client.remote.operations import BY_INPUT, BY_NAME, Declared
from swarmboard.model.errors import Invalid
from swarmboard.rules.command import Operation

to_json = msgspec.json.Encoder().encode


def declared_for(operation: Operation[Any]) -> Declared:
    declared = BY_INPUT.get(type(operation))
    if declared is None:
        raise Invalid(f"{type(operation).__name__} needs a database's URL, not a server's.")
    return declared


def request_of(declared: Declared, operation: Operation[Any]) -> bytes:
    members = asdict(operation)
    if declared.inline is not None and (inner := members.pop(declared.inline)) is not None:
        members |= asdict(inner)
    # An empty `Raw` is a value that was not given.
    given = {name: member for name, member in members.items() if type(member) is not Raw or member}
    try:
        return to_json(given)
    except (TypeError, ValueError) as error:
        raise Invalid(f"An argument of `{declared.name}` cannot be sent: {error}") from None


def result_of(declared: Declared, body: bytes | Raw) -> Any:
    return _decoder(declared.name)(body)


@cache
def _decoder(name: str) -> Callable[[bytes | Raw], Any]:
    return msgspec.json.Decoder(BY_NAME[name].output).decode
