"""Reads under an agent's token: nothing outside its paths and kinds shows."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from swarmboard.engine import clock
from swarmboard.engine.history.retention import GetRetention
from swarmboard.engine.history.why import Why
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries import backlog, listings, state, streams, tasks
from swarmboard.engine.queries.log import Log
from swarmboard.engine.reader import Query, Reader
from swarmboard.model import paths
from swarmboard.model.errors import Denied
from swarmboard.model.results import Attempt, Lock, Question, Stream, Task
from swarmboard.model.rows import Space
from swarmboard.rules.claims import Claimed
from swarmboard.rules.command import split_step_token, step_token
from swarmboard.rules.holds import lease_lost
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.rules.tokens import Grant
from swarmboard.server import log_view, why_view
from swarmboard.server.scopes import HIDDEN
from swarmboard.store.tables import BY_TASK

_TASKS_AT_A_TIME = 500
_CLAIMED_BY = f"""
SELECT revision FROM swarmboard.log
WHERE board = $1 AND task = $2 AND {BY_TASK} AND type = 'task.claimed' AND agent || '' = $3
LIMIT 1
"""


class _View(Query[Any]):
    show: Callable[[Reader, Grant, Any], Any]
    grant: Grant
    query: Query[Any]

    def run(self, reader: Reader) -> Any:
        return self.show(reader, self.grant, self.query)


def under(grant: Grant, query: Query[Any]) -> Query[Any]:
    """The query as this token may run it. Under limits, one that is unknown here is refused."""
    if show := _OF_OWN_HOLDS.get(type(query)):
        return _View(show, grant, query)
    if not grant.is_limited:
        return query
    match query:
        case state.Revision() | clock.Now() | GetRetention():
            pass
        case state.Get():
            grant.check_keys(query.key)
        case state.GetMany():
            grant.check_keys(*query.keys)
        case streams.Read():
            grant.check_keys(query.stream)
        case tasks.HasWork() | tasks.NextKind() | backlog.Backlogs():
            grant.check_kinds(*query.kinds)
        case _ if show := _FILTERED.get(type(query)):
            return _View(show, grant, query)
        case _:
            raise Denied("This needs a token that is not limited to paths or kinds.")
    return query


def check_has_run(reader: Reader, grant: Grant, task_id: str) -> None:
    """Without a claim, an agent may write in the name of a task only if it has run it."""
    if not reader.rows(_CLAIMED_BY, task_id, grant.agent):
        raise Denied(f"{grant.agent!r} has not claimed task {task_id!r}, so cannot act for it.")


# What any agent's token holds.


def _renew(reader: Reader, grant: Grant, query: Renew) -> list[str]:
    """Another agent's lease is reported as lost. A token never passes from agent to agent."""
    if query.kind == "step":
        running = reader.tasks([split_step_token(token)[0] for token in query.names])
        own = {
            step_token(task.id, task.claim or 0)
            for task in running
            if task.agent == grant.agent and grant.serves(task.kind)
        }
    elif query.kind == "lock":
        locks = listings.Locks().run(reader)
        own = {str(lock.token) for lock in locks if lock.agent == grant.agent}
    else:
        records = reader.records(query.kind, query.names)
        own = {record.key for record in records if record.agent == grant.agent}
    names = [name for name in query.names if name in own]
    held = set(names) - set(replace(query, names=names).run(reader))
    return [name for name in query.names if name not in held]


def _resume(reader: Reader, grant: Grant, query: tasks.Resume) -> Claimed:
    task_id, _ = split_step_token(query.token)
    if not _served(reader, grant, [task_id]):
        raise lease_lost(task_id, None)
    claimed = query.run(reader)
    if claimed.task.agent != grant.agent:
        raise Denied(f"That claim is another agent's, and this token acts as {grant.agent!r}.")
    return claimed


def _ticket_ahead(reader: Reader, grant: Grant, query: listings.TicketAhead) -> str | None:
    own = all(each.agent == grant.agent for each in reader.records(Space.TICKET, [query.ticket]))
    return query.run(reader) if own else None


# Keys.


def _scan(reader: Reader, grant: Grant, query: state.Scan) -> state.Page:
    parts = grant.parts_of(query.path)
    if len(parts) == 1:
        return replace(query, path=parts[0]).run(reader)
    at = state.Revision(query.at).run(reader)
    pages = [replace(query, path=part, at=at).run(reader) for part in parts]
    entries = [entry for page in pages for entry in page.entries]
    entries.sort(key=lambda entry: entry.key, reverse=query.reverse)
    return state.Page(entries[: query.limit], at, any(page.outdated for page in pages))


