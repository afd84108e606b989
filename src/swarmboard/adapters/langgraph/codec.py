"""A graph's values as JSON that people and other agents can read, and back.

What JSON can hold stays as it is. Anything else is `{"$": tag, "of": parts}`, where the tag is one
of the words below or a data class's `module:name`.
"""

import math
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

# Stored data cannot import, so the framework's own classes must be loaded by now.
import langchain_core.agents
import langchain_core.documents.base  # noqa: F401
import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptRef
from langgraph.store.base import SearchItem
from langgraph.types import Send
from pydantic import SecretBytes, SecretStr
from xxhash import xxh3_128_digest

from swarmboard import Invalid
from swarmboard.adapters.langgraph.classes import ModelShape, shape_named, shape_of, untrusted

Tree: TypeAlias = Any  # a value as JSON

TAG = "$"
PARTS = "of"
SNAPSHOT = "snapshot"
TRANSCRIPT = "transcript"

_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}


def _base64(data: bytes | bytearray) -> str:
    return b64encode(data).decode()


def _pairs(mapping: dict[Any, Any]) -> list[list[Any]]:
    return [[key, value] for key, value in tuple(mapping.items())]


def _defaultdict_parts(mapping: defaultdict[Any, Any]) -> dict[str, Any]:
    name = getattr(mapping.default_factory, "__name__", None)
    return {"default": name if name in _FACTORIES else None, "items": dict(mapping)}


# Each type's tag, how to take it apart, and how to put it together.
_KINDS: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    str: (
        "surrogates",
        lambda text: _base64(text.encode(errors="surrogatepass")),
        lambda parts: b64decode(parts).decode(errors="surrogatepass"),
    ),
    float: ("float", repr, float),
    bytes: ("bytes", _base64, b64decode),
    bytearray: ("bytearray", _base64, lambda parts: bytearray(b64decode(parts))),
    tuple: ("tuple", list, tuple),
    set: ("set", list, set),
    frozenset: ("frozenset", list, frozenset),
    dict: ("dict", _pairs, dict),
    OrderedDict: ("ordered", dict, OrderedDict),
    Counter: ("counter", dict, Counter),
    defaultdict: (
        "defaultdict",
        _defaultdict_parts,
        lambda parts: defaultdict(_FACTORIES.get(parts["default"]), parts["items"]),
    ),
    deque: (
        "deque",
        lambda queue: {"items": list(queue), "maxlen": queue.maxlen},
        lambda parts: deque(parts["items"], parts["maxlen"]),
    ),
    Send: (
        "send",
        lambda send: {"node": send.node, "arg": send.arg, "timeout": send.timeout},
        lambda parts: Send(**parts),
    ),
    _DeltaSnapshot: (SNAPSHOT, lambda snapshot: snapshot.value, _DeltaSnapshot),
    _TranscriptRef: (TRANSCRIPT, list, lambda parts: _TranscriptRef(*parts)),
}
_ASSEMBLERS = {tag: assemble for tag, _, assemble in _KINDS.values()}

# Other subclasses of these are saved as the plain type, as LangGraph's own savers do.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    list: list,
    tuple: tuple,
    dict: dict,
    BaseException: repr,
}

