"""The thread that wakes waiters."""

from swarmboard.engine.pulse import Changed, Pulse
from swarmboard.model.batch import NEVER, Head, Topic
from swarmboard.store.polling import Poller
from swarmboard.store.reentry import Mark
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, wait_until


def test_closing_wakes_a_waiter_even_if_the_thread_ends_first():
    pulse = Pulse(
        mark=Mark(),
        hints=lambda: Poller(lambda: None, fastest=0.001, slowest=0.001),
        read_head=lambda: Head(0, 0, 0, 0, NEVER, -1, -1, -1),
        settle=None,
    )
    mark = pulse.wait(Changed(Topic.CHANGE))
    waiting = in_thread(pulse.wait, Changed(Topic.CHANGE, mark))
    wait_until(lambda: pulse._thread)
    pulse._closed = True  # the first step of `close`
    wait_until(lambda: pulse._thread is None)
    pulse.close()
    assert waiting.result(PATIENCE) != mark
