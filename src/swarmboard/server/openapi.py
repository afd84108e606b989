"""The OpenAPI document, made from the declared operations."""

import inspect
import re
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from swarmboard.client.remote.operations import GROUPS, Declared
from swarmboard.client.remote.requests import LONGEST_KEPT, Call
from swarmboard.model.results import Entry
from swarmboard.rules.memos import Memo
from swarmboard.server import entries, transfers
from swarmboard.server.calls import has_get
from swarmboard.server.decoding import shape_of, twin_of
from swarmboard.server.watch import WatchOptions

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_TEXT: Json = {"type": "string"}


class Error(Struct):
    """A refusal. Some codes add fields, such as `key`, `expected` and `found` for a conflict."""

    code: str
    message: str


class Reply(Struct):
    """The answer to one operation of a batch: its result, or else its error."""

    result: Any = None
    error: Error | None = None


def _parameter(name: str, place: str, description: str, schema: Json = _TEXT) -> Json:
    required = {"required": True} if place == "path" else {}
    return {"name": name, "in": place, "description": description, "schema": schema, **required}


_BOARD = _parameter("board", "query", "The board. By default the token's, or else the server's.")
_ONCE = [
    _parameter(
        "Idempotency-Key",
        "header",
        "A request that is sent again with the same key gets the first one's outcome.",
        {**_TEXT, "minLength": 1, "maxLength": 255},
    ),
    _parameter(
        "Idempotency-Attempt",
        "header",
        "How often it was sent before. A refusal then also voids earlier copies on their way.",
        {"type": "integer", "minimum": 0},
    ),
    _parameter(
        "Idempotency-Seconds",
        "header",
        "How long the key is remembered. An hour by default.",
        {"type": "integer", "minimum": 0, "maximum": LONGEST_KEPT},
    ),
]
_STEP = _parameter("step", "query", "In place of `step` in the body: `Swarmboard-Step` of a claim.")
_KEY = _parameter("key", "path", "The entry's key. Its slashes need no escaping.")
_IF_MATCH = _parameter("If-Match", "header", 'The version that was read, such as "7".')
_IF_NONE_MATCH = _parameter(
    "If-None-Match", "header", "On a write, * for a new entry. On a read, a version already held."
)


