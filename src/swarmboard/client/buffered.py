"""The methods of a transaction that only buffer, and so are the same in sync and async code."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TypedDict, Unpack

from msgspec import Raw

from swarmboard.client.unawaited import MustAwait
from swarmboard.client.work import Work
from swarmboard.engine.backend import Backend
from swarmboard.model.checks import Duration, check_integer
from swarmboard.model.errors import Error, Invalid
from swarmboard.model.values import NULL, encode, encode_all
from swarmboard.rules.command import Caller
from swarmboard.rules.posting import NewTasks
from swarmboard.rules.state import Edit
from swarmboard.rules.streams import StreamEdit

TaskId = str | int
_EMPTY = encode({})

#: The step whose `once` or `effect` function is running.
memoizing: ContextVar["Buffered | None"] = ContextVar("swarmboard_memoizing", default=None)


class TaskOptions(TypedDict, total=False):
    #: Higher runs first. 0 by default.
    priority: int
    delay: Duration
    #: 3 by default.
    max_attempts: int
    depends_on: Iterable[TaskId]
    #: Run even if a dependency failed or was cancelled.
    allow_failed: bool
    #: Tasks with the same name here run one at a time, in order.
    serial: str | None
    #: Paths to lock with the claim.
    locks: str | Iterable[str]


def given_contexts(contexts: list[Raw]) -> list[Raw]:
    """A task without a context gets an object, which steps can add to."""
    return [_EMPTY if raw == NULL else raw for raw in contexts] if NULL in contexts else contexts


def new_tasks(
    kind: str, contexts: Iterable[Any], ids: Iterable[TaskId] | None, options: TaskOptions
) -> NewTasks:
    encoded = given_contexts(encode_all(contexts, "context"))
    return NewTasks(kind, encoded, ids, **options)  # type: ignore[arg-type]


class Buffered(MustAwait):
    def __init__(
        self, backend: Backend, by: Caller, snapshot: int | None, reason: str | None = None
    ) -> None:
        self._backend, self._by, self._snapshot = backend, by, snapshot
        #: Logged with the commit.
        self.reason = reason
        self._work: Work | None = None
        #: How it ended, once it has.
        self._ended: str | None = None

    def put(
        self, key: str, value: Any, *, ttl: Duration | None = None, version: int | None = None
    ) -> None:
        """Write an entry at the commit. `version` is for a key that was read elsewhere."""
        self._writable().add_edit(Edit("put", key, encode(value), ttl, version))  # type: ignore[arg-type]

    def merge(self, key: str, merge_patch: Any, *, version: int | None = None) -> None:
        """Apply a JSON Merge Patch at the commit."""
        self._writable().add_edit(Edit("merge", key, encode(merge_patch, "patch"), None, version))

    def patch(self, key: str, operations: Any, *, version: int | None = None) -> None:
        """Apply a JSON Patch at the commit."""
        self._writable().add_edit(Edit("patch", key, encode(operations, "patch"), None, version))

    def delete(self, key: str, *, version: int | None = None) -> None:
        """Delete an entry at the commit, if it exists."""
        self._writable().add_edit(Edit("delete", key, version=version))

    def append(self, stream: str, items: Iterable[Any], *, length: int | None = None) -> None:
        """Append to a stream at the commit; with `length`, only if it is that long."""
        self._writable().add_stream_edit(StreamEdit(stream, encode_all(items, "item"), length))

    def truncate(self, stream: str, to: int, *, length: int | None = None) -> None:
        """Keep only the first `to` items. The stream must be unchanged, or `length` long."""
        work = self._writable()
        edit = StreamEdit(stream, length=length, to=check_integer(to, "length to keep"))
        work.add_stream_edit(edit)
        if length is None:
            work.note_stream(edit.stream)

    def post(
        self,
        kind: str,
        context: Any = None,
        *,
        id: TaskId | None = None,
        **options: Unpack[TaskOptions],
    ) -> str:
        """Post a task at the commit. Returns its id."""
        return self.post_many(kind, [context], ids=None if id is None else [id], **options)[0]

    def post_many(
        self,
        kind: str,
        contexts: Iterable[Any],
        *,
        ids: Iterable[TaskId] | None = None,
        **options: Unpack[TaskOptions],
    ) -> list[str]:
        """Post a task for each context at the commit. Returns their ids."""
        new = new_tasks(kind, contexts, ids, options)
        self._writable().add_posts(new)
        return list(new.ids or ())

    def _open_work(self) -> Work:
        self._check_open()
        if self._work is None:
            self._work = Work()
        return self._work

    def _writable(self) -> Work:
        if memoizing.get() is self:
            raise Invalid(
                "A function given to `once` or `effect` cannot write through its step, as a rerun "
                "would skip it. Return the value, and write it afterwards."
            )
        return self._open_work()

    def _check_open(self) -> None:
        if self._ended is not None:
            raise self._ended_error()

    def _ended_error(self) -> Error:
        return Invalid(f"This transaction has ended ({self._ended}). Start a new one.")
