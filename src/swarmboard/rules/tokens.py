"""Tokens: what a server lets each agent do. They are bookkeeping, so they take no revision."""

import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from swarmboard.model import paths
from swarmboard.model.checks import check_name, shown
from swarmboard.model.errors import Conflict, Denied, Invalid, NotFound
from swarmboard.model.results import as_datetime
from swarmboard.model.rows import NEXT, Record, Space
from swarmboard.model.values import check_several, dumps
from swarmboard.rules import holds, lifecycle
from swarmboard.rules.claims import ClaimById
from swarmboard.rules.command import Command, Landed
from swarmboard.rules.draft import Draft
from swarmboard.rules.locks import Acquire, Unlock
from swarmboard.rules.memos import Answer
from swarmboard.rules.posting import Cancel, Post, Retry
from swarmboard.rules.subscriptions import Subscribe, Unsubscribe, subscriptions_in
from swarmboard.rules.tickets import Leave, Queue
from swarmboard.rules.workers import Delist, Enlist

ID_LENGTH = 16


class Grant(Struct, frozen=True):
    """What a token allows. None stands for any: only the server's own token names no agent."""

    agent: str | None = None
    read_only: bool = False
    paths: list[str] | None = None
    kinds: list[str] | None = None

    @property
    def is_limited(self) -> bool:
        return self.paths is not None or self.kinds is not None

    def covers(self, key: str) -> bool:
        return self.paths is None or any(paths.covers(path, key) for path in self.paths)

    def serves(self, kind: str) -> bool:
        return self.kinds is None or kind in self.kinds

    def check_keys(self, *keys: str) -> None:
        for key in keys:
            if not self.covers(key):
                raise self._outside(key)

    def check_kinds(self, *kinds: str) -> None:
        for kind in kinds:
            if not self.serves(kind):
                raise Denied(
                    f"This token does not cover tasks of kind {kind!r}. Its kinds: {self.kinds}."
                )

    def parts_of(self, path: str) -> list[str]:
        """The paths, none under another, that make up what the token covers of this one."""
        if self.covers(path):
            return [path]
        parts = [own for own in self.paths or () if paths.covers(path, own)]
        if path and not parts:
            raise self._outside(path)
        return parts

    def _outside(self, key: str) -> Denied:
        return Denied(f"This token does not cover {key!r}. Its paths: {self.paths}.")


class Token(Struct, frozen=True):
    """A token without its secret."""

    id: str
    agent: str
    read_only: bool
    paths: list[str] | None
    kinds: list[str] | None
    created: datetime


class Stored(Struct, frozen=True):
    """A token's record. A revoked one stays, so that a late request cannot bring it back."""

    digest: str
    grant: Grant | None


load_stored = msgspec.json.Decoder(Stored).decode


