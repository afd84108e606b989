"""Every page's code runs, in an empty folder of its own.

A page's `python` blocks are one script, and its `sh` blocks another, which runs second. Blocks in
other languages are not run: `console` is for commands that install things or never end.
"""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.processes import run_program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *`{3,})(\w*)[^\n]*\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def script(page, language):
    """The page's blocks in one language, each on its own line numbers, for useful tracebacks."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if block[2] == language:
            gap = text.count("\n", 0, block.start(3)) - code.count("\n")
            code += "\n" * gap + textwrap.dedent(block[3])
    return code


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if script(page, "python") or script(page, "sh")],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_on_the_page_runs(page, tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    for language, command in [("python", [sys.executable]), ("sh", ["bash", "-euo", "pipefail"])]:
        if code := script(page, language):
            file = tmp_path / f"page.{language}"
            file.write_text(code, encoding="utf-8")
            run_program(*command, file, cwd=folder)


def test_links_lead_to_files_that_exist():
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page in PAGES
        for target in LINK.findall(BLOCK.sub("", page.read_text(encoding="utf-8")))
        if not (page.parent / target).exists()
    ]
    assert broken == []
