"""Random runs of everything that a board does with state, against a plain model.

For a soak, set `SWARMBOARD_TEST_RUNS` to a large number. Those runs are not seeded.
"""

import io
import itertools
import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import swarmboard
from swarmboard import Compacted, Conflict, Invalid, Locked, NotFound
from swarmboard.engine.history import janitor
from swarmboard.testing import Clock
from tests.model_check.reference import SCHEMAS, Reference, covers
from tests.support.waiting import wait_until

KEYS = ["a", "a/1", "a/1/x", "a/10", "b"]
STREAMS = ["a/chat", "b/chat"]
PATHS = ["a/1", "b", "a", "a/chat", ""]
# No sum of ticks comes near a ttl or a lease, so the real time that a run takes cannot matter.
TICK, TTLS, LEASE = 600, (500, 1100), 1100
ENTRY_EVENTS, STREAM_EVENTS = ("put", "delete"), ("append", "truncate")

keys, streams, paths = map(st.sampled_from, (KEYS, STREAMS, PATHS))
numbers = st.integers(0, 9)
members = st.sampled_from("xy")
operations = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove"]), "path": st.sampled_from(["/x", "/y"])}
    | {"value": numbers}
)
puts = st.tuples(
    st.just("put"), keys, st.dictionaries(members, numbers), st.sampled_from([*TTLS, None])
)
entry_edits = st.one_of(
    puts,
    st.tuples(st.just("merge"), keys, st.dictionaries(members, st.none() | numbers), st.none()),
    st.tuples(st.just("patch"), keys, st.lists(operations, max_size=2), st.none()),
    st.tuples(st.just("delete"), keys, st.none(), st.none()),
)
appends = st.tuples(
    st.just("append"), streams, st.lists(numbers, min_size=1, max_size=3), st.none()
)
truncations = st.tuples(st.just("truncate"), streams, st.integers(0, 2), st.none())
edits = st.lists(entry_edits | appends | truncations, min_size=1, max_size=4)
one_read = st.one_of(
    st.tuples(st.just("scan"), paths),
    st.tuples(st.just("get"), keys),
    st.tuples(st.just("read"), streams),
)
reads = st.lists(one_read, max_size=2)
#: Picks from a list that is not known beforehand.
picks = st.integers(0, 99)
_names = (f"board {number}" for number in itertools.count())


def send(target, method, key, argument, option, **named):
    if option is not None:
        named["ttl" if method == "put" else "length"] = option
    getattr(target, method)(key, *(() if method == "delete" else (argument,)), **named)


def check_state(reader, state, **at):
    assert [(e.key, e.value, e.version) for e in reader.scan(**at)] == state.under("")
    for name in STREAMS:
        assert [item.value for item in reader.read(name, **at)] == state.streams.get(name, [])


def in_order(events):
    """The order within a commit is not promised across keys."""
    return sorted(events, key=lambda event: (event[0], event[2] or "", event[1]))


def logged(events):
    return in_order(
        [e.revision, e.type, e.key, None if e.type.startswith("task.") else e.value] for e in events
    )


