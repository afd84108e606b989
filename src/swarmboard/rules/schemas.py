"""JSON Schemas on paths, enforced on the value that a write leaves."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import Raw

from swarmboard.model.errors import Invalid
from swarmboard.model.rows import Record, Space, after
from swarmboard.model.values import NULL, decode, pointer, text_of
from swarmboard.rules import holds
from swarmboard.rules.command import Command
from swarmboard.rules.draft import Draft

NAMED_MISFITS = 10
_MESSAGE_LENGTH = 300
_TRIAL_SECONDS = 1800


@lru_cache(maxsize=1024)
def validator(schema: str) -> Any:
    # These are slow to import, and most boards have no schema.
    import jsonschema_rs

    from swarmboard.rules.formats import FORMATS

    document = decode(schema)
    if not isinstance(document, dict | bool):
        raise Invalid("A schema must be a JSON Schema object or a pydantic model.")
    try:
        return jsonschema_rs.validator_for(
            document, formats=FORMATS, validate_formats=True, offline=True
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        field = pointer(getattr(error, "instance_path", ()))
        raise Invalid(
            f"The schema is not valid{field and f' at {field}'}: "
            f"{_clip(str(error).splitlines()[0])}",
            field=field,
        ) from None


def misfit(schema: str, value: str) -> tuple[str, str] | None:
    """The field at which a value breaks a schema, and how."""
    instance = decode(value)
    try:
        if validator(schema).is_valid(instance):
            return None
        error = next(validator(schema).iter_errors(instance))
    except ValueError as fault:
        return "", _clip(str(fault))
    field = pointer(_place_of(error, instance))
    return field, f"{f'at {field}: ' if field else ''}{_clip(error.message)}"


def _place_of(error: Any, value: Any) -> Iterator[str | int]:
    for part in error.instance_path:
        if isinstance(value, dict) and isinstance(part, int):
            # The library takes a name such as "007" for a number.
            spellings = [name for name in value if name.lstrip("+0") == str(part).lstrip("0")]
            part = min(spellings, key=len, default=part)
        yield part
        value = value.get(part) if isinstance(value, dict) else value and value[part]
    # It reports a missing or unexpected member at the object that holds it.
    if hasattr(error.kind, "property"):
        yield error.kind.property
    elif isinstance(value, dict):
        yield from getattr(error.kind, "unexpected", ())[:1]


def _clip(message: str) -> str:
    """Keep both ends: the library starts with the value and ends with what is wrong."""
    half = _MESSAGE_LENGTH // 2
    return message if len(message) <= _MESSAGE_LENGTH else f"{message[:half]}…{message[-half:]}"


def check_fits(draft: Draft, key: str, value: str) -> None:
    for schema in draft.covering(Space.SCHEMA, key):
        if found := misfit(schema.value or "true", value):
            field, fault = found
            raise Invalid(
                f"The value of {key!r} breaks the schema on {schema.key!r}: {fault}",
                key=key,
                field=field,
            )
    for trial in draft.covering(Space.TRIAL, key):
        if misfit(trial.value or "true", value):
            draft.erase(Space.TRIAL, trial.key)


def check_entries_fit(path: str, schema: str, entries: Iterable[Record]) -> None:
    """Refuse a schema that any of these records break, naming the first few."""
    faults = ((e.key, found) for e in entries if e.value and (found := misfit(schema, e.value)))
    if named := list(islice(faults, NAMED_MISFITS + 1)):
        listed = "; ".join(f"{key!r} ({fault})" for key, (_, fault) in named[:NAMED_MISFITS])
        more = "; and more" if len(named) > NAMED_MISFITS else ""
        raise Invalid(
            f"The schema was not set on {path!r}, as entries break it: {listed}{more}.",
            key=named[0][0],
            field=named[0][1][0],
        )


class InstallSchema(Command[int | None]):
    """Commit a schema and give None, or put it on trial and give the trial's version.

    The caller then checks the existing entries and comes back with that version. Meanwhile a write
    that breaks the schema lands, and ends the trial. So busy writers cannot starve a change.
    """

    path: str
    schema: Raw
    trial: int | None = None

    def decide(self, draft: Draft) -> int | None:
        schema = None if self.schema == NULL else text_of(self.schema)
        old = draft.table(Space.SCHEMA).get(self.path)
        if schema == (old.value if old else None):
            return None
        holds.check_all_unlocked(draft, self.path)
        if schema is None:
            draft.erase(Space.SCHEMA, self.path)
            draft.emit("schema.removed", self.path)
            return None
        trial = draft.table(Space.TRIAL).get(self.path)
        if trial is None or trial.value != schema:
            return draft.put_quietly(Space.TRIAL, self.path, schema, after(_TRIAL_SECONDS))
        if trial.version != self.trial:
            return trial.version
        draft.erase(Space.TRIAL, self.path)
        draft.put(Space.SCHEMA, self.path, schema)
        draft.emit("schema.set", self.path, schema)
        return None
