"""The `work` command: any program as an agent."""

import asyncio
import logging
import os
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click
import msgspec

from swarmboard import AsyncStep, Board, Invalid, Swarm
from swarmboard.cli.options import board_command
from swarmboard.cli.terminal import printable_lines, report
from swarmboard.model.limits import VALUE_BYTES
from swarmboard.model.values import decode, dumps

_ERROR_BYTES = 2000


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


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
        code, output, errors = await _run(command, step.context, {**os.environ, **where, **task})
        if code:
            ending = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            return await step.fail(f"{command[0]} {ending}. {errors}".strip())
        return _result(output, as_text=text)

    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.getLogger("swarmboard").addHandler(handler)
    counts = swarm.run(board, until_idle=until_idle)
    report(
        counts, ", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "No tasks"
    )


def _result(output: bytes, *, as_text: bool) -> Any:
    text = str(output, "utf-8-sig")
    if not as_text:
        with suppress(msgspec.DecodeError):
            return decode(text if text.strip() else "null")
    return text.rstrip("\r\n")


async def _run(command: Sequence[str], context: Any, env: dict[str, str]) -> tuple[int, bytes, str]:
    """The exit code, the output, and the end of what it wrote to standard error."""
    pipe = asyncio.subprocess.PIPE
    # In a session of its own, Ctrl-C leaves it its grace, and a kill reaches its children.
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True
    )
    assert process.stdin
    assert process.stdout
    assert process.stderr
    try:
        process.stdin.write(f"{dumps(context)}\n".encode())
        process.stdin.close()
        output, errors = await asyncio.gather(_collect(process.stdout), _relay(process.stderr))
        return await process.wait(), output, errors
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await process.stdout.read()  # its end is not seen before its output is read
                await process.wait()
        raise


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
