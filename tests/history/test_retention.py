from datetime import timedelta

import pytest

import swarmboard
from swarmboard.engine.history import janitor
from swarmboard.engine.history.compactor import Compactor
from tests.support.servers import engine_of
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr(janitor, "_REST_SECONDS", 0.01)


def floor_of(board):
    return board.boards()[0].floor


def write(board, count):
    for _ in range(count):
        board.update("count", lambda value: value + 1, default=0)


def test_retention_is_off_until_it_is_set_and_each_change_is_logged(board):
    assert board.retention() is None
    board.set_retention(timedelta(days=1), revisions=100)
    board.set_retention(86_400, revisions=100)
    assert board.retention() == swarmboard.Retention(age=86_400, revisions=100)
    board.set_retention()
    assert board.retention() is None
    assert [event.type for event in board.log()] == ["retention.set"] * 2
    for bad in ({"age": 0}, {"revisions": 0}, {"revisions": "9"}):
        with pytest.raises(swarmboard.Invalid):
            board.set_retention(**bad)


def test_a_board_keeps_its_last_revisions_but_never_overtakes_a_running_step(board):
    board.post("work")
    step = board.claim("work")
    claim = board.revision()
    board.set_retention(revisions=5)
    write(board, 20)
    wait_until(lambda: floor_of(board) == claim)
    step.put("seen", step.document("docs"))
    step.complete()
    wait_until(lambda: floor_of(board) == board.revision() - 4)


def test_a_step_that_ends_while_the_janitor_looks_counts_toward_the_revisions_kept(board):
    board.post("work")
    step = board.claim("work")
    write(board, 10)
    reader = engine_of(board).reader()
    reader.rows()
    before_it_ended = reader.head
    step.complete()
    floor = janitor._due_floor(reader, swarmboard.Retention(revisions=5), before_it_ended)
    assert floor == board.revision() - 4


def test_history_goes_once_it_is_older_than_the_age(board, clock):
    board.set_retention(age=100)
    write(board, 3)
    clock.advance(60)
    write(board, 2)
    clock.advance(60)
    write(board, 1)
    wait_until(lambda: floor_of(board))
    assert [event.value for event in board.log()] == [4, 5, 6]


def test_short_lived_clients_compact_too(board, url):
    board.set_retention(revisions=3)
    for _ in range(6):
        with swarmboard.connect(url) as brief:
            write(brief, 1)
    wait_until(lambda: floor_of(board) >= 4)


def test_a_compaction_that_was_left_unfinished_is_taken_up(board, clock, stored, small_batches):
    write(board, 12)
    next(Compactor(engine_of(board).store, engine_of(board).board).steps(12))
    clock.advance(60)
    board.set_retention(revisions=1000)
    wait_until(lambda: stored("revision", "log") == [(11,), (12,), (13,)])
