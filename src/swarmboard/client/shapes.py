"""JSON Schemas from what users pass: a schema, a pydantic model or a type."""

from typing import Any

import msgspec
from msgspec import Raw

from swarmboard.model.checks import shown
from swarmboard.model.errors import Invalid
from swarmboard.model.values import encode


def _is_model_class(shape: Any) -> bool:
    return isinstance(shape, type) and hasattr(shape, "model_json_schema")


def schema_of(shape: Any) -> Raw:
    if _is_model_class(shape):
        shape = shape.model_json_schema()
    elif not (shape is None or isinstance(shape, dict | bool | str | list | int | float)):
        try:
            shape = msgspec.json.schema(shape)
        except TypeError:
            raise Invalid(f"{shown(shape)} is not a JSON Schema, a model or a JSON type.") from None
    return encode(shape, "schema")


def shaped(value: Any, shape: Any) -> Any:
    """A value that fits the schema, as an instance of the model if there is one."""
    return shape.model_validate(value) if _is_model_class(shape) else value
