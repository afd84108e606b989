"""The tasks around one: its ancestors, children, dependencies and dependents."""

from typing import Any

from msgspec import Struct

from swarmboard.engine.queries.log import Log
from swarmboard.engine.queries.tasks import Dependencies, GetTask, Tasks
from swarmboard.engine.reader import Query, Reader
from swarmboard.model.paths import owned
from swarmboard.model.results import Task
from swarmboard.model.rows import Space
from swarmboard.rules.lifecycle import no_such_task
from swarmboard.server.access import Access
from swarmboard.server.dashboard.previews import of_task

#: Of each relation. A graph with more cannot be read.
MOST = 12
_NEARBY = 100


class Family(Struct, forbid_unknown_fields=True):
    id: str


class _FirstDependents(Query[list[Task]]):
    id: str

    def run(self, reader: Reader) -> list[Task]:
        edges = reader.under(Space.DEPENDENT, owned(self.id), newer_than=0, limit=MOST + 1)
        found = reader.tasks([edge.data for edge in edges]) if edges else []
        return [task.public() for task in sorted(found, key=lambda task: task.position)]


async def around(access: Access, asked: Family) -> dict[str, Any]:
    task = await access.async_call(GetTask(asked.id))
    if task is None:
        raise no_such_task(asked.id)
    is_limited = access.grant.is_limited
    waiting = Dependencies(task.id, reverse=True) if is_limited else _FirstDependents(task.id)
    needed = await access.async_call(Dependencies(task.id))
    dependents = await access.async_call(waiting)
    groups = [await _ancestors(access, task), await _children(access, task), needed, dependents]
    shown = {each.id: each for group in [[task], *groups] for each in group[:MOST]}
    needs = [(each.id, task.id) for each in needed[:MOST]]
    needs += [(task.id, each.id) for each in dependents[:MOST]]
    return {
        "tasks": [of_task(each) for each in shown.values()],
        "needs": needs,
        "truncated": any(len(group) > MOST for group in groups),
    }


async def _ancestors(access: Access, task: Task) -> list[Task]:
    found: list[Task] = []
    parent = task.parent
    while parent and len(found) <= MOST and (each := await access.async_call(GetTask(parent))):
        found.append(each)
        parent = each.parent
    return found


async def _children(access: Access, task: Task) -> list[Task]:
    """No index finds them. They were posted soon after it, or in the commit that ended a step."""
    nearby = await access.async_call(Tasks(root=task.root, after=task.id, limit=_NEARBY))
    found = {each.id: each for each in nearby if each.parent == task.id}
    for ending in ("task.handed_off", "task.completed"):
        for end in (await access.async_call(Log(task=task.id, type=ending, limit=MOST))).events:
            commit = await access.async_call(Log(end.cursor, limit=_NEARBY, reverse=True))
            for event in reversed(commit.events):
                is_post = event.type == "task.posted" and event.revision == end.revision
                if is_post and event.task and event.task not in found and len(found) <= MOST:
                    child = await access.async_call(GetTask(event.task))
                    if child and child.parent == task.id:
                        found[child.id] = child
    return list(found.values())
