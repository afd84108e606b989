"""Callers who wait in line for a lock."""

from swarmboard.engine.queries.listings import _space
from tests.support.servers import engine_of
from tests.support.threads import in_thread
from tests.support.waiting import wait_until


def waiters(board):
    tickets = _space(engine_of(board).reader(), "ticket")
    return {ticket.agent for ticket in tickets if ticket.data["for"] == "lock"}


def queue_up(board, agent, paths, then=lambda held: held.token):
    """Have an agent wait for a lock in a thread, and return once it is in line."""

    def wait():
        with board.as_agent(agent).lock(paths, wait=None) as held:
            return then(held)

    future = in_thread(wait)
    wait_until(lambda: agent in waiters(board))
    return future