def digest_of(secret: str) -> str:
    """A secret is random, so a quick hash hides it. The token's id is the start of this."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def token_of(token_id: str, grant: Grant, time: int) -> Token:
    agent = grant.agent or ""
    return Token(token_id, agent, grant.read_only, grant.paths, grant.kinds, as_datetime(time))


class AddToken(Command[Token]):
    """Let the secret whose SHA-256 is `digest` act as `agent` on this board.

    Once `paths` or `kinds` is given, the token covers only what is named: `paths` alone gives no
    tasks unless `all_kinds` is set, and `kinds` alone no keys. The path "" covers every key.
    """

    digest: str
    agent: str
    read_only: bool = False
    paths: list[str] | None = None
    kinds: list[str] | None = None
    all_kinds: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{64}", self.digest):
            raise Invalid("The digest must be a SHA-256 as 64 lower-case hexadecimal digits.")
        self.agent = check_name(self.agent, "agent")
        if self.paths is not None:
            self.paths = paths.check_paths(self.paths)
        if self.kinds is not None:
            self.kinds = sorted({check_name(k, "kind") for k in check_several(self.kinds, "kinds")})
            if self.all_kinds:
                raise Invalid("A token covers either all kinds or those that are named.")

    @property
    def _grant(self) -> Grant:
        if self.paths is None and self.kinds is None:
            return Grant(self.agent, self.read_only)
        named = set(self.paths or ())
        outermost = sorted(path for path in named if named.isdisjoint(paths.covering(path)[1:]))
        kinds = None if self.all_kinds else self.kinds or []
        return Grant(self.agent, self.read_only, None if "" in named else outermost, kinds)

    def decide(self, draft: Draft) -> int:
        token_id, value = self.digest[:ID_LENGTH], dumps(Stored(self.digest, self._grant))
        record = draft.get(Space.TOKEN, token_id)
        if record is None:
            draft.put_quietly(Space.TOKEN, token_id, value)
            return NEXT
        if record.value != value:
            raise Conflict(f"Token {token_id} has been used before. Make a new secret.")
        return record.time

    def answer(self, decided: int, landed: Landed) -> Token:
        return token_of(self.digest[:ID_LENGTH], self._grant, min(decided, landed.time))


class RevokeToken(Command[None]):
    """End a token for good."""

    id: str

    def __post_init__(self) -> None:
        self.id = check_name(self.id, "token id")

    def decide(self, draft: Draft) -> None:
        record = draft.get(Space.TOKEN, self.id)
        if record is None:
            # A secret that was given by mistake is not repeated.
            raise NotFound(f"There is no token with id {shown(self.id, 8)} on this board.")
        draft.put_quietly(Space.TOKEN, self.id, dumps(Stored(record.data["digest"], None)))


class Checked(Command[Any]):
    """A command under a token: it touches only its agent's holds and its kinds' tasks.

    This is decided in the commit, so that nothing changes hands between the check and the write.
    """

    command: Command[Any]
    grant: Grant

    def wants(self) -> Iterable[tuple[str, str]]:
        yield from self.command.wants()
        if self.command.by.task is not None:
            yield Space.TASK, self.command.by.task

    def decide(self, draft: Draft) -> Any:
        draft.by = self.command.by
        self._check_caller(draft)
        holds.check_leases(draft)
        self._check_targets(draft)
        return self.command.decide(draft)

    def answer(self, decided: Any, landed: Landed) -> Any:
        return self.command.answer(decided, landed)

    def undo(self, result: Any) -> Iterable[Command[Any]]:
        return self.command.undo(result)

    def _check_caller(self, draft: Draft) -> None:
        by = draft.by
        if by.claim is not None and (task := draft.task(by.task or "")):
            if not self.grant.serves(task.kind):
                raise holds.lease_lost(task.id, None)
            if task.claim == by.claim and task.agent not in (None, by.agent):
                raise self._not_own(f"The claim of task {task.id!r}")
        own = (self.command.token,) if isinstance(self.command, Unlock) else ()
        for token in (*by.locks, *own):
            for lock in holds.locks_with_token(draft, token):
                self._check_own(lock, f"The lock with token {token}")

    def _check_targets(self, draft: Draft) -> None:
        match self.command:
            case Cancel(id=task_id) | Retry(id=task_id):
                self._check_visible(draft, [task_id])
            case Answer(id=question_id):
                self._check_question(draft, question_id)
            case Subscribe(name=name) | Unsubscribe(name=name):
                self._check_subscription(draft, name)
            case Enlist(id=worker) | Delist(id=worker):
                self._check_own(draft.get(Space.WORKER, worker), "That worker")
            case Acquire(ticket=ticket) | Queue(ticket=ticket) | Leave(ticket=ticket):
                self._check_own(draft.table(Space.TICKET).get(ticket or ""), "That ticket")
            case command if turn := getattr(command, "turn", None):
                self._check_own(draft.table(Space.TICKET).get(turn.ticket), "That ticket")
        if self.grant.kinds is not None:
            self._check_visible(draft, tasks_needed_by(self.command))

    def _check_visible(self, draft: Draft, ids: list[str]) -> None:
        draft.preload((Space.TASK, task_id) for task_id in ids)
        for task_id in ids:
            if (task := draft.task(task_id)) and not self.grant.serves(task.kind):
                raise lifecycle.no_such_task(task_id)

    def _check_question(self, draft: Draft, question_id: str) -> None:
        if question := draft.get(Space.QUESTION, question_id):
            task = draft.task(question.data["task"])
            if task and not self.grant.serves(task.kind):
                raise Denied("This token does not cover that question's task.")
            if question.agent == self.grant.agent:
                raise Denied("An agent's token cannot answer its own question. Use another token.")

    def _check_subscription(self, draft: Draft, name: str | None) -> None:
        for record in draft.table(Space.SUBSCRIPTION).values():
            for found in subscriptions_in(record):
                covered = self.grant.covers(found.path) and self.grant.serves(found.kind)
                if found.name == name and not covered:
                    raise Denied(f"This token does not cover the subscription named {name!r}.")

    def _check_own(self, record: Record | None, what: str) -> None:
        if record is not None and record.agent != self.grant.agent:
            raise self._not_own(what)

    def _not_own(self, what: str) -> Denied:
        return Denied(f"{what} is another agent's, and this token acts as {self.grant.agent!r}.")


def tasks_needed_by(command: Command[Any]) -> list[str]:
    """The ids of the tasks that a command's posts depend on, or that it claims."""
    if isinstance(command, ClaimById):
        return [command.id]
    changes = getattr(command, "changes", None)
    posts = [command.tasks] if isinstance(command, Post) else changes.posts if changes else []
    return [task_id for new in posts for task_id in new.depends_on]
