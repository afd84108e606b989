"""The work itself: finding Python files, and faults in them. Nothing here knows of a board."""

import ast
import os
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path
from typing import TypedDict

MOST_LINES = 40
MOST_PARAMETERS = 7


class Finding(TypedDict):
    rule: str
    line: int
    detail: str
    #: The comment on that line, in which the author may have waived it.
    comment: str


def python_files(folder: Path) -> Iterator[Path]:
    """The files below a folder, apart from hidden folders and virtual environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and not os.path.lexists(Path(parent, name, "pyvenv.cfg"))
        )
        for name in sorted(names):
            if name.endswith(".py") and (file := Path(parent, name)).is_file():
                yield file.relative_to(folder)


def check_file(file: Path) -> list[Finding]:
    try:
        source = decode_source(file.read_bytes())
        tree = ast.parse(source)
    except SyntaxError as error:
        return [Finding(rule="unreadable", line=error.lineno or 1, detail=error.msg, comment="")]
    # Python's parser reports code that is nested too deeply with the last two.
    except (OSError, ValueError, LookupError, RecursionError, MemoryError) as error:
        return [Finding(rule="unreadable", line=1, detail=str(error), comment="")]
    lines = source.split("\n")
    findings = [
        Finding(rule=rule, line=line, detail=detail, comment=lines[line - 1].partition("#")[2])
        for node in ast.walk(tree)
        for rule, line, detail in _faults(node)
    ]
    return sorted(findings, key=lambda finding: finding["line"])


def _faults(node: ast.AST) -> Iterator[tuple[str, int, str]]:
    match node:
        case ast.ExceptHandler(type=None | ast.Name(id="Exception" | "BaseException")):
            if not isinstance(node.body[-1], ast.Raise):
                yield "broad-except", node.lineno, "catches everything and goes on"
        case ast.Call(func=ast.Name(id="eval" | "exec" as name)):
            yield "eval", node.lineno, f"calls {name}"
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            length = (node.end_lineno or node.lineno) - node.lineno + 1
            if length > MOST_LINES:
                yield "long-function", node.lineno, f"{node.name} has {length} lines"
            count = len(node.args.posonlyargs + node.args.args + node.args.kwonlyargs)
            if count > MOST_PARAMETERS:
                yield "many-parameters", node.lineno, f"{node.name} takes {count} parameters"
            for default in node.args.defaults + node.args.kw_defaults:
                if isinstance(default, ast.List | ast.Dict | ast.Set):
                    yield "mutable-default", default.lineno, f"calls of {node.name} share a default"