def _streams(reader: Reader, grant: Grant, query: streams.Streams) -> list[Stream]:
    parts = grant.parts_of(query.path)
    found = [stream for part in parts for stream in replace(query, path=part).run(reader)]
    return sorted(found, key=lambda stream: stream.name)[: query.limit]


def _schemas(reader: Reader, grant: Grant, query: listings.Schemas) -> dict[str, Any]:
    """A schema above the token's paths binds its writes, so it shows."""
    own = [""] if grant.paths is None else grant.paths
    found = query.run(reader).items()
    return {path: schema for path, schema in found if any(paths.overlap(path, p) for p in own)}


def _locks(reader: Reader, grant: Grant, query: listings.Locks) -> list[Lock]:
    locks = [lock for lock in query.run(reader) if grant.covers(lock.path)]
    served = _served(reader, grant, (lock.task for lock in locks if lock.task))
    return [lock if lock.task in served else replace(lock, task=None) for lock in locks]


# Tasks.


def _served(reader: Reader, grant: Grant, ids: Iterable[str]) -> set[str]:
    return {task.id for task in reader.tasks(list(ids)) if grant.serves(task.kind)}


def _check_served(reader: Reader, grant: Grant, task_id: str) -> None:
    if not _served(reader, grant, [task_id]):
        raise no_such_task(task_id)


def _task(reader: Reader, grant: Grant, query: tasks.GetTask) -> Task | None:
    task = query.run(reader)
    return task if task and grant.serves(task.kind) else None


def _tasks(reader: Reader, grant: Grant, query: tasks.Tasks) -> list[Task]:
    if query.after is not None:
        _check_served(reader, grant, query.after)
    if query.kind is not None:
        grant.check_kinds(query.kind)
    if query.kind is not None or grant.kinds is None:
        return query.run(reader)
    found = [task for kind in grant.kinds for task in replace(query, kind=kind).run(reader)]
    positions: dict[str, int] = {}
    for start in range(0, len(found), _TASKS_AT_A_TIME):
        rows = reader.tasks([task.id for task in found[start : start + _TASKS_AT_A_TIME]])
        positions.update((row.id, row.position) for row in rows)
    # A task that was handed off between two of these reads is in both.
    unique = {task.id: task for task in found if task.id in positions}.values()
    return sorted(unique, key=lambda t: positions[t.id], reverse=query.reverse)[: query.limit]


def _attempts(reader: Reader, grant: Grant, query: tasks.Attempts) -> list[Attempt]:
    _check_served(reader, grant, query.id)
    return [
        attempt
        if grant.paths is None or attempt.agent == grant.agent or attempt.error is None
        else replace(attempt, error=HIDDEN, traceback=None)
        for attempt in query.run(reader)
    ]


def _dependencies(reader: Reader, grant: Grant, query: tasks.Dependencies) -> list[Task]:
    _check_served(reader, grant, query.id)
    return _of_own_kinds(reader, grant, query)


def _of_own_kinds(reader: Reader, grant: Grant, query: Query[list[Any]]) -> list[Any]:
    return [each for each in query.run(reader) if grant.serves(each.kind)]


def _questions(reader: Reader, grant: Grant, query: listings.Questions) -> list[Question]:
    questions = query.run(reader)
    served = _served(reader, grant, (question.task for question in questions))
    return [question for question in questions if question.task in served]


def _subscriptions(reader: Reader, grant: Grant, query: listings.Subscriptions) -> list[Any]:
    return [each for each in _of_own_kinds(reader, grant, query) if grant.covers(each.path)]


def _workers(reader: Reader, grant: Grant, query: listings.Workers) -> list[Any]:
    return [
        replace(worker, kinds=kinds)
        for worker in query.run(reader)
        if (kinds := {kind: n for kind, n in worker.kinds.items() if grant.serves(kind)})
    ]


def _pending_kinds(reader: Reader, grant: Grant, query: tasks.PendingKinds) -> list[str]:
    return list(filter(grant.serves, query.run(reader)))


_Shows = dict[type, Callable[[Reader, Grant, Any], Any]]
_OF_OWN_HOLDS: _Shows = {Renew: _renew, tasks.Resume: _resume, listings.TicketAhead: _ticket_ahead}
_FILTERED: _Shows = {
    state.Scan: _scan,
    streams.Streams: _streams,
    listings.Schemas: _schemas,
    listings.Locks: _locks,
    listings.Questions: _questions,
    listings.Subscriptions: _subscriptions,
    listings.Workers: _workers,
    tasks.GetTask: _task,
    tasks.Tasks: _tasks,
    tasks.CountTasks: _of_own_kinds,
    tasks.Attempts: _attempts,
    tasks.Dependencies: _dependencies,
    tasks.PendingKinds: _pending_kinds,
    Log: log_view.log,
    Why: why_view.why,
}
