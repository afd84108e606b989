"""From JSON on the wire to an operation. Nothing that arrives is trusted.

Each operation has a plain twin that describes its JSON. The twin is decoded strictly, its values
pass through the codec, and only then is the operation made, which checks its own fields.
"""

import re
import types
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import FieldInfo, fields

from swarmboard.client.buffered import given_contexts
from swarmboard.client.remote.operations import BY_INPUT, Declared
from swarmboard.engine.leases import Renew
from swarmboard.model import limits
from swarmboard.model.checks import (
    check_id,
    check_integer,
    check_name,
    check_optional_integer,
    check_text,
    shown,
)
from swarmboard.model.errors import Invalid
from swarmboard.model.values import decode, encode
from swarmboard.rules import memos, steps, workers
from swarmboard.rules.command import Caller, Operation, split_step_token
from swarmboard.rules.posting import NewTasks
from swarmboard.rules.transactions import Changes, Reads
from swarmboard.server.access import ANONYMOUS

S = TypeVar("S", bound=Struct)
Build = Callable[[Any], Any]

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_NOBODY = Caller(ANONYMOUS)


class By(Struct, forbid_unknown_fields=True):
    """Who writes, and under which leases. An agent's token replaces `agent` with its own."""

    agent: str = ANONYMOUS
    task: str | None = None
    claim: int | None = None
    locks: Sequence[int] = ()
    trace: str | None = None


def caller_of(by: By | None, step: str | None = None) -> Caller:
    if by is None and step is None:
        return _NOBODY
    by = by or By()
    task, claim = (by.task, by.claim) if step is None else split_step_token(step)
    if claim is not None and task is None:
        raise Invalid("A `claim` needs its `task`.")
    if len(by.locks) > limits.LOCK_PATHS:
        raise Invalid(f"A write carries at most {limits.LOCK_PATHS:,} locks.")
    if by.trace is not None and not _TRACEPARENT.fullmatch(by.trace):
        raise Invalid("The `trace` must be a W3C traceparent.")
    return Caller(
        check_name(by.agent, "agent"),
        None if task is None else check_id(task),
        check_optional_integer(claim, "claim"),
        tuple([check_integer(token, "lock token") for token in by.locks]),
        by.trace,
    )


def parse(body: bytes | Raw, decoder: Callable[[Any], Any] = decode) -> Any:
    if type(body) is bytes:
        body = body.removeprefix(BOM_UTF8)
    try:
        return decoder(body)
    except msgspec.ValidationError as error:
        raise Invalid(f"The request does not fit: {_clipped(error)}") from None
    except (ValueError, ArithmeticError) as error:
        raise Invalid(f"The request is not valid JSON in UTF-8: {_clipped(error)}") from None
    except RecursionError:
        raise Invalid(f"The request is nested deeper than {limits.VALUE_DEPTH} levels.") from None


def _clipped(error: Exception) -> str:
    return steps.storable(str(error), 300)


class Shape:
    """How one operation is written in JSON."""

    def __init__(self, declared: Declared) -> None:
        self.declared = declared
        own = {field.name: field for field in fields(declared.input)}
        self.has_caller = own.pop("by", None) is not None
        self._inline = own.pop(declared.inline) if declared.inline else None
        self._own = _Fields(own.values())
        self._needs_reads = "reads" in own and own["reads"].required
        specs = self._own.specs
        if self._inline is not None:
            self._inner_type = (get_args(self._inline.type) or (self._inline.type,))[0]
            self._inner = _Fields(fields(self._inner_type))
            specs = self._inner.specs + specs
        if self.has_caller:
            specs = [*specs, ("step", str | None, None), ("by", By | None, None)]
        name = declared.name.title().replace("_", "")
        self.twin = _define(f"{name}Request", specs, declared.input.__doc__)
        self._decode = msgspec.json.Decoder(self.twin).decode
        self._check = _FURTHER_CHECKS.get(declared.input)

    def from_json(self, body: bytes | Raw, step: str | None = None) -> Operation[Any]:
        twin = parse(body or b"{}", self._decode)
        if step is not None:
            twin.step = step
        return self._build(twin)

    def from_query(self, parameters: Sequence[tuple[str, str]]) -> Operation[Any]:
        return self._build(from_query(parameters, self.twin))

    def _build(self, twin: Any) -> Operation[Any]:
        given = self._own.built(twin)
        if self.has_caller:
            given["by"] = caller_of(twin.by, twin.step)
        if self._needs_reads:
            given.setdefault("reads", Reads(given["by"].claim or 0))
        if self._inline is not None:
            inner = self._inner.built(twin)
            if self._inner_type is not Changes:
                given[self._inline.name] = _made(self._inner_type, inner)
            elif self._inline.required or any(inner.values()):
                given[self._inline.name] = _changes(inner, given["by"])
        operation = self.declared.input(**given)
        if self._check is not None:
            self._check(operation)
        return operation


@cache
def shape_of(operation: type[Operation[Any]]) -> Shape:
    return Shape(BY_INPUT[operation])


