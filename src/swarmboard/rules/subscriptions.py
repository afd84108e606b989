"""A subscription posts a task in the commit that changes a key under its path."""

from msgspec import Raw

from swarmboard.model.checks import check_name
from swarmboard.model.errors import NotFound
from swarmboard.model.paths import check_path, owned
from swarmboard.model.results import Status, Subscription
from swarmboard.model.rows import Detail, Record, Space
from swarmboard.model.values import digest, dumps
from swarmboard.rules import lifecycle
from swarmboard.rules.command import Command, Landed, Then
from swarmboard.rules.draft import Draft
from swarmboard.rules.lines import Line
from swarmboard.rules.posting import NewTasks, post_tasks

# A path's record maps the name of each subscription on it to {"kind": ...}. One that has not yet
# fired for all the keys that existed also has "backlog": the space and the last key done.
_BACKLOG_KEYS = 1000


def subscriptions_in(record: Record) -> list[Subscription]:
    return [Subscription(name, record.key, data["kind"]) for name, data in record.data.items()]


def subscribers(draft: Draft, key: str) -> list[Subscription]:
    """The subscriptions that the caller's change of a key fires: all on it but its own."""
    records = draft.covering(Space.SUBSCRIPTION, key)
    if not records:
        return []
    cause = draft.task(draft.by.task) if draft.by.task else None
    own = (cause.detail.subscription, cause.kind) if cause else None
    found = (subscription for record in records for subscription in subscriptions_in(record))
    return [each for each in found if (each.name, each.kind) != own]


def fire(draft: Draft, subscription: Subscription, key: str) -> None:
    """Post a run, unless one has yet to start and will see this change anyway.

    One that has stored anything does not count: it would skip its effects for the new value.
    """
    serial = owned(subscription.name, key)
    line = Line(draft, Space.SERIAL, serial)
    latest = draft.task(line.at(line.last)) if line else None
    if (
        latest
        and latest.kind == subscription.kind
        and latest.status in (Status.PENDING, Status.WAITING)
        and not (latest.attempts or latest.detail.has_memos or latest.detail.round)
    ):
        cause = draft.task(draft.by.task) if draft.by.task else None
        depth = cause.detail.depth + 1 if cause else 0
        if latest.detail.queued or depth < latest.detail.depth:
            if draft.latest != draft.version:  # a new subscription's commit may have no event yet
                draft.emit("task.waiting", task=latest.id)
            # Its version tells the run ahead what it has missed. And it is no deeper than this
            # change, which must not fail with a cycle that it was no part of.
            depth = min(depth, latest.detail.depth)
            lifecycle.save(draft, lifecycle.with_detail(latest, depth=depth))
        return
    context = Raw(dumps({"subscription": subscription.name, "key": key}))
    detail = Detail(subscription=subscription.name, key=key, serial=serial)
    post_tasks(draft, NewTasks(subscription.kind, [context]), detail)


def _find(draft: Draft, name: str) -> Record | None:
    return next((r for r in draft.table(Space.SUBSCRIPTION).values() if name in r.data), None)


def _remove(draft: Draft, record: Record, name: str) -> None:
    others = record.data
    del others[name]
    if others:
        draft.put(Space.SUBSCRIPTION, record.key, dumps(others))
    else:
        draft.erase(Space.SUBSCRIPTION, record.key)
    draft.emit("subscription.removed", record.key, dumps({"name": name}))


class Subscribe(Command[Subscription]):
    """Post a task of `kind` for each key under `path`, now and whenever one changes."""

    path: str
    kind: str
    name: str | None = None

    def __post_init__(self) -> None:
        self.path = check_path(self.path)
        self.kind = check_name(self.kind, "kind")
        if self.name is None:
            name = f"{self.kind}:{self.path}"
            self.name = name if len(name) <= 200 else f"{name[:160]}:{digest(name)}"
        self.name = check_name(self.name, "subscription name")

    @property
    def _subscription(self) -> Subscription:
        return Subscription(self.name or "", self.path, self.kind)

    def decide(self, draft: Draft) -> bool:
        """Returns whether existing keys are left for another commit."""
        name = self._subscription.name
        old = _find(draft, name)
        is_new = not old or (old.key, old.data[name]["kind"]) != (self.path, self.kind)
        if old and is_new:
            _remove(draft, old, name)
        record = draft.table(Space.SUBSCRIPTION).get(self.path)
        on_path = record.data if record else {}
        if is_new:
            on_path[name] = {"kind": self.kind, "backlog": [Space.ENTRY, None]}
            draft.emit("subscription.added", self.path, dumps({"name": name, "kind": self.kind}))
        elif "backlog" not in on_path[name]:
            return False
        elif backlog := self._fire_backlog(draft, *on_path[name].pop("backlog")):
            on_path[name]["backlog"] = backlog
        draft.put_quietly(Space.SUBSCRIPTION, self.path, dumps(on_path))
        return "backlog" in on_path[name]

    def _fire_backlog(self, draft: Draft, space: str, last: str | None) -> list[str] | None:
        # Unguarded: the subscription is in place, so a key that this misses fires by its own write.
        records, _ = draft.source.under(
            space, self.path, newer_than=0, after=last, limit=_BACKLOG_KEYS
        )
        keys = [record.key for record in records if record.value is not None]
        draft.preload((Space.SERIAL, owned(owned(self._subscription.name, key))) for key in keys)
        for key in keys:
            fire(draft, self._subscription, key)
        if len(records) == _BACKLOG_KEYS:
            return [space, records[-1].key]
        return self._fire_backlog(draft, Space.STREAM, None) if space == Space.ENTRY else None

    def answer(self, decided: bool, landed: Landed) -> Subscription | Then:
        return Then(self) if decided else self._subscription


class Unsubscribe(Command[None]):
    """End a subscription. The tasks that it has posted stay."""

    name: str

    def __post_init__(self) -> None:
        self.name = check_name(self.name, "subscription name")

    def decide(self, draft: Draft) -> None:
        record = _find(draft, self.name)
        if record is None:
            raise NotFound(f"There is no subscription named {self.name!r} on this board.")
        _remove(draft, record, self.name)
