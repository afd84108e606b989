"""A task that needs a held path is parked: PENDING, but not ready until the path is released.

Each path has a line per kind, and a release wakes only the first of each. So a thousand tasks
behind one lock cost a thousand wake-ups, not half a million.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from swarmboard.model import paths
from swarmboard.model.results import Status
from swarmboard.model.rows import Gate, Space, TaskRow, after
from swarmboard.model.values import dumps
from swarmboard.rules.draft import Draft
from swarmboard.rules.lines import Line

# A parked task looks again after this long, in case the one woken before it is never claimed.
_RECHECK_SECONDS = 60
# For this long, callers who asked later for a lock on the path leave it to a woken task.
_HEAD_START_SECONDS = 2
_STAMP = "parked"


def ticket_of(task_id: str) -> str:
    """It sorts before callers' tickets, so within one clock tick the task goes first."""
    return f"#{task_id}"


def end_head_start(draft: Draft, task_id: str) -> None:
    if ticket_of(task_id) in draft.table(Space.TICKET):
        draft.erase(Space.TICKET, ticket_of(task_id))


def park(draft: Draft, task: TaskRow, path: str) -> None:
    end_head_start(draft, task.id)
    if task.detail.parked_on != path:
        _line(draft, path, task.kind).push(task.id)
    wanted = draft.get(Space.WANTED, path)
    draft.put_quietly(
        Space.WANTED, path, dumps(sorted({task.kind, *(wanted.data if wanted else ())}))
    )
    draft.put_quietly(Space.STAMP, _STAMP, "null")
    since = task.detail.parked_since or draft.source.head().now
    overtaken = task.detail.parked_since is not None
    detail = replace(task.detail, parked_on=path, parked_since=since, overtaken=overtaken)
    draft.put_task(replace(task, gate=Gate.PARKED, expires=after(_RECHECK_SECONDS), detail=detail))


def wake_overlapping(draft: Draft, released: Iterable[str]) -> None:
    # The stamp's guard makes a release and a park that race see each other.
    if draft.get(Space.STAMP, _STAMP) is None:
        return
    wanted: set[str] = set()
    for path in released:
        wanted.update(paths.covering(path))
        wanted.update(record.key for record in draft.under(Space.WANTED, path))
    wake(draft, sorted(wanted))


def wake(draft: Draft, wanted_paths: Iterable[str]) -> None:
    """Make the first task of each line on exactly these paths ready."""
    keys = list(wanted_paths)
    draft.preload((Space.WANTED, path) for path in keys)
    for path in keys:
        if wanted := draft.get(Space.WANTED, path):
            left = [kind for kind in wanted.data if _wake_first(draft, path, kind)]
            if left:
                draft.put_quietly(Space.WANTED, path, dumps(left))
            else:
                draft.erase(Space.WANTED, path)


def _wake_first(draft: Draft, path: str, kind: str) -> bool:
    """Returns whether more wait behind it."""
    line = _line(draft, path, kind)
    while line:
        task = draft.task(line.at(line.first))
        line.pop()
        if task and task.status is Status.PENDING and task.detail.parked_on == path:
            detail = replace(task.detail, parked_on=None)
            draft.put_task(replace(task, gate=Gate.RULED, expires=None, detail=detail))
            ticket = {
                "for": "task",
                "paths": [path],
                "task": task.id,
                "since": detail.parked_since,
                "overtaken": detail.overtaken,
            }
            draft.put_quietly(
                Space.TICKET, ticket_of(task.id), dumps(ticket), after(_HEAD_START_SECONDS)
            )
            break
    return bool(line)


def _line(draft: Draft, path: str, kind: str) -> Line:
    return Line(draft, Space.PARKED, paths.owned(path, kind))
