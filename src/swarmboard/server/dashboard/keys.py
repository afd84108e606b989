"""The tree of keys, a level at a time, and one key's versions."""

from typing import Any

from msgspec import Struct

from swarmboard.engine.queries.log import EVENT_COLUMNS, Log, event_of
from swarmboard.engine.queries.state import Scan
from swarmboard.engine.reader import Query, Reader
from swarmboard.model import limits
from swarmboard.model.batch import NEVER
from swarmboard.model.checks import check_integer
from swarmboard.model.paths import check_key, check_path
from swarmboard.model.results import Event
from swarmboard.server.access import Access
from swarmboard.server.dashboard.previews import preview

PAGE = 50
_LAST_LETTER = "\U0010ffff"
_WRITES = ("put", "delete")
_VERSIONS = f"""
SELECT {EVENT_COLUMNS} FROM swarmboard.keyed_log
WHERE board = $1 AND key >= $2 AND (key, revision) <= ($2, $3) AND type IN {_WRITES}
ORDER BY key DESC, revision DESC, seq DESC LIMIT $4
"""


class Branches(Struct, forbid_unknown_fields=True):
    path: str = ""
    at: int | None = None
    after: str | None = None


async def branches(access: Access, asked: Branches) -> dict[str, Any]:
    """A page of the keys and folders right under a path. It skips over what is in the folders."""
    path = check_path(asked.path)
    prefix = f"{path}/" if path else ""
    found: dict[str, dict[str, Any]] = {}
    after, size = asked.after or prefix or None, 1
    while len(found) < PAGE:
        entries = (await access.async_call(Scan(path, asked.at, after, size))).entries
        for entry in entries:
            name, slash, _ = entry.key.removeprefix(prefix).partition("/")
            key = prefix + name
            shown = None if slash else preview(entry.value)
            found[name + slash] = {
                "key": key,
                "name": name,
                "folder": bool(slash),
                "preview": shown,
            }
            after = max(entry.key, _end_of(key)) if slash else entry.key
        if len(entries) < size:
            return {"branches": list(found.values()), "after": None}
        size = 1 if slash else min(2 * size, PAGE - len(found))
    is_last = not (await access.async_call(Scan(path, asked.at, after, 1))).entries
    return {"branches": list(found.values()), "after": None if is_last else after}


def _end_of(folder: str) -> str:
    room = limits.NAME_BYTES - len(f"{folder}/".encode())
    return f"{folder}/{_LAST_LETTER * (room // len(_LAST_LETTER.encode()))}"


class Versions(Query[list[Event]]):
    """A key's puts and deletes up to a revision, newest first."""

    key: str
    at: int = NEVER
    limit: int = 10

    def __post_init__(self) -> None:
        self.key = check_key(self.key)
        self.at = check_integer(self.at, "revision")
        self.limit = check_integer(self.limit, "limit", 1)

    def run(self, reader: Reader) -> list[Event]:
        return [event_of(row) for row in reader.rows(_VERSIONS, self.key, self.at, self.limit)]


async def versions(access: Access, asked: Versions) -> list[Event]:
    if not access.grant.is_limited:
        return await access.async_call(asked)
    # The log is filtered for the token, but it has the keys below this one too.
    after = None if asked.at == NEVER else asked.at + 1
    log = Log(after, asked.key, limit=PAGE, reverse=True)
    found: list[Event] = []
    while len(found) < asked.limit:
        page = await access.async_call(log)
        found += [each for each in page.events if each.key == asked.key and each.type in _WRITES]
        if not page.more:
            break
        log.after = page.cursor
    return found[: asked.limit]