class _Document:
    def __init__(self) -> None:
        self.paths: dict[str, Json] = {}
        self.schemas: Json = {}

    def schema(self, kind: Any) -> Json:
        (schema,), components = msgspec.json.schema_components(
            [kind], ref_template=_SCHEMAS + "{name}"
        )
        for name, component in components.items():
            assert self.schemas.setdefault(name, component) == component, f"two types are {name}"
        return schema

    def query(self, kind: type[Struct]) -> list[Json]:
        """A struct's fields as parameters. One that is left out is null."""
        schema = self.schemas[self.schema(kind)["$ref"].removeprefix(_SCHEMAS)]
        parameters = []
        for name, member in schema["properties"].items():
            choices = [each for each in member.get("anyOf", [member]) if each != {"type": "null"}]
            parameters.append(
                {
                    "name": name,
                    "in": "query",
                    "required": name in schema["required"],
                    "schema": choices[0] if len(choices) == 1 else {"anyOf": choices},
                }
            )
        return parameters

    def content(self, kind: Any, media_type: str = "application/json") -> Json:
        return {"content": {media_type: {"schema": self.schema(kind)}}}

    def add(
        self, method: str, path: str, name: str, tag: str, text: str, replies: Json, **more: Any
    ) -> None:
        summary, _, description = inspect.cleandoc(text).partition("\n\n")
        self.paths.setdefault(path, {})[method] = {
            "operationId": name,
            "tags": [tag],
            "summary": re.sub(r"\s+", " ", summary),
            "description": description,
            "responses": {
                **{code: {"description": "Done.", **reply} for code, reply in replies.items()},
                "default": {"description": "Refused.", **self.content(Error)},
            },
            **more,
        }

    def add_declared(self, tag: str, declared: Declared) -> None:
        twin, path = shape_of(declared.input).twin, f"/v1/{declared.name}"
        text = f"{inspect.cleandoc(declared.input.__doc__ or '')}\n\nNeeds: {declared.permission}."
        # A memo holds raw JSON, which has no schema of its own.
        output = twin_of(Memo)[0] | None if declared.output == Memo | None else declared.output
        replies = {"200": self.content(output)}
        parameters = [_BOARD] if has_get(declared) else [_BOARD, *_ONCE]
        if shape_of(declared.input).has_caller:
            parameters.append(_STEP)
        body = self.content(twin)
        self.add(
            "post", path, declared.name, tag, text, replies, parameters=parameters, requestBody=body
        )
        if has_get(declared):
            parameters = [_BOARD, *self.query(twin)]
            self.add(
                "get", path, f"{declared.name}_by_url", tag, text, replies, parameters=parameters
            )

    def add_entries(self) -> None:
        path = "/v1/entries/{key}"
        entry = {**self.content(Entry), "headers": {"ETag": {"schema": _TEXT}}}
        reading = [_KEY, _BOARD, _IF_NONE_MATCH, *self.query(entries.ReadOptions)]
        writing = [_KEY, _BOARD, _IF_MATCH, _IF_NONE_MATCH, *_ONCE]
        changing = [*writing, *self.query(entries.WriteOptions)]
        patches: Json = {entries.MERGE_PATCH: {"schema": {}}, entries.JSON_PATCH: {"schema": {}}}
        replies = {"200": entry, "304": {"description": "Unchanged."}}
        self.add("get", path, "get_entry", "entries", "One entry.", replies, parameters=reading)
        self.add(
            *("put", path, "put_entry", "entries", "Write an entry. The body is its value."),
            {"200": entry, "201": entry},
            parameters=[*writing, *self.query(entries.PutOptions)],
            requestBody={"required": True, **self.content(Any)},
        )
        self.add(
            *("patch", path, "patch_entry", "entries", "Change an entry by a patch."),
            {"200": entry, "201": entry},
            parameters=changing,
            requestBody={"required": True, "content": patches},
        )
        text = "Delete an entry."
        self.add("delete", path, "delete_entry", "entries", text, {"204": {}}, parameters=changing)

    def add_streams(self) -> None:
        resuming = _parameter("Last-Event-ID", "header", "The cursor of the last event received.")
        self.add(
            *("get", "/v1/watch", "watch", "history", "Follow the log as server-sent events."),
            {"200": {"content": {"text/event-stream": {}}}},
            parameters=[_BOARD, resuming, *self.query(WatchOptions)],
        )
        lines = self.content(str, transfers.MEDIA_TYPE)
        for method in ("get", "post"):
            name = "export" if method == "post" else "export_by_url"
            text = "The whole board as JSON Lines.\n\nNeeds: survey."
            self.add(
                method, "/v1/export", name, "history", text, {"200": lines}, parameters=[_BOARD]
            )
        self.add(
            *("post", "/v1/import", "import", "history"),
            "Fill a new board from an export, and give its revision.\n\nNeeds: admin.",
            {"200": self.content(int)},
            parameters=[_BOARD],
            requestBody={"required": True, **lines},
        )

    def add_others(self) -> None:
        call = {"op": _TEXT, "input": {}, "key": _TEXT, "attempt": {"type": "integer"}}
        assert tuple(call) == Call.__struct_fields__
        calls = {
            "type": "array",
            "items": {"type": "object", "properties": call, "required": ["op"]},
        }
        self.add(
            *("post", "/v1/batch", "batch", "clients"),
            "Several commits or small reads, each with its own answer. Reads go first.",
            {"200": self.content(list[Reply])},
            parameters=[_BOARD, _ONCE[-1]],
            requestBody={"required": True, "content": {"application/json": {"schema": calls}}},
        )
        health = self.content(dict[str, str])
        self.add(
            *("get", "/healthz", "healthz", "server", "Whether the database answers."),
            {"200": health, "503": {"description": "It does not.", **health}},
            security=[],
        )
        self.add(
            *("get", "/metrics", "metrics", "server", "Metrics for Prometheus.\n\nNeeds: survey."),
            {"200": self.content(str, "text/plain")},
            parameters=[_BOARD],
        )


@cache
def document() -> Json:
    made = _Document()
    made.add_entries()
    for tag, group in GROUPS.items():
        for declared in group:
            made.add_declared(tag, declared)
    made.add_streams()
    made.add_others()
    return {
        "openapi": "3.1.0",
        "info": {"title": "Swarmboard", "version": version("swarmboard")},
        "security": [{"token": []}],
        "paths": made.paths,
        "components": {
            "schemas": made.schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
