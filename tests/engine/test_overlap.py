"""On PostgreSQL, a crowd of puts has two batches under way at once."""

import asyncio
import threading

import psycopg
import pytest

import swarmboard
from swarmboard.engine import overlap
from swarmboard.store.postgres.routines import LOCK_CLASS
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, await_until

CALLERS = 3 * overlap.CROWD


class Gate:
    """Holds the board's lock, so that batches wait in the database."""

    def __init__(self, sql, board):
        self._sql, self._lock = sql, (LOCK_CLASS, board._backend.board)

    def close(self):
        self._sql.execute("SELECT pg_advisory_lock(%s, %s)", self._lock)

    def open(self):
        self._sql.execute("SELECT pg_advisory_unlock(%s, %s)", self._lock)


@pytest.fixture
async def board(postgres_url):
    async with await swarmboard.connect_async(postgres_url, timeout=10 * PATIENCE) as board:
        board._backend._overlap._is_slow = lambda: False  # the gate makes commits slow
        yield board


@pytest.fixture
def gate(postgres_url, board):
    with psycopg.connect(postgres_url, autocommit=True) as sql:
        gate = Gate(sql, board)
        gate.close()
        yield gate


async def two_batches_under_way(board):
    engine = board._backend
    await await_until(lambda: engine._writer._in_flight and engine._overlap.second._in_flight)


def start_puts(board, keys):
    return [asyncio.ensure_future(board.put(key, n, version=0)) for n, key in enumerate(keys)]


async def test_a_crowd_of_puts_goes_out_in_two_batches_and_each_gets_its_own_answer(board, gate):
    puts = start_puts(board, map(str, range(CALLERS)))
    await two_batches_under_way(board)
    gate.open()
    entries = await asyncio.gather(*puts)
    assert [entry.value for entry in entries] == list(range(CALLERS))
    logged = [(event.revision, event.key, event.value) for event in await board.log()]
    assert logged == sorted((entry.version, entry.key, entry.value) for entry in entries)


async def test_of_a_crowd_that_puts_one_key_one_wins_and_fires_its_subscription_once(board, gate):
    gate.open()
    await board.subscribe("key", "job")
    gate.close()
    puts = start_puts(board, ["key"] * CALLERS)
    await two_batches_under_way(board)
    gate.open()
    outcomes = await asyncio.gather(*puts, return_exceptions=True)
    [winner] = [each for each in outcomes if not isinstance(each, swarmboard.Conflict)]
    assert {each.found for each in outcomes if each is not winner} == {winner.version}
    assert await board.get("key") == winner
    assert len(await board.tasks()) == 1


async def test_a_crowd_of_other_writes_stays_with_one_writer_and_in_order(board):
    lengths = await asyncio.gather(*(board.append("stream", [n]) for n in range(CALLERS)))
    assert lengths == list(range(1, CALLERS + 1))
    assert board._backend._overlap.second._thread is None


@pytest.mark.parametrize(("callers", "are_busy"), [(overlap.CROWD // 2, False), (CALLERS, True)])
async def test_a_few_callers_or_busy_ones_need_no_second_writer(board, callers, are_busy):
    board._backend.callers_are_busy = are_busy
    await asyncio.gather(*start_puts(board, map(str, range(callers))))
    assert board._backend._overlap.second._thread is None


async def test_closing_waits_for_the_puts_that_the_second_writer_has_yet_to_send(
    postgres_url, board, gate, monkeypatch
):
    engine, resume = board._backend, threading.Event()
    second = engine._overlap.second
    commit = second._committer.commit
    monkeypatch.setattr(
        second._committer, "commit", lambda batch: resume.wait(PATIENCE) and commit(batch)
    )
    puts = start_puts(board, map(str, range(CALLERS)))
    await await_until(lambda: second._in_flight)
    gate.open()
    closing = in_thread(engine.close)
    await await_until(lambda: closing.done() or any(job.done for job in second._queue.copy()))
    resume.set()
    await asyncio.gather(*puts, asyncio.wrap_future(closing))
    with swarmboard.connect(postgres_url) as other:
        assert other.revision() == CALLERS


async def test_a_put_of_the_second_writer_heeds_a_lock_that_the_first_has_taken(board):
    await asyncio.gather(*start_puts(board, map(str, range(CALLERS))))
    assert board._backend._overlap.second._thread is not None
    async with board.as_agent("holder").lock("locked"):
        puts = start_puts(board, (f"locked/{number}" for number in range(CALLERS)))
        outcomes = await asyncio.gather(*puts, return_exceptions=True)
    assert set(map(type, outcomes)) == {swarmboard.Locked}


async def test_a_crowd_shares_one_batch_while_commits_are_slow(postgres_url, monkeypatch):
    monkeypatch.setattr("swarmboard.engine.committer._QUICK_SECONDS", -1)
    async with await swarmboard.connect_async(postgres_url) as board:
        await board.put("first", 1, version=0)
        await asyncio.gather(*start_puts(board, map(str, range(CALLERS))))
        assert board._backend._overlap.second._thread is None