class Board(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.url, self.model, self.closing = url, Reference(), ExitStack()
        self.board = self.connect()
        self.clock = Clock(self.board)
        self.handles, self.open, self.checked = [], [], 0

    def connect(self):
        return self.closing.enter_context(swarmboard.connect(self.url, board=next(_names)))

    def teardown(self):
        self.closing.close()

    def writer(self, pick):
        """The board, or one of the locks ever taken, and its token."""
        handle = [self.board, self.board, *self.handles[-2:]][pick % (2 + len(self.handles[-2:]))]
        return handle, getattr(handle, "token", None)

    def agree(self, call, errors, make, *, allowed=()):
        """The call fails with one of the errors that apply, or if none does, makes the change."""
        try:
            result = call()
        except (*errors, *allowed) as error:
            return error
        assert not errors
        make()
        return result

    @initialize()
    def fill(self):
        """On an empty board, most edits would be refused or have nothing to keep."""
        ttls = itertools.cycle([*TTLS, None])
        self.begin([], [("put", key, {"x": 0}, next(ttls)) for key in KEYS], 0, at_once=True)
        self.begin([], [("append", name, [0, 1], None) for name in STREAMS], 0, at_once=True)

    # Writes.

    @rule(edit=entry_edits, pick=picks, error=st.sampled_from([0, 0, 0, 1]))
    def write_entry(self, edit, pick, error):
        writer, token = self.writer(pick)
        errors, make = self.model.write([edit], token)
        version = self.model.version(edit[1]) + error
        errors |= {Conflict} if error else set()
        self.agree(lambda: send(writer, *edit, version=version), errors, make)

    @rule(edit=appends | truncations, pick=picks, error=st.sampled_from([0, 0, 0, 1]))
    def write_stream(self, edit, pick, error):
        writer, token = self.writer(pick)
        edit = (*edit[:3], len(self.model.state.streams.get(edit[1], ())) + error)
        self.agree(lambda: send(writer, *edit), *self.model.write([edit], token))

    @rule(path=paths, name=st.sampled_from([None, *SCHEMAS]), pick=picks)
    def set_schema(self, path, name, pick):
        writer, token = self.writer(pick)
        schema = SCHEMAS[name][0] if name else None
        self.agree(
            lambda: writer.set_schema(path, schema), *self.model.set_schema(path, name, token)
        )

    @rule(edits=st.lists(entry_edits, min_size=2, max_size=4))
    def write_and_let_time_pass(self, edits):
        for edit in edits:
            self.write_entry(edit, pick=0, error=0)
        self.let_time_pass()

    @rule()
    def let_time_pass(self):
        self.clock.advance(TICK)
        self.model.advance(TICK)

    # Transactions and steps.

    def read_in(self, tx, wanted):
        """Check the reads, and return the versions that they saw."""
        state, seen = self.model.state, {}
        for method, name in wanted:
            found = getattr(tx, method)(name)
            if method == "read":
                assert [item.value for item in found] == state.streams.get(name, [])
                continue
            entries = found if method == "scan" else [found] * bool(found)
            expected = [row for row in state.under(name) if method == "scan" or row[0] == name]
            assert [(e.key, e.value, e.version) for e in entries] == expected
            seen |= {entry.key: entry.version for entry in entries}
        return seen

    @rule(wanted=reads, edits=edits, pick=picks, at_once=st.booleans())
    def begin(self, wanted, edits, pick, at_once):
        writer, token = self.writer(pick)
        tx = writer.transaction()
        seen = self.read_in(tx, wanted)
        for edit in edits:
            send(tx, *edit)
        self.open.append((tx, token, wanted, edits, seen))
        if at_once:
            self.commit(-1)

    @precondition(lambda self: self.open)
    @rule(pick=picks)
    def commit(self, pick):
        tx, token, wanted, edits, seen = self.open.pop(pick % len(self.open))
        errors, make = self.model.write(edits, token, reads=seen)
        for method, name, *_ in (*wanted, *edits):
            types = STREAM_EVENTS if method in ("read", "truncate") else ENTRY_EVENTS
            changed = self.model.last_change(name, types, exact=method != "scan")
            if changed > tx.revision and method != "append":
                errors.add(Conflict)
        # A snapshot that was compacted away may be refused even if nothing has changed.
        self.agree(tx.commit, errors, make, allowed=[Conflict] * (self.model.floor > tx.revision))

    @rule(read=one_read, own=puts | appends, other=edits, and_compact=st.booleans())
    def be_overtaken(self, read, own, other, and_compact):
        self.begin([read], [own], 0, at_once=False)
        self.begin([], other, 0, at_once=True)
        if and_compact:
            self.compact(0)
        self.commit(-1)

    @rule(wanted=reads, edits=edits)
    def run_step(self, wanted, edits):
        task = self.board.post("work", max_attempts=1)
        step = self.board.claim(id=task.id)
        self.model.commit([("task.posted", None, None)])
        self.model.commit([("task.claimed", None, None)])
        seen = self.read_in(step, wanted)
        for edit in edits:
            send(step, *edit)
        done = [("task.completed", None, None)]
        error = self.agree(step.complete, *self.model.write(edits, None, reads=seen, also=done))
        if isinstance(error, Locked):
            assert self.board.task(task.id).attempts == 0
            self.model.commit([("task.blocked", None, None)])
        if error is not None:
            self.board.cancel(task.id)
            self.model.commit([("task.cancelled", None, None)])

    # Locks.

    @rule(wanted=st.sets(paths, min_size=1, max_size=2))
    def lock(self, wanted):
        held = self.agree(
            lambda: self.board.lock(wanted, lease=LEASE, wait=0), *self.model.lock(wanted, LEASE)
        )
        if not isinstance(held, Locked):
            assert held.detach() == self.model.revision
            self.handles.append(held)

    @precondition(lambda self: self.handles)
    @rule(pick=picks)
    def release(self, pick):
        held = self.handles[-1 - pick % len(self.handles)]
        held.release()
        self.model.unlock(held.token, "lock.released")

    @precondition(lambda self: self.model.locks)
    @rule(pick=picks)
    def break_lock(self, pick):
        path = sorted(self.model.locks)[pick % len(self.model.locks)]
        self.board.break_lock(path)
        self.model.unlock(self.model.locks[path][0], "lock.broken")

    # History.

    def some_revision(self, pick):
        return self.model.revision - pick % min(self.model.revision + 1, 12)

    @rule(pick=picks)
    def compact(self, pick):
        before = self.some_revision(pick)
        self.model.floor = max(self.model.floor, before)
        assert self.board.compact(before).floor == self.model.floor
        self.check_history()

    @rule(limits=st.sampled_from([(None, 1), (None, 6), (TICK / 2, None), (1.5 * TICK, 12)]))
    def retain_for_a_while(self, limits):
        for age, revisions in (limits, (None, None)):
            self.board.set_retention(age, revisions=revisions)
            self.model.retain(age, revisions)
            wait_until(lambda: self.board._backend.janitor._thread is None)
        self.check_history()

    @rule(path=paths, pick=picks)
    def purge(self, path, pick):
        writer, token = self.writer(pick)
        self.agree(lambda: writer.purge(path), *self.model.purge(path, token))

    @rule(pick=picks)
    def fork(self, pick):
        at, name = self.some_revision(pick), next(_names)
        if at < self.model.floor:
            with pytest.raises(Compacted):
                self.board.fork(name, at=at)
            return
        with self.board.fork(name, at=at) as fork:
            check_state(fork, self.model.past[at])
            assert fork.locks() == []
            fork.drop()
        assert name not in [board.name for board in self.board.boards()]

    @rule()
    def move_to_an_imported_copy(self):
        file, copy = io.BytesIO(), self.connect()
        assert self.board.export(file) == self.model.revision
        assert copy.import_(io.BytesIO(file.getvalue())) == self.model.revision
        assert copy.log() == self.board.log()
        self.board, self.clock, self.open = copy, Clock(copy), []
        tokens = sorted({token for token, _ in self.model.locks.values()})
        self.handles = [copy.resume_lock(token, lease=1) for token in tokens]
        for held in self.handles:
            held.detach()

    @rule(key=keys)
    def why(self, key):
        model = self.model
        revision = model.last_change(key, ENTRY_EVENTS)
        if not revision or (revision < model.floor and not model.version(key)):
            with pytest.raises(NotFound):
                self.board.why(key)
            return
        cause = self.board.why(key)
        assert cause.revision == revision
        assert key in str(cause)
        for origin in cause.origins:
            links = {link.name: link.revision for link in origin.links if link.relation == "read"}
            for link in origin.links:
                assert not link.revision or link.missing or cause.origin(link.revision)
            if not model.floor and not model.last_change("", ["purge"], exact=False):
                assert links == model.reads.get(origin.revision, {})
            else:
                assert links.items() <= model.reads.get(origin.revision, {}).items()

    @rule(path=paths, reverse=st.booleans(), limit=st.integers(1, 5))
    def page_through_the_log(self, path, reverse, limit):
        events = []
        while page := self.board.log(
            path=path, after=events[-1].cursor if events else None, reverse=reverse, limit=limit
        ):
            events += page
        assert logged(events[::-1] if reverse else events) == self.kept_events(path)

    def kept_events(self, path="", after=0):
        return in_order(
            event
            for event in self.model.log
            if event[0] >= max(self.model.floor, after + 1)
            and (not path or (event[2] is not None and covers(path, event[2])))
        )

    @rule()
    def check_history(self):
        model = self.model
        assert logged(self.board.log()) == self.kept_events()
        for at in range(model.floor, model.revision + 1):
            check_state(self.board, model.past[at], at=at)
        if model.floor:
            with pytest.raises(Compacted):
                self.board.scan(at=model.floor - 1)
        if model.floor > 1:
            with pytest.raises(Compacted):
                next(self.board.watch(after=model.floor - 2, timeout=0))
        with pytest.raises(Invalid, match="not yet at"):
            self.board.scan(at=model.revision + 1)
        with pytest.raises(Invalid, match="not yet at"):
            next(self.board.watch(after=model.revision + 1, timeout=0))

    @invariant()
    def board_and_model_agree(self):
        board, model = self.board, self.model
        assert board.revision() == model.revision
        assert logged(board.log(after=self.checked)) == self.kept_events(after=self.checked)
        check_state(board, model.state)
        locks = {lock.path: lock.token for lock in board.locks()}
        assert locks == {path: token for path, (token, _) in model.locks.items()}
        assert board.schemas() == {p: SCHEMAS[name][0] for p, name in model.schemas.items()}
        self.checked = model.revision


@pytest.mark.timeout(0)
@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_a_board_agrees_with_the_model(url, monkeypatch):
    monkeypatch.setattr(janitor, "_REST_SECONDS", 0)
    soak = int(os.environ.get("SWARMBOARD_TEST_RUNS", "0"))
    limits = settings(
        max_examples=soak or 12,
        stateful_step_count=30,
        derandomize=not soak,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Board(url), settings=limits)
