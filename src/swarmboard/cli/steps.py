"""Commands that work on a task by its claim's token, from any process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from swarmboard.cli.inputs import JSON
from swarmboard.cli.options import MOMENT, board_command, lease_option, reason_option
from swarmboard.cli.root import TimedOut
from swarmboard.cli.terminal import as_json, remark, report
from swarmboard.client.sync.board import Board
from swarmboard.client.sync.step import Step
from swarmboard.rules.command import is_lock_token

Put = tuple[str, int, list[Any]]

token_argument = click.argument("token", envvar="SWARMBOARD_CLAIM")
puts_option = click.option(
    "--put",
    "puts",
    type=(str, int, JSON),
    multiple=True,
    metavar="KEY VERSION JSON",
    help="Write an entry in the same commit. Repeatable.",
)


@contextmanager
def _ending(
    board: Board, token: str, puts: tuple[Put, ...] = (), reason: str | None = None
) -> Iterator[Step]:
    """The step to end. If that is refused for its input, the claim stays as it was."""
    step = board.resume(token, lease=MOMENT)
    step.reason = reason
    for key, version, (value,) in puts:
        step.put(key, value, version=version)
    task_id = step.task.id
    yield step
    task = board.task(task_id)
    report(task, f"{task_id} is {task.status if task else 'gone'}")


@board_command()
@click.argument("kinds", metavar="[KIND]...", nargs=-1)
@click.option("--id", "task_id", help="This task and no other.")
@lease_option
@click.option("--wait", default=0.0, metavar="SECONDS", help="Wait this long for a task.")
def claim(board: Board, kinds: tuple[str, ...], task_id: str | None, **options: Any) -> None:
    """Claim a ready task, and print the claim's token.

    With --json, print the task as well. Without a task to claim, exit with 13.
    """
    step = board.claim(kinds[0] if len(kinds) == 1 else kinds or None, id=task_id, **options)
    if step is None:
        raise TimedOut("No task is ready to be claimed.")
    task, token = step.task, step.detach()
    remark(f"{task.kind} task {task.id}: {as_json(task.context)}")
    report({"token": token, "task": task, "dependencies": step.dependencies}, token)


@board_command()
@token_argument
@click.argument("result", type=JSON, required=False)
@puts_option
@reason_option
def complete(board: Board, token: str, result: list[Any] | None, **options: Any) -> None:
    """Complete a claimed task."""
    with _ending(board, token, **options) as step:
        step.complete(result[0] if result else None)


@board_command()
@token_argument
@click.argument("kind")
@click.argument("context", type=JSON, required=False)
@puts_option
@reason_option
def handoff(board: Board, token: str, kind: str, context: list[Any] | None, **options: Any) -> None:
    """Hand a claimed task to another kind, with CONTEXT merged into its own."""
    with _ending(board, token, **options) as step:
        step.handoff(kind, context[0] if context else None)


@board_command()
@token_argument
@click.argument("error")
@click.option("--retry/--no-retry", default=True, help="Whether attempts that are left are used.")
def fail(board: Board, token: str, error: str, retry: bool) -> None:
    """Fail a claimed task's attempt."""
    with _ending(board, token) as step:
        step.fail(error, retry=retry)


@board_command()
@token_argument
@reason_option
def release(board: Board, token: str, reason: str | None) -> None:
    """Give a claimed task back, with no attempt used."""
    with _ending(board, token, reason=reason) as step:
        step.release()


@board_command()
@token_argument
@click.argument("value", type=JSON)
def note(board: Board, token: str, value: list[Any]) -> None:
    """Log a note on a claimed task."""
    step = board.resume(token, lease=MOMENT)
    step.note(value[0])
    report({"token": step.detach()}, f"Noted on {step.task.id}")


@board_command()
@token_argument
@lease_option
def extend(board: Board, token: str, lease: float) -> None:
    """Make a claim or a lock last longer."""
    if is_lock_token(token):
        board.resume_lock(int(token), lease=lease).detach()
    else:
        board.resume(token, lease=lease).detach()
    report({"token": token, "lease": lease}, f"{token} lasts for {lease:g} s or more from now")
