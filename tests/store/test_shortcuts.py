"""PostgreSQL's shortcuts do what the general procedure does, or leave the batch to it."""

import asyncio
import random

import psycopg
import pytest

import swarmboard
from devtools.proxy import Mishap
from swarmboard.model.batch import Batch, Topic
from swarmboard.model.rows import NEXT
from swarmboard.model.values import encode
from swarmboard.rules.command import Caller
from swarmboard.rules.posting import NewTasks, Post
from swarmboard.rules.state import Delete, Put
from swarmboard.rules.steps import Complete
from swarmboard.store.postgres import calls
from swarmboard.store.postgres.routines import SHORTCUTS
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE

KEYS = [f"keys/{number}" for number in range(12)]
TEXTS = ("plain", "NULL", 'a "b" \\ {c},', "é\U0001f600\n\x1e", "long" * 600)
#: For each table, the column that names the board, and those that may differ between twins.
TABLES = {
    "boards": ("id", ["name"]),
    "records": ("board", []),
    "task_rows": ("board", []),
    "log": ("board", []),
    "receipts": ("board", ["serial"]),
}


class Twins:
    """Repeats each batch of a board on a second one, where only the general procedure is used."""

    def __init__(self, board, twin, sql, monkeypatch):
        self._ids, self._sql = (board._backend.board, twin._backend.board), sql
        self._apply, self._shortcut = board._backend.store.apply, calls.shortcut
        #: The shortcuts that were called, each with how its batch ended.
        self.outcomes = set()
        monkeypatch.setattr(board._backend.store, "apply", self._apply_to_both)
        monkeypatch.setattr(calls, "shortcut", self._shortcut_of_the_first)
        for each in self._ids:
            sql.execute(f"LISTEN swarmboard_{each}_{Topic.CHANGE.value}")
            sql.execute(f"LISTEN swarmboard_{each}_{Topic.WORK.value}")
        self.pass_time(10**9)

    def pass_time(self, seconds):
        self._sql.execute(
            "UPDATE swarmboard.boards SET manual_clock = 1, time = time + %s", [seconds * 10**6]
        )

    def rows(self, table):
        owner, own = TABLES[table]
        query = f"SELECT (to_jsonb(t) - %s::text[])::text FROM swarmboard.{table} t"
        query += f" WHERE {owner} = %s ORDER BY 1"
        return [self._sql.execute(query, [[owner, *own], each]).fetchall() for each in self._ids]

    def hints(self):
        self._sql.execute("LISTEN last; NOTIFY last")
        heard = {each: [] for each in self._ids}
        for hint in self._sql.notifies(timeout=PATIENCE):
            if hint.channel == "last":
                break
            _, board, topic = hint.channel.split("_")
            heard[int(board)].append((topic, hint.payload))
        return heard.values()

    def _shortcut_of_the_first(self, sender, batch):
        if sender[0] != self._ids[0] or not (call := self._shortcut(sender, batch)):
            return None
        self._called = call[0].partition("(")[0].removeprefix("CALL swarmboard.")
        return call

    def _apply_to_both(self, _board, batch, _at_once):
        self._called = None
        first, second = (self._apply(each, batch) for each in self._ids)
        assert (first.state, first.head) == (second.state, second.head)
        assert first.state != "done" or first == second
        self.outcomes.add((self._called, first.state))
        return first


def together(board, commands):
    for result in asyncio.run(board._backend.async_call_many(commands)):
        if isinstance(result, Exception) and not isinstance(result, swarmboard.Error):
            raise result


def write_entries(board, chance, count):
    """Keys that are all new or all there, so that the batch has one shape. Some writes lose."""
    versions = {entry.key: entry.version for entry in board.scan("keys")}
    action = chance.choice(("create", "put", "put", "delete"))
    keys = [key for key in KEYS if (key in versions) != (action == "create")]
    agents, keeps, commands = chance.choice(("a", "ab")), chance.random() < 0.3, []
    for key in chance.sample(keys, min(count, len(keys))):
        by, reason = Caller(chance.choice(agents)), chance.choice((None, *TEXTS[:3]))
        version = versions.get(key, 0) if chance.random() < 0.85 else chance.randrange(2)
        if action == "delete":
            commands.append(Delete(by, key, version, reason))
        else:
            ttl = 5 if chance.random() < 0.1 and not keeps else None
            value = encode(chance.choice(TEXTS))
            commands.append(Put(by, key, version, value, reason, ttl, keeps))
    together(board, commands)


def run_tasks(board, chance, count):
    def post(size):
        contexts = [encode(chance.choice(TEXTS)) for _ in range(size)]
        tasks = NewTasks("job", contexts, priority=chance.randrange(2))
        return Post(Caller(chance.choice("ab")), tasks, chance.choice((None, *TEXTS[:3])))

    together(board, [post(1) for _ in range(count)] if chance.random() < 0.5 else [post(count)])
    steps = [board.claim("job", lease=3600) for _ in range(count)]
    together(board, [Complete(step._by, result=encode(chance.choice(TEXTS))) for step in steps])
    for step in steps:
        board._backend.keeper.end(step._lease)


