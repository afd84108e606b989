"""Printing. Stored text never reaches a terminal with its control characters."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click
import msgspec

from swarmboard.model.printing import printable

# JSON leaves these as they are: DEL, C1 controls, line separators and bidirectional overrides.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CELL_WIDTH = 200


def as_json(value: Any, *, indent: int = 0) -> str:
    text = msgspec.json.encode(value).decode()
    if indent:
        text = msgspec.json.format(text, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def write_line(text: str) -> None:
    """As UTF-8 in any locale, since that is what JSON is."""
    click.echo(text.encode())


def show_value(value: Any) -> None:
    write_line(as_json(value, indent=2 if sys.stdout.isatty() else 0))


def report(result: Any, text: str) -> None:
    """A command's result: whole for programs, or in a few words."""
    if wants_json():
        show_value(result)
    else:
        write_line(printable(text))


def remark(text: str) -> None:
    """For a person at a terminal, and never in a pipe."""
    if sys.stdout.isatty() and not wants_json():
        click.secho(printable(text), dim=True, err=True)


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return printable(str(value))


def row_of(item: Any, columns: Sequence[str]) -> list[str]:
    """Columns whose names end in `:json` hold users' values."""
    return [
        as_json(getattr(item, column.removesuffix(":json")))
        if column.endswith(":json")
        else cell(getattr(item, column))
        for column in columns
    ]


def show_all(items: Sequence[Any], columns: str, *, empty: str) -> None:
    """A JSON list for programs, a table on a terminal, and tab-separated lines in a pipe."""
    if wants_json():
        show_value(list(items))
    elif items:
        headings = [column.removesuffix(":json") for column in columns.split()]
        show_table(headings, (row_of(item, columns.split()) for item in items))
    else:
        remark(empty)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if not sys.stdout.isatty():
        for row in rows:
            write_line("\t".join(row))
        return
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        # Names are for copying, so it is the other columns that give way.
        table.add_column(heading, overflow="fold", no_wrap=heading in ("id", "task"))
    for row in rows:
        table.add_row(*(Text(c if len(c) <= _CELL_WIDTH else f"{c[:_CELL_WIDTH]}…") for c in row))
    Console().print(table)


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. Yields a function of lines and bytes done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (what, BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda lines, size: bar.update(task, completed=size, description=f"{lines:,} lines")
