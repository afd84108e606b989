"""Events and tasks for lists, which show only the start of a value."""

from typing import Any

from msgspec.structs import asdict

from swarmboard.model.results import Event, Task
from swarmboard.model.values import dumps

_LENGTH = 160
#: The member of an event's value that says the most.
_GISTS = {
    "task.posted": "kind",
    "task.handed_off": "kind",
    "task.completed": "result",
    "task.retrying": "error",
    "task.failed": "error",
    "task.conflict": "key",
    "task.blocked": "key",
    "task.asked": "question",
    "task.answered": "answer",
    "once": "name",
    "effect": "name",
}


def preview(value: Any) -> str:
    return _cut(dumps(value))


def of_event(event: Event) -> dict[str, Any]:
    fields = asdict(event)
    value = fields.pop("value")
    if event.type in _GISTS and isinstance(value, dict):
        value = value.get(_GISTS[event.type])
    if isinstance(value, str) and event.key is None:
        return fields | {"preview": _cut(value)}
    return fields | {"preview": None if value is None else preview(value)}


def of_task(task: Task) -> dict[str, Any]:
    fields = asdict(task)
    del fields["context"], fields["result"]
    context = None if task.context is None else preview(task.context)
    return fields | {"preview": context, "error": task.error and _cut(task.error)}


def _cut(text: str) -> str:
    return text if len(text) <= _LENGTH else f"{text[:_LENGTH]}…"