def from_query(parameters: Sequence[tuple[str, str]], kind: type[S]) -> S:
    """A struct from a query string. A list is given by repeating its parameter."""
    lists, texts, can_be_empty = _members(kind)
    if can_be_empty and not parameters:
        return kind()
    given: dict[str, Any] = {}
    for name, value in parameters:
        if name in lists:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise Invalid(f"The parameter {shown(name)} is given twice.")
        else:
            given[name] = value
    converted: S = parse(b"", lambda _: msgspec.convert(given, kind, strict=False))
    # Lax conversion may read the text "null" as None.
    for name in texts.intersection(given):
        setattr(converted, name, given[name])
    return converted


@cache
def _members(kind: type[Struct]) -> tuple[set[str], set[str], bool]:
    """The fields that are lists, those that are text, and whether all have defaults."""
    members = {field.name: (field.type, *get_args(field.type)) for field in fields(kind)}
    lists = {name for name, kinds in members.items() if any(get_origin(k) is list for k in kinds)}
    texts = {name for name, kinds in members.items() if str in kinds} - lists
    return lists, texts, not any(field.required for field in fields(kind))


class _Fields:
    """The twins of some fields, and how to get the real values from them."""

    def __init__(self, originals: Iterable[FieldInfo]) -> None:
        self.specs: list[tuple[Any, ...]] = []
        self._builds: list[tuple[str, Build | None]] = []
        for field in originals:
            kind, build = _twin(field.type, field.name)
            if field.type is Reads:
                self.specs.append((field.name, kind | UnsetType, UNSET))
            elif field.required:
                self.specs.append((field.name, kind))
            elif field.type is Raw:
                self.specs.append((field.name, kind, UNSET))
            else:
                default = msgspec.field(
                    default=field.default, default_factory=field.default_factory
                )  # type: ignore[call-overload]
                self.specs.append((field.name, kind, default))
            self._builds.append((field.name, build))

    def built(self, twin: Any) -> dict[str, Any]:
        given = {}
        for name, build in self._builds:
            value = getattr(twin, name)
            if value is not UNSET:
                given[name] = value if build is None else build(value)
        return given


def _twin(kind: Any, name: str) -> tuple[Any, Build | None]:
    """The type on the wire, and what turns it into the real one if they differ."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Raw:
        what = name.removesuffix("s") if name in ("items", "contexts") else name
        return Any, lambda value: encode(value, what)
    if isinstance(kind, type) and issubclass(kind, Struct):
        return twin_of(kind)
    if origin in (list, Sequence):
        member, build = _twin(arguments[0], name)
        if build is not None:
            return list[member], lambda values: [build(value) for value in values]  # type: ignore[valid-type]
    elif origin in (Union, types.UnionType):
        member, build = _twin(arguments[0], name)
        if build is not None:
            return member | None, lambda value: None if value is None else build(value)
    return kind, None


@cache
def twin_of(kind: type[Struct]) -> tuple[type, Build]:
    members = _Fields(fields(kind))
    twin = _define(kind.__name__, members.specs, kind.__doc__)
    return twin, lambda value: _made(kind, members.built(value))


def _define(name: str, specs: list[tuple[Any, ...]], doc: str | None) -> type[Struct]:
    return msgspec.defstruct(
        name, specs, kw_only=True, forbid_unknown_fields=True, namespace={"__doc__": doc}
    )


def _made(kind: type, given: dict[str, Any]) -> Any:
    if kind is NewTasks:
        given["contexts"] = given_contexts(given["contexts"])
    return kind(**given)


def _changes(given: dict[str, Any], by: Caller) -> Changes:
    """Without `reads`, a step rests on its claim, and any other commit on an empty board."""
    changes = Changes(**{"reads": Reads(by.claim or 0), **given})
    for edit in changes.streams:
        if edit.to is not None and edit.length is None and edit.stream not in changes.reads.streams:
            raise Invalid(f"A truncation of {edit.stream!r} needs the `length` that it has now.")
    return changes


# What operations leave unchecked, as the Python client never gets it wrong.


def _check_memo(operation: memos.Recall | memos.Remember | memos.Ask) -> None:
    check_text(operation.basis, "basis")
    if isinstance(operation, memos.Ask):
        check_text(operation.question, "question", limits.VALUE_BYTES)


def _check_set_back(operation: steps.SetBack) -> None:
    if operation.agent is not None:
        check_name(operation.agent, "agent")


def _check_enlist(operation: workers.Enlist) -> None:
    check_text(operation.host, "host")
    check_integer(operation.pid, "pid")
    check_integer(len(operation.kinds), "number of kinds", 0, limits.LOCK_PATHS)
    for kind, concurrency in operation.kinds.items():
        check_name(kind, "kind")
        check_integer(concurrency, "concurrency")


def _check_renew(operation: Renew) -> None:
    check_integer(len(operation.names), "number of names", 0, limits.COMMIT_CHANGES)
    for name in operation.names:
        check_text(name, "token", 2 * limits.NAME_BYTES)


_FURTHER_CHECKS: dict[type, Callable[[Any], None]] = {
    memos.Recall: _check_memo,
    memos.Remember: _check_memo,
    memos.Ask: _check_memo,
    steps.SetBack: _check_set_back,
    workers.Enlist: _check_enlist,
    Renew: _check_renew,
}
