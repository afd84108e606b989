"""The log under a token that is limited to paths or kinds."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from swarmboard.engine.queries.log import Events, Log
from swarmboard.engine.reader import Reader
from swarmboard.model.results import Event
from swarmboard.model.values import decode
from swarmboard.rules.tokens import Grant
from swarmboard.server.scopes import HIDDEN, redacted_context
from swarmboard.store.tables import BY_TASK

_PAGE_EVENTS = 500
_HANDOFF = f"task = given_key AND {BY_TASK} AND type || '' = 'task.handed_off'"
# What a step chose to log may quote anything that it read.
_OF_THE_STEP = ("note", "once", "effect")


class Kinds:
    """Which kind some tasks had at each revision, as a handoff changes it."""

    def __init__(self, reader: Reader, grant: Grant, ids: Iterable[str | None]) -> None:
        self._grant = grant
        self._now: dict[str, str] = {}
        self._before: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        if grant.kinds and (wanted := list({each for each in ids if each is not None})):
            self._now = dict(reader.each(wanted, "id, kind", "task_rows", "id = given_key"))
            handoffs = reader.each(wanted, "task, revision, value", "log", _HANDOFF)
            for task_id, revision, value in sorted(handoffs):
                self._before[task_id].append((revision, decode(value)["from"]))

    def served(self, task_id: str, revision: int) -> bool:
        """Whether the token covers the kind that the task had going into that revision."""
        if self._grant.kinds is None:
            return True
        earlier = (kind for until, kind in self._before[task_id] if revision <= until)
        return next(earlier, self._now.get(task_id)) in self._grant.kinds


def log(reader: Reader, grant: Grant, query: Log) -> Events:
    parts = grant.parts_of(query.path or "")
    # With one path to look at and no task events to show, the log's own index does the work.
    is_narrow = len(parts) == 1 and (bool(query.path) or grant.kinds == [])
    paging = replace(query, path=parts[0] if is_narrow else query.path)
    if query.limit == 0:
        return paging.run(reader)
    paging.limit = min(query.limit or _PAGE_EVENTS, _PAGE_EVENTS)
    found: list[Event] = []
    while True:
        page = paging.run(reader)
        kinds = Kinds(reader, grant, (event.task for event in page.events))
        shown = (_shown(grant, kinds, event) for event in page.events)
        found += [each for each in shown if each and query.task in (None, each.task)]
        if query.limit is not None and len(found) >= query.limit:
            return Events(found[: query.limit], found[query.limit - 1].cursor, True)
        if not page.more:
            return Events(found, page.cursor, False)
        paging.after, paging.limit = page.cursor, _PAGE_EVENTS


def _shown(grant: Grant, kinds: Kinds, event: Event) -> Event | None:
    is_served = event.task is not None and kinds.served(event.task, event.revision)
    if event.key is not None:
        if not grant.covers(event.key):
            return None
        if event.type.startswith("subscription.") and not grant.serves(event.value.get("kind")):
            return None
        return event if is_served else replace(event, task=None)
    if event.type == "task.handed_off" and is_served != grant.serves(event.value["kind"]):
        # The task crosses the token's edge, and only the side within it shows.
        hidden = dict.fromkeys(("kind", "context") if is_served else ("from",))
        event = replace(event, value=event.value | hidden)
    elif not is_served:
        return None
    if grant.paths is None or event.agent == grant.agent:
        return _without_keys(grant, event)
    if event.type in _OF_THE_STEP:
        return None
    if isinstance(event.value, dict) and "error" in event.value:
        event = replace(event, value={"error": HIDDEN})
    # The reason is that of a commit, which may have been about other keys.
    return _without_keys(grant, replace(event, reason=None))


def _without_keys(grant: Grant, event: Event) -> Event:
    """Leave out the keys that the board itself writes into task events."""
    value = event.value
    if not (event.type.startswith("task.") and isinstance(value, dict)):
        return event
    if "context" in value:
        value = {**value, "context": redacted_context(grant, value["context"])}
    if not grant.covers(value.get("key") or "") and "key" in value:
        value = {**value, "key": None, "agent": None}
    return replace(event, value=value)
