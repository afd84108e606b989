"""Time is the database's, and never goes back."""

import time
from datetime import timedelta

import apsw
import pytest

import swarmboard

HOUR = 3600


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_a_client_whose_clock_jumps_ends_no_lease_and_disorders_nothing(url, board, monkeypatch):
    board.post("job")
    step, held = board.claim(lease=HOUR), board.lock("path", lease=HOUR)
    start = board.put("brief", 1, version=0, ttl=HOUR).time
    posted = []
    for shift in (1000 * HOUR, -1000 * HOUR, 0):
        with monkeypatch.context() as clock, swarmboard.connect(url) as wrong:
            now = time.clock_gettime(time.CLOCK_REALTIME) + shift
            clock.setattr(time, "time", lambda now=now: now)
            clock.setattr(time, "time_ns", lambda now=now: int(now * 1e9))
            assert wrong.claim("job") is None
            assert wrong.get("brief") and wrong.locks()
            posted.append(wrong.post("later").id)
            wrong.append("stream", [shift])
    step.complete()
    held.put("path", 1, version=0)
    assert [task.id for task in board.tasks(kind="later")] == posted
    assert all(start <= item.time < start + timedelta(hours=1) for item in board.read("stream"))


def test_when_the_machines_clock_jumps_leases_end_safely_and_time_stays_in_order(
    sqlite_url, monkeypatch
):
    shift = 0

    def use_shifted_clock(connection):
        connection.create_scalar_function("unixepoch", lambda unit: time.time() + shift, 1)

    monkeypatch.setattr(apsw, "connection_hooks", [use_shifted_clock])
    with swarmboard.connect(sqlite_url) as board:
        board.post("job")
        first = board.claim(lease=HOUR)
        shift = 2 * HOUR
        second = board.claim()
        shift = -2 * HOUR
        with pytest.raises(swarmboard.LeaseLost):
            first.complete("first")
        second.complete("second")
        times = [event.time for event in board.log()]
        assert times == sorted(times)
        assert board.result(second.task.id) == "second"
