"""Writes under a token that is limited to paths or kinds, and what it is told of tasks."""

import copy
from typing import Any

from msgspec.structs import replace

from swarmboard.model.errors import Denied
from swarmboard.model.results import Task
from swarmboard.rules import locks, memos, posting, state, steps, tickets, workers
from swarmboard.rules.claims import Claim, ClaimById, Claimed
from swarmboard.rules.command import Command
from swarmboard.rules.streams import EditStream
from swarmboard.rules.subscriptions import Subscribe, Unsubscribe
from swarmboard.rules.tokens import Grant
from swarmboard.rules.transactions import Changes, Commit, Reads, Verify

#: In place of an error, which may quote keys and values that its reader's token does not cover.
HIDDEN = "The error is hidden from a token that is limited to paths."

# These name no key or kind. `Checked` looks at what they touch.
_CHECKED_IN_THE_COMMIT = (
    *(steps.Fail, steps.Release, posting.Retry, memos.Answer, Unsubscribe),
    *(locks.Unlock, tickets.Leave, workers.Delist),
)


def snapshot_of(command: Command[Any]) -> int:
    changes = getattr(command, "changes", None)
    reads = changes.reads if changes is not None else getattr(command, "reads", None)
    return 0 if reads is None else reads.snapshot


def narrowed(grant: Grant, command: Command[Any]) -> Command[Any]:
    """Refuse a command that names what the token does not cover, or one that is unknown here."""
    command = copy.copy(command)
    match command:
        case state.Put() | state.Patch() | state.Delete() | state.Spend():
            grant.check_keys(command.key)
        case EditStream():
            grant.check_keys(command.edit.stream)
        case Commit() | steps.Complete() | steps.Handoff():
            if isinstance(command, steps.Handoff):
                grant.check_kinds(command.kind)
            if command.changes is not None:
                command.changes = _changes(grant, command.changes)
        case Verify() | memos.Ask() | memos.Recall() | memos.Remember():
            grant.check_keys(*getattr(command, "written", ()))
            if command.reads is not None:
                command.reads = _reads(grant, command.reads)
        case posting.Post():
            _check_posts(grant, command.tasks)
        case posting.Cancel():
            if command.descendants and grant.kinds is not None:
                raise Denied("A token that is limited to kinds cannot cancel descendants.")
        case Claim():
            command.kinds = grant.kinds if command.kinds is None else command.kinds
            grant.check_kinds(*command.kinds or ())
        case ClaimById():
            grant.check_kinds(*filter(None, [command.kind]))
        case Subscribe():
            grant.check_keys(command.path)
            grant.check_kinds(command.kind)
        case locks.Acquire() | tickets.Queue() | steps.SetBack():
            # A conflict on a scan names the scanned path, of which the token may cover only parts.
            if not isinstance(command, locks.Acquire):
                command.paths = [part for path in command.paths for part in grant.parts_of(path)]
            grant.check_keys(*command.paths)
        case workers.Enlist():
            grant.check_kinds(*command.kinds)
        case steps.Note():
            if command.by.task is None:
                raise Denied("A note under this token needs a step.")
        case _ if not isinstance(command, _CHECKED_IN_THE_COMMIT):
            raise Denied("This needs a token that is not limited to paths or kinds.")
    return command


def _changes(grant: Grant, changes: Changes) -> Changes:
    grant.check_keys(*changes.written)
    for new in changes.posts:
        _check_posts(grant, new)
    return replace(changes, reads=_reads(grant, changes.reads))


def _reads(grant: Grant, reads: Reads) -> Reads:
    """A scan showed only what the token covers, so the commit rests on no more."""
    grant.check_keys(*reads.keys, *reads.own, *reads.streams)
    return replace(reads, paths=[part for path in reads.paths for part in grant.parts_of(path)])


def _check_posts(grant: Grant, new: posting.NewTasks) -> None:
    grant.check_kinds(new.kind)
    grant.check_keys(*new.locks)


def redacted(grant: Grant, result: Any) -> Any:
    """A result without the keys outside the token's paths that the board itself puts on tasks."""
    match result:
        case [Task() | Claimed(), *_]:
            return [redacted(grant, each) for each in result]
        case Task() if not grant.serves(result.kind):
            # It was posted again by its id, and has been handed off since the first time.
            return replace(result, kind="", context=None, result=None, error=None, locks=())
        case _ if grant.paths is None:
            pass
        case Task():
            is_own = result.agent == grant.agent and result.status.finished
            return replace(
                result,
                context=redacted_context(grant, result.context),
                locks=tuple(filter(grant.covers, result.locks)),
                error=result.error if is_own or result.error is None else HIDDEN,
            )
        case Claimed():
            key = result.key if result.key is not None and grant.covers(result.key) else None
            return replace(result, task=redacted(grant, result.task), key=key, trail=())
        case memos.Memo(reads=Reads() as reads):
            if not all(map(grant.covers, (*reads.keys, *reads.paths, *reads.streams))):
                raise Denied("This task's stored result rests on keys outside this token's paths.")
    return result


def redacted_context(grant: Grant, context: Any) -> Any:
    """The context of a subscription's task names the key that changed."""
    match context:
        case {"subscription": _, "key": str(key), **rest} if not grant.covers(key):
            return rest
    return context
