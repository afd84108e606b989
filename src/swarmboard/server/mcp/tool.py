"""What a tool is. Its arguments and its permission come from the operation that it stands on."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from mcp import types
from msgspec import NODEFAULT
from msgspec.structs import fields

from swarmboard.client.aio.board import AsyncBoard
from swarmboard.client.remote.operations import BY_NAME, Permission
from swarmboard.model.errors import Invalid
from swarmboard.rules.steps import storable
from swarmboard.server.decoding import shape_of

Reply = dict[str, Any]
Handler = Callable[[AsyncBoard, Any], Awaitable[Reply]]

#: Clients commonly give up on a call after a minute.
LONGEST_WAIT = 50
# Spelled out, as some clients send an argument without a type as a string.
_ANY_JSON = [
    {"type": "array", "items": {}},
    *({"type": name} for name in ("object", "string", "number", "boolean", "null")),
]


class Argument(NamedTuple):
    """An argument whose type or default is the tool's own."""

    description: str
    type: Any
    default: Any = NODEFAULT


class Tool:
    def __init__(
        self, handler: Handler, operation: str, arguments: dict[str, str | Argument]
    ) -> None:
        declared = BY_NAME[operation]
        self.name, self.permission, self._handler = handler.__name__, declared.permission, handler
        inherited = {field.name: field for field in fields(shape_of(declared.input).twin)}
        own = {
            name: Argument(given, inherited[name].type, inherited[name].default)
            if isinstance(given, str)
            else given
            for name, given in arguments.items()
        }
        self._input = msgspec.defstruct(
            self.name,
            [(name, argument.type, argument.default) for name, argument in own.items()],
            kw_only=True,
            forbid_unknown_fields=True,
        )
        self.listing = types.Tool(
            name=self.name,
            description=" ".join((inspect.getdoc(handler) or "").split()),
            input_schema={
                "type": "object",
                "properties": {name: _schema_of(argument) for name, argument in own.items()},
                "required": [name for name in own if own[name].default is NODEFAULT],
                "additionalProperties": False,
            },
            annotations=types.ToolAnnotations(
                read_only_hint=self.permission is Permission.READ,
                destructive_hint=operation in ("put", "complete"),
                open_world_hint=False,
            ),
        )

    def parse(self, arguments: dict[str, Any]) -> Any:
        try:
            given: Any = msgspec.convert(arguments, self._input)
        except msgspec.ValidationError as error:
            names = ", ".join(self._input.__struct_fields__)
            raise Invalid(f"{storable(str(error), 300)}. `{self.name}` takes: {names}.") from None
        if hasattr(given, "wait"):
            given.wait = min(given.wait, LONGEST_WAIT)
        return given

    async def run(self, board: AsyncBoard, given: Any) -> Reply:
        return await self._handler(board, given)


def tool(operation: str, /, **arguments: str | Argument) -> Callable[[Handler], Tool]:
    """A tool with its function's name and docstring, for the declared operation of this name.

    An argument given as a description takes its type and default from that operation.
    """
    return lambda handler: Tool(handler, operation, arguments)


def waiting(what: str, default: float = 0) -> Argument:
    return Argument(f"Seconds to wait {what}, at most {LONGEST_WAIT}.", float, default)


def _schema_of(argument: Argument) -> dict[str, Any]:
    (schema,), named = msgspec.json.schema_components([argument.type], ref_template="{name}")
    schema = {**_plain(schema, named), "description": argument.description}
    if isinstance(argument.default, int | float | str):
        schema["default"] = argument.default
    return schema


def _plain(schema: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """A schema without references or alternatives, which clients pass on unevenly."""
    match schema:
        case {"$ref": name}:
            return _plain({k: v for k, v in named[name].items() if k != "title"}, named)
        case {"anyOf": options}:
            offered = [each for each in options if each.get("type") != "null"]
            return _plain(offered[0], named)
        case {"enum": [str(), *_]}:
            return {"type": "string", **schema}
        case {"type": "array"}:
            return {"type": "array", "items": _plain(schema.get("items", {}), named)}
        case {"properties": members}:
            return {**schema, "properties": {k: _plain(v, named) for k, v in members.items()}}
    return schema or {"anyOf": _ANY_JSON}
