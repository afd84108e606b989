"""The `work` command: any program as an agent."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click
import msgspec

from swarmboard import AsyncBoard, AsyncStep, Board, Error, Invalid, Swarm
from swarmboard.cli import reaper
from swarmboard.cli.options import board_command
from swarmboard.cli.terminal import report
from swarmboard.model.limits import VALUE_BYTES
from swarmboard.model.printing import printable_lines
from swarmboard.model.values import decode, dumps
from swarmboard.rules.command import split_step_token
from swarmboard.swarm.logs import log_to_standard_error

#: The exit code, the output, and the end of what it wrote to standard error.
_Exit = tuple[int, bytes, str]

_ERROR_BYTES = 2000
# The events by which a claim's holder ends it, and how a run counts them.
_OUTCOMES = {
    "task.completed": "completed",
    "task.handed_off": "handed_off",
    "task.retrying": "retried",
    "task.failed": "failed",
    "task.released": "released",
}


@board_command(creates=True)
@click.argument("kind")
@click.argument("command", nargs=-1, required=True)
@click.option("--concurrency", "-j", default=1, show_default=True, help="How many to run at once.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Kill a run that takes longer.")
@click.option("--until-idle", is_flag=True, help="Exit when no task is left.")
@click.option("--text", is_flag=True, help="Keep the output as text, even if it is JSON.")
def work(
    board: Board, kind: str, command: tuple[str, ...], until_idle: bool, text: bool, **options: Any
) -> None:
    """Run a program for each task of a kind.

    It gets the task's context as JSON on standard input. Its standard output is the result: JSON
    if it is that, and otherwise text. An exit code other than 0 fails the attempt.

    \b
    swarmboard work count -- jq '.words | length'
    """
    if shutil.which(command[0]) is None:
        raise Invalid(f"There is no program {command[0]!r} to run.")
    where = {"SWARMBOARD_BOARD": board.name, "SWARMBOARD_AGENT": board.agent}
    if url := click.get_current_context().params["url"]:
        where["SWARMBOARD_URL"] = url
    swarm = Swarm()

    @swarm.task(kind, agent=board.agent, **options)
    async def run_program(step: AsyncStep) -> Any:
        task = {"SWARMBOARD_TASK": step.task.id, "SWARMBOARD_CLAIM": step.token}
        env = {**os.environ, **where, **task}
        running = asyncio.create_task(_run(command, step.context, env, tell_reaper))
        try:
            code, output, errors = await _outlasting(running, board.aio(), step)
        finally:
            running.cancel()
            await asyncio.wait([running])
        if outcome := await _own_ending(board.aio(), step):
            return step._end(outcome)
        if code:
            ending = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            return await step.fail(f"{command[0]} {ending}. {errors}".strip())
        return _result(output, as_text=text)

    log_to_standard_error()
    with _reaping() as tell_reaper:
        counts = swarm.run(board, until_idle=until_idle)
    report(
        counts, ", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "No tasks"
    )


@contextmanager
def _reaping() -> Iterator[Callable[[int], object]]:
    command = [sys.executable, "-I", "-S", reaper.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as run:
        pipe = run.stdin
        assert pipe
        yield lambda leader: pipe.write(b"%d\n" % leader)


async def _outlasting(running: "asyncio.Task[_Exit]", board: AsyncBoard, step: AsyncStep) -> _Exit:
    """A program that has ended its own task has lost its lease, and may still run to its end."""
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        outcome = None if step._ended else await _own_ending(board, step)
        if outcome is None or outcome == "released":  # which a broken lock does too
            raise
    step._end(outcome)
    return await running


async def _own_ending(board: AsyncBoard, step: AsyncStep) -> str | None:
    """How the program has ended the step through its token, if it has."""
    task_id, claim = split_step_token(step.token)
    with suppress(Error):
        for event in await board.log(after=claim, task=task_id):
            if event.type == "task.claimed":
                break
            if event.type in _OUTCOMES:
                return _OUTCOMES[event.type] if event.agent == board.agent else None
    return None


def _result(output: bytes, *, as_text: bool) -> Any:
    text = str(output, "utf-8-sig")
    if not as_text:
        with suppress(msgspec.DecodeError):
            return decode(text if text.strip() else "null")
    return text.rstrip("\r\n")


async def _run(
    command: Sequence[str], context: Any, env: dict[str, str], tell_reaper: Callable[[int], object]
) -> _Exit:
    pipe = asyncio.subprocess.PIPE
    # In a session of its own, Ctrl-C leaves it its grace, and a kill reaches its children.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True
    )
    assert process.stdin
    assert process.stdout
    assert process.stderr
    try:
        tell_reaper(process.pid)
        process.stdin.write(f"{dumps(context)}\n".encode())
        process.stdin.close()
        output, errors = await asyncio.gather(_collect(process.stdout), _relay(process.stderr))
        return await process.wait(), output, errors
    except BaseException:
        reaper.kill_group(process.pid)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await process.stdout.read()  # its end is not seen before its output is read
                await process.wait()
        raise
    finally:
        tell_reaper(-process.pid)


async def _collect(stream: asyncio.StreamReader) -> bytes:
    output = bytearray()
    while chunk := await stream.read(2**16):
        output += chunk
        if len(output) > VALUE_BYTES:
            raise Invalid(f"The program's output is larger than {VALUE_BYTES >> 20} MiB.")
    return bytes(output)


async def _relay(stream: asyncio.StreamReader) -> str:
    tail = b""
    while chunk := await stream.read(2**16):
        click.echo(printable_lines(chunk.decode(errors="replace")), err=True, nl=False)
        tail = (tail + chunk)[-_ERROR_BYTES:]
    return tail.decode(errors="replace")
