"""Commands that post tasks, look at them and decide on them."""

from typing import Any

import click
from msgspec.structs import asdict

from swarmboard.cli.inputs import JSON, json_lines
from swarmboard.cli.options import board_command, limit_option, reason_option, under_leases
from swarmboard.cli.root import TimedOut
from swarmboard.cli.terminal import (
    report,
    row_of,
    show_all,
    show_value,
    wants_json,
    write_line,
)
from swarmboard.client.sync.board import Board
from swarmboard.model.printing import printable_lines
from swarmboard.model.results import Status
from swarmboard.rules.lifecycle import no_such_task

_FIELDS = "id kind status agent attempts priority parent created due error context:json result:json"


@board_command(creates=True)
@click.argument("kind")
@click.argument("context", type=JSON, required=False)
@click.option(
    "--lines", metavar="FILE", help="Post one for each line of a JSON Lines file, or of -."
)
@click.option(
    "--id", "task_id", help="Its id. Posting it again with the same input changes nothing."
)
@click.option("--priority", default=0, help="Higher runs first.")
@click.option("--delay", default=0.0, metavar="SECONDS", help="Not before this has passed.")
@click.option("--max-attempts", default=3, show_default=True, help="How often it may fail.")
@click.option("--depends-on", multiple=True, metavar="ID", help="Wait for this task. Repeatable.")
@click.option("--allow-failed", is_flag=True, help="Run even if a dependency fails.")
@click.option("--serial", metavar="NAME", help="Tasks with one name run one at a time, in order.")
@click.option(
    "--locks", multiple=True, metavar="PATH", help="Lock this with the claim. Repeatable."
)
@reason_option
@under_leases
def post(
    board: Board,
    kind: str,
    context: list[Any] | None,
    lines: str | None,
    task_id: str | None,
    **options: Any,
) -> None:
    """Post a task, and print its id."""
    if lines is None:
        posted = board.post(kind, context[0] if context else None, id=task_id, **options)
        report(posted, posted.id)
    elif context is None and task_id is None:
        show_all(board.post_many(kind, json_lines(lines), **options), "id", empty="No lines.")
    else:
        raise click.UsageError("--lines goes without a CONTEXT and an --id.")


@board_command()
@click.option("--status", type=click.Choice([each.value for each in Status], case_sensitive=False))
@click.option("--kind", help="Only of this kind.")
@click.option("--by", metavar="AGENT", help="Only those that this agent runs or finished.")
@click.option("--root", metavar="ID", help="Only this task and all that it caused.")
@click.option("--after", metavar="ID", help="Start beyond this task.")
@limit_option
@click.option("--reverse", is_flag=True, help="Newest first.")
def tasks(board: Board, by: str | None, **options: Any) -> None:
    """List tasks."""
    found = board.tasks(agent=by, **options)
    show_all(found, "id kind status agent attempts context:json", empty="No tasks.")


@board_command()
@click.argument("task_id", metavar="ID")
def task(board: Board, task_id: str) -> None:
    """Show a task, its attempts and their tracebacks."""
    found = board.task(task_id)
    if found is None:
        raise no_such_task(task_id)
    attempts = board.attempts(task_id)
    if wants_json():
        show_value({**asdict(found), "runs": attempts})
        return
    for name, text in zip(_FIELDS.split(), row_of(found, _FIELDS.split()), strict=True):
        if text:
            write_line(f"{name.removesuffix(':json'):<9} {text}")
    write_line("")
    show_all(attempts, "start agent outcome error", empty="Nobody has claimed it.")
    if traceback := next((each.traceback for each in reversed(attempts) if each.traceback), None):
        write_line(f"\n{printable_lines(traceback.rstrip())}")


@board_command()
@click.argument("task_id", metavar="ID")
@click.option("--timeout", type=float, metavar="SECONDS", help="Give up after this long.")
def wait(board: Board, task_id: str, timeout: float | None) -> None:
    """Wait for a task to finish, and print its result."""
    try:
        show_value(board.result(task_id, timeout=timeout))
    except TimeoutError as error:
        raise TimedOut(str(error)) from None


@board_command()
@click.argument("task_id", metavar="ID")
@click.option("--descendants", is_flag=True, help="Also all the tasks that it caused.")
@reason_option
def cancel(board: Board, task_id: str, **options: Any) -> None:
    """Cancel a task."""
    cancelled = board.cancel(task_id, **options)
    report(cancelled, f"{task_id} is {cancelled.status}")


@board_command()
@click.argument("task_id", metavar="ID")
@click.option("--fresh", is_flag=True, help="Forget its stored model calls and answers.")
@reason_option
def retry(board: Board, task_id: str, **options: Any) -> None:
    """Run a failed or cancelled task again."""
    retried = board.retry(task_id, **options)
    report(retried, f"{task_id} is {retried.status}")


@board_command()
def questions(board: Board) -> None:
    """List the questions that wait for an answer."""
    show_all(board.questions(), "id agent question details:json schema:json", empty="No questions.")


@board_command()
@click.argument("question_id", metavar="ID")
@click.argument("value", type=JSON)
@reason_option
def answer(board: Board, question_id: str, value: list[Any], reason: str | None) -> None:
    """Answer a question, so that its task goes on."""
    board.answer(question_id, value[0], reason=reason)
    report({"id": question_id}, f"{question_id} is answered")
