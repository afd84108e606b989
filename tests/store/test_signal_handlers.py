"""A signal's handler may raise or use the board at any point of a call."""

import asyncio
import itertools
import threading
import traceback

import pytest

import swarmboard
from swarmboard.engine.queries.log import Log
from swarmboard.store.sqlite import store as sqlite_store
from tests.support.signals import interrupted, raising
from tests.support.threads import in_thread, let_the_writer_leave
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def _as_in_a_busy_loop(monkeypatch):
    monkeypatch.setattr("swarmboard.store.sqlite.writing._UNQUEUED_SECONDS", 3600)
    monkeypatch.setattr("swarmboard.engine.committer._QUICK_SECONDS", 3600)
    monkeypatch.setattr("swarmboard.engine.key_queues.STUCK_SECONDS", 0.01)
    monkeypatch.setattr("swarmboard.engine.writer._IDLE_SECONDS", 0.01)


@pytest.fixture(params=["sqlite", "memory", "postgres", "http"])
def place(request):
    """A URL, and how many points to step on by. The others repeat much of what SQLite does."""
    if request.param == "memory":
        return ":memory:", 3
    stride = {"sqlite": 1, "postgres": 7, "http": 67}[request.param]
    return request.getfixturevalue(f"{request.param}_url"), stride


def count_on(board):
    return board.update("count", lambda count: count + 1, default=0).value


def at_every_point(stride, check):
    """`check(point)` says whether the call had that many."""

    def run():
        return next(point for point in itertools.count(1, stride) if not check(point))

    assert in_thread(run).result(4 * PATIENCE) > 50


@pytest.mark.parametrize("kind", [TimeoutError, RuntimeError])
def test_an_exception_is_not_taken_for_the_databases_and_nothing_lands_twice(place, kind):
    url, stride = place

    def check(point):
        before = max(count_on(board) for _ in range(2))
        outcome = interrupted(point, raising(kind), count_on, board)
        added = board.get("count").value - before
        assert added in ((0, 1) if type(outcome) is kind else (1,)), (point, outcome)
        # In a few places, `http.client` drops it, or it passes for a lost reply.
        may_be_lost = url.startswith("http") and outcome == "returned"
        assert outcome is None or type(outcome) is kind or may_be_lost, (point, outcome)
        return outcome

    with swarmboard.connect(url) as board:
        at_every_point(stride, check)


def test_an_alarm_ends_the_wait_for_a_server(http_url, monkeypatch):
    with swarmboard.connect(http_url) as board:
        monkeypatch.setattr(
            "http.client.HTTPConnection.getresponse", lambda _: raising(TimeoutError)()
        )
        with pytest.raises(TimeoutError):
            board.put("key", 1, version=0)


def test_a_conflict_of_a_handlers_own_write_does_not_make_an_update_land_twice(place):
    url, stride = place

    def check(point):
        before = count_on(board)
        outcome = interrupted(point, lambda: board.put("taken", 1, version=0), count_on, board)
        assert board.get("count").value - before <= 1, (point, outcome)
        return outcome

    with swarmboard.connect(url) as board:
        board.put("taken", 1, version=0)
        at_every_point(stride, check)


def test_no_caller_on_a_loop_is_left_waiting_by_an_exception():
    async def append_together(point):
        appends = [asyncio.ensure_future(board.aio().append(str(point), [n])) for n in range(3)]
        _, waiting = await asyncio.wait(appends, timeout=PATIENCE)
        assert not waiting, point
        landed = [item.value for item in board.read(str(point))]
        assert len(landed) == len(set(landed))
        assert all(n in landed or append.exception() for n, append in enumerate(appends))

    def alarm():
        # Nothing can mend a future that was cut short while it was being resolved.
        callers = [frame.f_code.co_name for frame, _ in traceback.walk_stack(None)]
        if "call_soon" not in callers:
            raise TimeoutError

    def check(point):
        outcomes = []

        def dispatch(*arguments):
            outcomes.append(interrupted(point, alarm, usual, *arguments))
            if isinstance(outcomes[-1], TimeoutError):
                raise outcomes[-1]

        let_the_writer_leave(board)
        writer._dispatch = dispatch
        asyncio.run(append_together(point))
        return outcomes[0]

    with swarmboard.connect(":memory:") as board:
        count_on(board)
        writer = board._backend._writer
        usual = writer._dispatch
        at_every_point(2, check)


