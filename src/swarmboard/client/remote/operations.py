"""Every operation that a server offers, declared once.

The routes, the OpenAPI document, the checks of tokens and the remote client all come from here.
What is not declared, such as a sweep, cannot be reached from outside.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from swarmboard.client.remote import requests
from swarmboard.engine import clock
from swarmboard.engine.history import boards, compaction, fork, purge, retention, why
from swarmboard.engine.leases import Renew
from swarmboard.engine.queries import backlog, listings, log, state, streams, tasks
from swarmboard.engine.queries.tokens import Tokens
from swarmboard.engine.schema_change import SetSchema
from swarmboard.model import causes, history, results
from swarmboard.model.results import Entry, Task
from swarmboard.rules import claims, locks, memos, posting, steps, tickets, tokens, workers
from swarmboard.rules.command import Operation
from swarmboard.rules.state import Delete, Patch, Put, Spend, Spent
from swarmboard.rules.streams import EditStream
from swarmboard.rules.subscriptions import Subscribe, Unsubscribe
from swarmboard.rules.transactions import Commit, Verify


class Permission(StrEnum):
    READ = "read"  # any token, within its paths and kinds
    WRITE = "write"  # the same, unless it is read-only
    SURVEY = "survey"  # a token without paths or kinds
    MANAGE = "manage"  # the same, unless it is read-only
    ADMIN = "admin"  # the server's own token


class Declared(Struct, frozen=True):
    name: str
    input: type[Operation[Any]]
    output: Any
    permission: Permission
    #: A field whose own fields stand in its place on the wire.
    inline: str | None = None
    #: For work of several commits: if it was cut short, running it again finishes it.
    resumable: bool = True


READ, WRITE, SURVEY, MANAGE, ADMIN = Permission

GROUPS: dict[str, list[Declared]] = {
    "state": [
        Declared("revision", state.Revision, int, READ),
        Declared("get", state.Get, Entry | None, READ),
        Declared("get_many", state.GetMany, state.Page, READ),
        Declared("scan", state.Scan, state.Page, READ),
        Declared("put", Put, Entry, WRITE),
        Declared("patch", Patch, Entry, WRITE),
        Declared("delete", Delete, None, WRITE),
        Declared("spend", Spend, Spent, WRITE),
        Declared("commit", Commit, int, WRITE, inline="changes"),
        Declared("schemas", listings.Schemas, dict[str, Any], READ),
        Declared("set_schema", SetSchema, None, MANAGE),
    ],
    "streams": [
        Declared("append", EditStream, int, WRITE, inline="edit"),
        Declared("read", streams.Read, streams.Items, READ),
        Declared("streams", streams.Streams, list[results.Stream], READ),
    ],
    "locks": [
        Declared("lock", requests.LockPaths, requests.Granted, WRITE),
        Declared("unlock", locks.Unlock, bool, WRITE),
        Declared("renew", Renew, list[str], WRITE),
        Declared("locks", listings.Locks, list[results.Lock], READ),
        Declared("break_lock", locks.BreakLock, None, MANAGE),
    ],
    "tasks": [
        Declared("post", requests.PostOne, Task, WRITE),
        Declared("post_many", posting.Post, list[Task], WRITE, inline="tasks"),
        Declared("task", tasks.GetTask, Task | None, READ),
        Declared("tasks", tasks.Tasks, list[Task], READ),
        Declared("wait", requests.WaitFor, Task, READ),
        Declared("task_counts", tasks.CountTasks, list[results.TaskCount], READ),
        Declared("backlogs", backlog.Backlogs, dict[str, backlog.Backlog], READ),
        Declared("attempts", tasks.Attempts, list[results.Attempt], READ),
        Declared("dependencies", tasks.Dependencies, list[Task], READ),
        Declared("cancel", posting.Cancel, Task, WRITE),
        Declared("retry", posting.Retry, Task, WRITE),
        Declared("subscribe", Subscribe, results.Subscription, WRITE),
        Declared("unsubscribe", Unsubscribe, None, WRITE),
        Declared("subscriptions", listings.Subscriptions, list[results.Subscription], READ),
        Declared("questions", listings.Questions, list[results.Question], READ),
        Declared("answer", memos.Answer, None, WRITE),
        Declared("workers", listings.Workers, list[results.Worker], READ),
    ],
    "steps": [
        Declared("claim", requests.ClaimOne, requests.Won | None, WRITE),
        Declared("complete", steps.Complete, None, WRITE, inline="changes"),
        Declared("handoff", steps.Handoff, None, WRITE, inline="changes"),
        Declared("fail", steps.Fail, results.Status, WRITE),
        Declared("release", steps.Release, None, WRITE),
        Declared("note", steps.Note, None, WRITE),
        Declared("ask", memos.Ask, memos.Memo | None, WRITE),
        Declared("recall", memos.Recall, memos.Memo | None, WRITE),
        Declared("remember", memos.Remember, None, WRITE),
    ],
    "history": [
        Declared("log", log.Log, log.Events, READ),
        Declared("why", why.Why, causes.Cause, READ),
        Declared("retention", retention.GetRetention, history.Retention | None, READ),
        Declared("set_retention", retention.SetRetention, None, ADMIN),
        Declared("compact", compaction.Compact, history.Compaction, ADMIN),
        Declared("purge", purge.Purge, None, ADMIN),
        Declared("fork", fork.Fork, None, ADMIN, resumable=False),
        Declared("boards", boards.Boards, list[history.BoardInfo], ADMIN),
        Declared("drop", boards.Drop, None, ADMIN),
    ],
    "tokens": [
        Declared("tokens", Tokens, list[tokens.Token], ADMIN),
        Declared("add_token", tokens.AddToken, tokens.Token, ADMIN),
        Declared("revoke_token", tokens.RevokeToken, None, ADMIN),
    ],
    "clients": [
        Declared("open", requests.Open, requests.Opened, READ),
        Declared("follow", requests.Follow, requests.Counters, READ),
        Declared("verify", Verify, int, READ),
        Declared("claim_many", claims.Claim, list[claims.Claimed], WRITE),
        Declared("claim_by_id", claims.ClaimById, list[claims.Claimed], WRITE),
        Declared("resume", tasks.Resume, claims.Claimed, WRITE),
        Declared("set_back", steps.SetBack, None, WRITE),
        Declared("acquire", locks.Acquire, int, WRITE),
        Declared("queue", tickets.Queue, None, WRITE),
        Declared("leave", tickets.Leave, None, WRITE),
        Declared("ticket_ahead", listings.TicketAhead, str | None, WRITE),
        Declared("enlist", workers.Enlist, None, WRITE),
        Declared("delist", workers.Delist, None, WRITE),
        Declared("has_work", tasks.HasWork, bool, READ),
        Declared("next_kind", tasks.NextKind, str | None, READ),
        Declared("pending_kinds", tasks.PendingKinds, list[str], READ),
    ],
    "clock": [
        Declared("now", clock.Now, int, READ),
        Declared("waits", clock.Waits, dict[str, int], ADMIN),
        Declared("set_clock", clock.SetClock, int, ADMIN),
    ],
}

BY_NAME = {declared.name: declared for group in GROUPS.values() for declared in group}
BY_INPUT = {declared.input: declared for declared in BY_NAME.values()}
