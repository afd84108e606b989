"""Writes the sync client from the async one: `python -m devtools.generate_sync [MODULE...]`."""

import re
import subprocess
import sys
from pathlib import Path

CLIENT = Path(__file__).parent.parent / "src" / "swarmboard" / "client"
HEADER = "# Generated from ../aio/{name} by `python -m devtools.generate_sync`. Do not edit.\n"
REWRITES = [
    (r"^ *@opening\n", ""),
    (r"^    def __await__\(.*\n(?:        .*\n)+", ""),
    (r'\A"""The async client\..*', '"""The sync client."""'),
    (r"\basync (def|for|with)\b", r"\1"),
    (r"\bawait ", ""),
    (r"\bAwaitable\[(\w+)\](?! \|)", r"\1"),
    (r"\b__a(enter|exit|iter|next)__\b", r"__\1__"),
    (r"\baclose\b", "close"),
    (r"\bStopAsyncIteration\b", "StopIteration"),
    (r"\bAsync(?=[A-Z])", ""),
    (r"\basync_(?=[a-z])", ""),
    (r"\bclient\.aio\.", "client.sync."),
]


def generate(source: Path) -> str:
    text = source.read_text()
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    text = HEADER.format(name=source.name) + text
    target = ["--quiet", "--stdin-filename", str(CLIENT / "sync" / source.name), "-"]
    for tidy in (["check", "--fix-only", "--select", "F401,I,UP034"], ["format"]):
        command = [sys.executable, "-m", "ruff", *tidy, *target]
        text = subprocess.run(
            command, input=text, text=True, stdout=subprocess.PIPE, check=True
        ).stdout
    return text


if __name__ == "__main__":
    for source in sorted((CLIENT / "aio").glob("*.py")):
        target = CLIENT / "sync" / source.name
        if source.stem in (sys.argv[1:] or [source.stem]):
            text = generate(source)
            if not target.exists() or target.read_text() != text:
                target.write_text(text)
