"""The options that commands share, and the board that they open."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from swarmboard.cli.root import Command
from swarmboard.model.limits import LONG_LEASE

if TYPE_CHECKING:
    from swarmboard import Board

F = TypeVar("F", bound=Callable[..., Any])

# For acting under a lease without making it last longer than it was meant to.
MOMENT = 0.5

url_option = click.option(
    "--url", help="The database or server.  [default: $SWARMBOARD_URL, or .swarmboard/board.db]"
)
board_option = click.option(
    "--board", default="default", envvar="SWARMBOARD_BOARD", show_envvar=True, help="Its board."
)
agent_option = click.option(
    "--agent", envvar="SWARMBOARD_AGENT", show_envvar=True, help="Who the log shows."
)
reason_option = click.option("--reason", "-m", help="Why, for the log.")
lease_option = click.option(
    "--lease",
    type=float,
    default=LONG_LEASE,
    show_default=True,
    metavar="SECONDS",
    help="How long it lasts unless extended.",
)
at_option = click.option("--at", type=int, metavar="REVISION", help="As it was then.")
limit_option = click.option("--limit", "-n", type=int, help="At most this many.")


def _remember_json(ctx: click.Context, param: click.Parameter, value: bool) -> None:
    ctx.meta["json"] = ctx.meta.get("json") or value


json_option = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_remember_json,
    help="Print JSON, for programs.",
)


def default_agent() -> str:
    """Stable across commands, unlike a process id."""
    import getpass
    import socket

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


def board_command(
    name: str | None = None, *, creates: bool = False
) -> Callable[[Callable[..., None]], click.Command]:
    """A command whose first argument is the open board. Only one that `creates` makes a new one."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(url: str | None, board: str, agent: str | None, **arguments: Any) -> None:
            from swarmboard.client.connecting import connect

            agent = agent or default_agent()
            if creates:
                from swarmboard.cli.opening import open_for_writing

                opened = open_for_writing(url, board, agent)
            else:
                opened = connect(url, board=board, agent=agent, create=False)
            with opened:
                function(opened, **arguments)

        command = click.command(name, cls=Command)(run)
        for option in (url_option, board_option, agent_option, json_option):
            option(command)
        return command

    return decorate


def under_leases(function: F) -> F:
    """Let a write carry a lock or a claim that an earlier command took."""

    @click.option("--lock", "lock_token", type=int, metavar="TOKEN", help="Write under this lock.")
    @click.option("--claim", metavar="TOKEN", help="Write as part of this claim, under its locks.")
    @functools.wraps(function)
    def run(board: "Board", lock_token: int | None, claim: str | None, **arguments: Any) -> None:
        if lock_token is not None:
            board = board.resume_lock(lock_token, lease=MOMENT)
            board.detach()
        with _as_part_of(board, claim) as acting:
            function(acting, **arguments)

    return run  # type: ignore[return-value]


@contextmanager
def _as_part_of(board: "Board", claim: str | None) -> Iterator["Board"]:
    if claim is None:
        yield board
        return
    step = board.resume(claim, lease=MOMENT)
    try:
        yield step.board
    finally:
        step.detach()
