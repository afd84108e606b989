"""JSON Schemas from what users pass: a schema, a pydantic model or a type."""

from typing import Any

import msgspec
from msgspec import Raw

from swarmboard.model.checks import shown
from swarmboard.model.errors import Invalid
from swarmboard.model.values import decode, encode


def _is_model_class(shape: Any) -> bool:
    return isinstance(shape, type) and hasattr(shape, "model_json_schema")


def _is_json(shape: Any) -> bool:
    return shape is None or isinstance(shape, dict | bool | str | list | int | float)


def schema_of(shape: Any) -> Raw:
    if _is_model_class(shape):
        shape = shape.model_json_schema()
    elif not _is_json(shape):
        try:
            shape = msgspec.json.schema(shape)
        except TypeError:
            raise Invalid(f"{shown(shape)} is not a JSON Schema, a model or a JSON type.") from None
    return encode(shape, "schema")


def shaped(value: Raw, shape: Any) -> Any:
    """A value that fits the schema, as an instance of the model or type if there is one."""
    if _is_model_class(shape):
        return shape.model_validate_json(bytes(value))
    # Not strict, as JSON Schema takes 1.0 for an integer.
    return decode(value) if _is_json(shape) else msgspec.convert(decode(value), shape, strict=False)