async def test_callers_who_share_a_commit_hear_that_an_exception_left_it_in_doubt(
    sqlite_url, monkeypatch
):
    async with await swarmboard.connect_async(sqlite_url) as board:
        await board.append("stream", ["first"])
        let_the_writer_leave(board)
        apply = sqlite_store.SqliteStore.apply

        def then_an_alarm(*arguments):
            apply(*arguments)
            raise TimeoutError

        monkeypatch.setattr(sqlite_store.SqliteStore, "apply", then_an_alarm)
        appends = (board.append("stream", [number]) for number in range(3))
        kinds = [type(each) for each in await asyncio.gather(*appends, return_exceptions=True)]
        assert kinds == [TimeoutError, swarmboard.OutcomeUnknown, swarmboard.OutcomeUnknown]
        assert await board.length("stream") == 4


def hold_a_lock(board):
    board.lock("path", wait=1).release()


USES = {
    "append": lambda board: board.append("stream", [1]),
    "update": count_on,
    "lock": hold_a_lock,
    "compact": lambda board: board.compact(0),
    "watch": lambda board: next(board.watch("quiet", timeout=0.001), None),
}


@pytest.mark.parametrize("use", USES)
def test_a_handlers_call_works_or_is_refused_at_once(place, use):
    url, stride = place
    worked = []

    def handler():
        try:
            USES[use](board)
        except RuntimeError as refusal:
            assert "In a signal handler" in str(refusal)  # noqa: PT017
        else:
            worked.append(use)

    def check(point):
        before, counted = count_on(board), worked.count("update")
        outcome = interrupted(point, handler, count_on, board)
        assert outcome in (None, "returned"), point
        assert board.get("count").value == before + 1 + worked.count("update") - counted
        return outcome

    with swarmboard.connect(url) as board:
        at_every_point(stride * (1 if use == "append" else 3), check)
        assert worked
        assert board.length("stream") == worked.count("append")


def test_a_handler_can_write_to_another_database_at_any_point(sqlite_url):
    def check(point):
        outcome = interrupted(point, lambda: count_on(other), count_on, board)
        assert outcome in (None, "returned"), point
        return outcome

    with swarmboard.connect(sqlite_url) as board, swarmboard.connect(":memory:") as other:
        at_every_point(3, check)


def test_a_handler_is_refused_at_once_on_a_second_connection_to_the_file(sqlite_url, monkeypatch):
    with swarmboard.connect(sqlite_url) as board, swarmboard.connect(sqlite_url) as other:
        monkeypatch.setattr(sqlite_store, "apply", lambda *_: other.put("other", 1, version=0))
        with pytest.raises(RuntimeError, match="cannot wait"):
            board.put("key", 1, version=0)


def test_a_handlers_read_is_refused_at_once_while_a_fork_holds_the_connections(sqlite_url):
    def read_in_a_fork():
        store.before_fork()
        try:
            return board.get("key")
        finally:
            store.after_fork_in_parent()

    with swarmboard.connect(sqlite_url) as board:
        store = board._backend.store
        assert type(in_thread(read_in_a_fork).exception(PATIENCE)) is RuntimeError


def test_a_handler_can_close_the_board_while_a_loop_hands_a_read_to_a_thread(sqlite_url):
    async def read(point):
        backend = swarmboard.connect(sqlite_url)._backend
        reads = []

        def start():
            reads.append(backend._call_in_thread(Log(), is_long=False))

        outcome = interrupted(point, backend.close, start)
        assert outcome in (None, "returned") or "has been closed" in str(outcome), point
        await asyncio.gather(*reads, return_exceptions=True)
        backend.close()
        return outcome

    at_every_point(3, lambda point: asyncio.run(read(point)))


def test_a_handler_can_read_at_any_point_unless_the_board_is_in_memory(place):
    url, stride = place

    def check(point):
        before, seen = count_on(board), []
        outcome = interrupted(point, lambda: seen.append(board.get("count").value), count_on, board)
        if not (url == ":memory:" and type(outcome) is RuntimeError):
            assert outcome is None or (outcome, seen[0] - before in (0, 1)) == ("returned", True)
        return outcome

    with swarmboard.connect(url) as board:
        at_every_point(stride, check)


def test_a_handler_can_close_the_board_at_any_point(place):
    url, stride = place

    def check(point):
        board = swarmboard.connect(url)
        count_on(board)
        outcome = interrupted(point, board.close, count_on, board)
        assert outcome in (None, "returned") or "has been closed" in str(outcome), point
        board.close()
        wait_until(lambda: "swarmboard-close" not in [each.name for each in threading.enumerate()])
        return outcome

    at_every_point(3 * stride, check)
