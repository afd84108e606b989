"""Take instances of data classes apart, and put them together without running their code.

Stored data names a class, so whoever can write to the board chooses it. Calling its constructor
would hand them every validator and default factory in the process, some of which read secrets from
the environment. So nothing is imported, and an instance is made by setting its fields.
"""

import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

from swarmboard import Invalid

_EMPTY_CONTAINERS = (list, dict, set, frozenset, tuple)

# Classes defined inside a function have no name to be looked up by.
_local_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


def untrusted(name: str, cause: str = "") -> Invalid:
    return Invalid(
        f"{name} {cause}can be restored only by running its own code on stored data. "
        f"To allow that, use BoardSaver(board, trusted=[{name}])."
    )


class Shape:
    """How the instances of one class become JSON-like parts, and the parts an instance again."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.name = f"{cls.__module__}:{cls.__qualname__}"

    def parts(self, instance: Any) -> Any:
        raise NotImplementedError

    def assemble(self, parts: Any) -> Any:
        raise NotImplementedError

    def construct(self, parts: Any) -> Any:
        """Like `assemble`, for a class whose code the user trusts with stored data."""
        return self.cls(**parts)

    def needs_its_code(self, instance: Any) -> bool:
        """Whether `assemble` would leave out something that the constructor sets up."""
        return False

    def _default(self, field: str, factory: Any) -> Any:
        if factory not in _EMPTY_CONTAINERS:
            raise untrusted(self.cls.__qualname__, f"was stored without its field {field!r}, and ")
        return factory()


class ModelShape(Shape):
    def __init__(self, cls: type[BaseModel]) -> None:
        super().__init__(cls)
        self._fields = cls.model_fields
        self._stored = [name for name, field in self._fields.items() if not field.exclude]
        self._takes_extras = cls.model_config.get("extra") == "allow"
        sets_up_itself = not cls.model_post_init.__module__.startswith("pydantic.")
        self._needs_code = (sets_up_itself and bool(cls.__private_attributes__)) or any(
            field.exclude and field.default_factory not in (None, *_EMPTY_CONTAINERS)
            for field in self._fields.values()
        )

    def needs_its_code(self, instance: Any) -> bool:
        return self._needs_code

    def parts(self, instance: BaseModel) -> dict[str, Any]:
        values = instance.__dict__
        declared = {name: values[name] for name in self._stored if name in values}
        return declared | (instance.__pydantic_extra__ or {})

    def assemble(self, parts: dict[str, Any]) -> Any:
        if self._needs_code:
            raise untrusted(self.cls.__qualname__)
        values, extras = parts, {}
        if parts.keys() != self._fields.keys():
            values = self._declared(parts)
            extras = {name: value for name, value in parts.items() if name not in self._fields}
        model = object.__new__(self.cls)
        object.__setattr__(model, "__dict__", values)
        object.__setattr__(model, "__pydantic_fields_set__", set(parts))
        if not self.cls.__pydantic_root_model__:
            object.__setattr__(model, "__pydantic_extra__", extras if self._takes_extras else None)
            object.__setattr__(model, "__pydantic_private__", None)
        if self.cls.__private_attributes__:
            model.model_post_init(None)  # pydantic's own, which only sets their defaults
        return model

    def construct(self, parts: Any) -> Any:
        return self.cls.model_validate(parts, by_name=True)

    def _declared(self, parts: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name, field in self._fields.items():
            if name in parts:
                values[name] = parts[name]
            elif field.default_factory is not None:
                values[name] = self._default(name, field.default_factory)
            elif not field.is_required():
                values[name] = copy.deepcopy(field.default)
        return values


class DataclassShape(Shape):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self._fields = {field.name: field for field in dataclasses.fields(cls)}

    def needs_its_code(self, instance: Any) -> bool:
        # An attribute that the class also has is a cached property, which fills itself again.
        return any(
            name not in self._fields and not name.startswith("__") and not hasattr(self.cls, name)
            for name in getattr(instance, "__dict__", ())
        )

    def parts(self, instance: Any) -> dict[str, Any]:
        return {name: getattr(instance, name) for name in self._fields if hasattr(instance, name)}

    def assemble(self, parts: dict[str, Any]) -> Any:
        instance = object.__new__(self.cls)
        for name, field in self._fields.items():
            if name in parts:
                object.__setattr__(instance, name, parts[name])
            elif field.default_factory is not dataclasses.MISSING:
                object.__setattr__(instance, name, self._default(name, field.default_factory))
            elif field.default is not dataclasses.MISSING:
                object.__setattr__(instance, name, field.default)
        return instance


class NamedTupleShape(Shape):
    def parts(self, instance: Any) -> dict[str, Any]:
        return dict(zip(self.cls._fields, instance, strict=True))

    def assemble(self, parts: dict[str, Any]) -> Any:
        values = self.cls._field_defaults | parts
        return tuple.__new__(self.cls, [values[name] for name in self.cls._fields])


class EnumShape(Shape):
    def parts(self, instance: Enum) -> Any:
        return instance.value

    def assemble(self, parts: Any) -> Any:
        return self.cls(parts)

    construct = assemble


def _shape_of(cls: type) -> Shape | None:
    """None unless `cls` is a pydantic model, a dataclass, a named tuple or an enum."""
    shape: Shape
    if hasattr(cls, "__del__") or issubclass(cls, BaseException):
        return None
    if issubclass(cls, Enum):
        shape = EnumShape(cls)
    elif issubclass(cls, BaseModel):
        shape = ModelShape(cls)
    elif issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        shape = NamedTupleShape(cls)
    elif dataclasses.is_dataclass(cls) and not issubclass(cls, str | int | float | list | dict):
        shape = DataclassShape(cls)
    else:
        return None
    _local_classes[shape.name] = cls
    return shape


shape_of: Callable[[type], Shape | None] = lru_cache(maxsize=1024)(_shape_of)


def shape_named(name: str) -> Shape:
    """Find a data class among those that the program has loaded."""
    # Pydantic makes `Box[int]` on first use, which may be still to come. `Box` has its fields.
    cls = _find(name) or _find(name.partition("[")[0])
    if cls is None or (shape := shape_of(cls)) is None:
        raise Invalid(
            f"A checkpoint holds a {name}, which is not a pydantic model, dataclass, named tuple "
            "or enum that this program has imported. Import it before loading the thread."
        )
    return shape


def _find(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for attribute in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(attribute)  # a module's __getattr__ may import
    if isinstance(found, type):
        return found
    if name not in _local_classes and "[" not in name:
        for cls in _subclasses(object):
            if cls.__qualname__ == qualname and cls.__module__ == module:
                _local_classes[name] = cls
    return _local_classes.get(name)


def _subclasses(cls: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(cls)
    for subclass in subclasses:
        if subclass.__bases__[0] is cls:  # so that each is visited once
            yield subclass
            yield from _subclasses(subclass)