def test_shortcuts_leave_the_rows_and_hints_that_the_general_procedure_does(
    postgres_url, monkeypatch
):
    chance = random.Random(0)
    with (
        swarmboard.connect(postgres_url) as board,
        swarmboard.connect(postgres_url, board="twin") as twin,
        psycopg.connect(postgres_url, autocommit=True) as sql,
    ):
        twins = Twins(board, twin, sql, monkeypatch)
        for _ in range(100):
            work = run_tasks if chance.random() < 0.15 else write_entries
            work(board, chance, chance.choice((1, 3)))
            twins.pass_time(1)
        for table in TABLES:
            with_shortcuts, without = twins.rows(table)
            assert with_shortcuts == without, table
        with_shortcuts, without = twins.hints()
        assert with_shortcuts == without != []
    assert twins.outcomes >= {(name, "done") for name in SHORTCUTS}
    assert twins.outcomes >= {(name, "stale") for name in ("put_one", "put_many", "create_one")}


@pytest.fixture
def board(postgres_url):
    """Has cached that there are no locks, schemas or subscriptions, and has `key` at version 1."""
    with swarmboard.connect(postgres_url) as board:
        board.put("key", 1, version=0)
        yield board


def test_a_shortcut_heeds_what_another_process_has_set_up_since(postgres_url, board):
    with swarmboard.connect(postgres_url, agent="other") as other:
        with other.lock("key"), pytest.raises(swarmboard.Locked):
            board.put("key", 2, version=1)
        for _ in range(2):  # until it trusts its cache again
            board.update("warm", str)
        other.set_schema("key", {"type": "integer"})
        with pytest.raises(swarmboard.Invalid):
            board.put("key", "two", version=1)
        other.set_schema("key", None)
        board.update("warm", str)
        other.subscribe("new", "job")
        board.put("new", 1, version=0)
        assert len(board.tasks(kind="job")) == 1


def test_a_shortcut_does_not_replace_an_entry_that_has_expired(postgres_url, board):
    version = board.put("key", 2, version=1, ttl=3600).version
    with psycopg.connect(postgres_url, autocommit=True) as sql:
        sql.execute("UPDATE swarmboard.boards SET time = time + 7200e6")
    with pytest.raises(swarmboard.Conflict):
        board.put("key", 3, version=version)
    assert [event.type for event in board.log()] == ["put", "put", "delete"]


def test_a_batch_whose_task_has_changed_keeps_none_of_its_entries(postgres_url, board):
    board.post("job", id="task")
    step = board.claim("job")
    with swarmboard.connect(postgres_url) as other:
        other.cancel("task")
    put = Put(Caller("a"), "key", 1, encode(2))
    entry, refusal = asyncio.run(board._backend.async_call_many([put, Complete(step._by)]))
    step.detach()
    assert type(refusal) is swarmboard.LeaseLost
    assert (entry.value, entry.version, board.get("key")) == (2, board.revision(), entry)


def test_a_batch_none_of_whose_entries_can_be_replaced_is_refused_at_once(board, monkeypatch):
    board.put("second", 1, version=0)
    backend = board._backend
    monkeypatch.setattr(backend.store, "read", lambda *given: pytest.fail("A second round trip"))
    rows = [("entry", key, NEXT + 1, "2", None, "a", 9) for key in ("key", "second")]
    applied = backend.store.apply(backend.board, Batch(replaced=rows, revisions=1, topics=1))
    assert (applied.state, applied.head.revision) == ("stale", 2)


def test_a_shortcut_finds_that_its_board_has_been_dropped(postgres_url, board):
    with swarmboard.connect(postgres_url) as other:
        other.drop()
    with pytest.raises(swarmboard.NotFound):
        board.put("key", 2, version=1)


@pytest.mark.parametrize("mishap", [Mishap.HANG_BEFORE, Mishap.HANG_AFTER])
def test_a_batch_that_is_sent_again_is_not_mistaken_for_one_sent_meanwhile(proxy, mishap):
    with swarmboard.connect(proxy.url, timeout=10 * PATIENCE) as board:
        trap = proxy.trap(mishap, b"marked")
        putting = in_thread(board.put, "first", "marked", version=0)
        assert (trap.sprung if mishap is Mishap.HANG_BEFORE else trap.answered).wait(PATIENCE)
        entry = board._backend._overlap.second.run(Put(Caller("a"), "key", 0, encode(1)))
        proxy.cut()
        first = putting.result(PATIENCE)
        trap.released.set()
        assert board.scan() == [first, entry]
        assert board.revision() == 2


def test_the_first_copy_of_a_shortcut_is_void_once_the_second_has_been_refused(proxy):
    with swarmboard.connect(proxy.url) as board, swarmboard.connect(proxy.url) as other:
        board.put("warm", 1, version=0)
        other.put("key", "in the way", version=0)
        store = board._backend.store
        store._reply_timeout, trap = 0.1, proxy.trap(Mishap.HANG_BEFORE, b"marked")
        with pytest.raises(swarmboard.Conflict):
            board.put("key", "marked", version=0)
        other.delete("key", version=2)
        trap.released.set()
        assert trap.answered.wait(PATIENCE)
        assert other.get("key") is None
