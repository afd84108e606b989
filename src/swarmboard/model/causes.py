"""Why a key has its value: a graph of commits, kept flat, that prints as a tree."""

from collections import deque
from datetime import datetime
from typing import Literal

from msgspec import Struct

from swarmboard.model.printing import printable

Relation = Literal[
    "wrote",
    "deleted",
    "read",
    "absent",
    "scanned",
    "replaced",
    "stream",
    "posted",
    "handed_off",
    "answered",
    "depends_on",
]

# Deeper branches start again at the margin.
_DEPTH = 12
_PHRASES = {
    "wrote": "{}",
    "deleted": "{} was deleted",
    "read": "read {}",
    "absent": "read {}, which was absent",
    "scanned": "scanned {}/",
    "replaced": "replaced {}",
    "stream": "stream {}",
    "posted": "task {} was posted",
    "handed_off": "task {} was handed off",
    "answered": "task {} got an answer",
    "depends_on": "depended on task {}",
}
_MISSING = {"compacted": "compacted away", "limit": "beyond the limit"}


class Link(Struct, frozen=True):
    """Something that a commit rested on."""

    relation: Relation
    #: A key, a path, a stream or a task's id.
    name: str
    #: The commit that it came from, or 0 if there is none to name.
    revision: int
    #: The start of its value, context, answer or result, as JSON text. None once purged.
    preview: str | None = None
    #: Why that commit is not among the origins.
    missing: Literal["compacted", "limit"] | None = None


class Origin(Struct):
    """One commit on the way to a value."""

    revision: int
    time: datetime
    agent: str
    reason: str | None
    #: The task whose step made the commit, and its kind then.
    task: str | None
    kind: str | None = None
    #: The start of each of that task's latest notes, as JSON text.
    notes: list[str] = []
    links: list[Link] = []
    #: At least this many more links were left out.
    more_links: int = 0
    #: It is older than the board's history, so what it rested on is no longer known.
    compacted: bool = False


class Cause(Struct, frozen=True):
    """The commits that led to a key's value. Print it to see them as a tree."""

    key: str
    #: The last write of the key.
    link: Link
    #: Each commit once, newest first.
    origins: list[Origin]
    #: A limit left commits or links out.
    truncated: bool = False

    @property
    def revision(self) -> int:
        return self.link.revision

    @property
    def agent(self) -> str:
        return self.origins[0].agent

    @property
    def task(self) -> str | None:
        return self.origins[0].task

    @property
    def reason(self) -> str | None:
        return self.origins[0].reason

    def origin(self, revision: int) -> Origin | None:
        """The commit that a link names."""
        return next((origin for origin in self.origins if origin.revision == revision), None)

    def __str__(self) -> str:
        return "\n".join(map(printable, _Tree(self).lines))


class _Tree:
    """Drawn without recursion. Each commit is explained once, where it is first met."""

    def __init__(self, cause: Cause) -> None:
        self.lines: list[str] = []
        self._origins = {origin.revision: origin for origin in cause.origins}
        self._met: set[int] = set()
        self._later = deque([cause.link])
        while self._later:
            if self.lines:
                self.lines.append("")
            self._draw(self._later.popleft())

    def _draw(self, root: Link) -> None:
        # What to draw, the start of its own line, and the start of the lines under it.
        stack: list[tuple[Link | str, str, str]] = [(root, "", "")]
        while stack:
            part, lead, indent = stack.pop()
            if isinstance(part, str):
                self.lines.append(lead + part)
                continue
            origin = self._origins.get(part.revision)
            if origin is None or (part is not root and part.revision in self._met):
                self.lines.append(lead + _mention(part, "see there" if origin else None))
                continue
            self._met.add(part.revision)
            parts = _parts(origin)
            if parts and len(indent) >= 3 * _DEPTH:
                self.lines.append(lead + _mention(part, "continued below"))
                self._later.append(part)
                continue
            self.lines.append(f"{lead}{_phrase(part)}  [{_author(origin)}]")
            if _goes_on(part, parts):
                stack.append((parts[0], indent, indent))
                continue
            for place, each in enumerate(reversed(parts)):
                branch, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
                stack.append((each, indent + branch, indent + below))


def _goes_on(link: Link, parts: list[Link | str]) -> bool:
    """Whether a key's earlier version is all that follows. Such a run is drawn as a list."""
    if len(parts) != 1 or isinstance(parts[0], str):
        return False
    return (parts[0].relation, parts[0].name) == (link.relation, link.name)


def _parts(origin: Origin) -> list[Link | str]:
    parts: list[Link | str] = [f"noted {note}" for note in origin.notes]
    parts += origin.links
    if origin.more_links:
        parts.append(f"… and at least {origin.more_links:,} more")
    if origin.compacted:
        parts.append("… earlier history was compacted away")
    return parts


def _phrase(link: Link) -> str:
    phrase = _PHRASES[link.relation].format(link.name)
    return phrase if link.preview is None else f"{phrase}: {link.preview}"


def _mention(link: Link, remark: str | None) -> str:
    facts = [f"revision {link.revision}" if link.revision else None, remark]
    said = ", ".join(filter(None, [*facts, link.missing and _MISSING[link.missing]]))
    return f"{_phrase(link)}  [{said}]" if said else _phrase(link)


def _author(origin: Origin) -> str:
    text = f"revision {origin.revision} by {origin.agent}"
    if origin.task is not None:
        text += f" in {f'{origin.kind} ' if origin.kind else ''}task {origin.task}"
    return text if origin.reason is None else f"{text}: {origin.reason}"