_EXACT_TYPES = (
    ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_INSTANCE = ormsgpack.Ext(0, b"")  # sets an instance's parts apart from a list of the same


def tagged(tag: str, parts: Tree) -> Tree:
    return {TAG: tag, PARTS: parts}


def tag_of(tree: Tree) -> Any:
    return tree.get(TAG) if type(tree) is dict else None


def has_json_keys(mapping: dict[Any, Any]) -> bool:
    return TAG not in mapping and all(type(key) is str and _is_text(key) for key in tuple(mapping))


def _is_text(text: str) -> bool:
    """False if it holds half of a surrogate pair, which UTF-8 cannot carry."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


class Codec:
    """The default: readable JSON, and no class's code runs on load unless it is `trusted`."""

    readable = True

    def __init__(self, trusted: Collection[type] = ()) -> None:
        self._trusted = frozenset(trusted)
        # Dates, UUIDs, paths and the like are left to LangGraph, held to its list of safe types.
        self.serde = JsonPlusSerializer(
            allowed_msgpack_modules=[SearchItem, SecretBytes, SecretStr, *trusted]
        )

    def encode(self, value: Any) -> Tree:
        kind = type(value)
        if value is None or kind is int or kind is bool or (kind is str and _is_text(value)):
            return value
        if kind is float and math.isfinite(value):
            return value
        # A node may be changing the value meanwhile, since LangGraph saves in the background.
        if kind is list:
            return [self.encode(element) for element in value.copy()]
        if kind is dict and has_json_keys(value := value.copy()):
            return {key: self.encode(item) for key, item in value.items()}
        tag, parts = self.take_apart(value)
        return tagged(tag, self.encode(parts)) if tag else self.encode(parts)

    def take_apart(self, value: Any) -> tuple[str | None, Any]:
        """The tag and parts of what JSON cannot hold. Without a tag, the parts stand for it."""
        kind = type(value)
        if known := _KINDS.get(kind):
            return known[0], known[1](value)
        if kind not in self._trusted:
            if shape := shape_of(kind):
                if shape.needs_its_code(value):
                    raise untrusted(kind.__qualname__)
                return shape.name, shape.parts(value)
            for base, make_plain in _PLAIN.items():
                if isinstance(value, base):
                    return None, make_plain(value)
        return "msgpack", self._serialize(value)

    def decode(self, tree: Tree, follow: Callable[[Tree], Any] | None = None) -> Any:
        """`follow` is given each tagged object that has no parts: a link to another tree."""
        kind = type(tree)
        if kind is list:
            return [self.decode(element, follow) for element in tree]
        if kind is not dict:
            return tree
        if TAG not in tree:
            return {
                key: item if type(item) is str else self.decode(item, follow)
                for key, item in tree.items()
            }
        if follow and PARTS not in tree:
            return follow(tree)
        return self._assemble(tree[TAG], self.decode(tree[PARTS], follow))

    def fingerprint(self, value: Any) -> bytes | None:
        """A digest that changes with anything inside `value`, for far less than encoding it.

        None for the rare value that has none, such as a dict with integer keys.
        """
        try:
            return xxh3_128_digest(ormsgpack.packb(value, self._expose, _EXACT_TYPES))
        except ormsgpack.MsgpackEncodeError:
            return None

    def _expose(self, value: Any) -> list[Any]:
        shape = shape_of(type(value))
        if type(shape) is ModelShape:
            hidden = value.__pydantic_private__
            return [_INSTANCE, shape.name, value.__dict__, value.__pydantic_extra__, hidden]
        return [_INSTANCE, type(value).__qualname__, *self.take_apart(value)]

    def _assemble(self, tag: str, parts: Any) -> Any:
        if ":" in tag:
            shape = shape_named(tag)
            return shape.construct(parts) if shape.cls in self._trusted else shape.assemble(parts)
        if assemble := _ASSEMBLERS.get(tag):
            return assemble(parts)
        if tag == "msgpack":
            return self._deserialize(*parts)
        if tag == "sealed":
            raise Invalid("This thread was saved with a serializer. Pass the same one as `serde`.")
        raise Invalid(f"A checkpoint holds a value of the unknown kind {tag!r}.")

    def _serialize(self, value: Any) -> list[str]:
        name = type(value).__qualname__
        try:
            _, data = self.serde.dumps_typed(value)
        except TypeError as error:
            raise Invalid(f"A checkpoint cannot hold a {name}: {error}") from error
        parts = [name, _base64(data)]
        self._deserialize(*parts)  # refuse now what could not be loaded later
        return parts

    def _deserialize(self, name: str, data: str) -> Any:
        value = self.serde.loads_typed(("msgpack", b64decode(data)))
        if type(value).__qualname__ != name:  # LangGraph gives raw data for a class it refuses
            raise untrusted(name)
        return value


class SealedCodec(Codec):
    """Leaves every value to the user's own serializer, which may encrypt it."""

    readable = False

    def __init__(self, serde: SerializerProtocol) -> None:
        super().__init__()
        self.sealer = serde

    def encode(self, value: Any) -> Tree:
        kind, data = self.sealer.dumps_typed(value)
        return tagged("sealed", [kind, _base64(data)])

    def _assemble(self, tag: str, parts: Any) -> Any:
        if tag == "sealed":
            return self.sealer.loads_typed((parts[0], b64decode(parts[1])))
        return super()._assemble(tag, parts)
