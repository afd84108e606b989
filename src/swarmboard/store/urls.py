"""From a URL to its store."""

import os
import re
from pathlib import Path

from swarmboard.model.errors import Invalid, Unavailable
from swarmboard.model.extras import needs_extra
from swarmboard.store.base import Store

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]+)(?:\+\w+)?://")
# Taken for a path, it would make a private board, and perhaps a folder named after a password.
_MISTYPED = re.compile(
    r"://|^(?i:postgres(ql)?|sqlite|https?)(\+\w+)?(:|//)|^[^/\\]*:[^/\\]*@|\b(host|dbname|password)="
)
_FOLDER = ".swarmboard"


def resolve_url(url: str | os.PathLike[str] | None, *, create: bool) -> str:
    if url is None:
        return os.environ.get("SWARMBOARD_URL") or _default_file(create=create)
    if not isinstance(url, str | os.PathLike) or not os.fspath(url):
        raise Invalid("The URL must be a path or an address. Pass None for the default board.")
    return os.fspath(url)


def scheme_of(url: str) -> str | None:
    match = _SCHEME.match(url)
    return match[1].lower() if match else None


def open_store(url: str, *, create: bool, timeout: float) -> Store:
    scheme, rest = scheme_of(url), url.partition("://")[2]
    if scheme in ("postgres", "postgresql"):
        with needs_extra("postgres"):
            from swarmboard.store.postgres.store import PostgresStore
        return PostgresStore(f"postgresql://{rest}", create=create, timeout=timeout)
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        url = rest[1:]
    elif _MISTYPED.search(url):
        # The URL is not repeated, as it may hold a password.
        raise Invalid(
            f"The URL{f' with scheme {scheme!r}' if scheme else ''} is not understood. Use a "
            "path, sqlite:///path, :memory:, postgresql://… or http(s)://…"
        )
    from swarmboard.store.sqlite.store import SqliteStore

    return SqliteStore(url, create=create, timeout=timeout)


def _default_file(*, create: bool) -> str:
    folder = _main_checkout(Path.cwd()) / _FOLDER
    if create and not (folder / ".gitignore").exists():
        try:
            folder.mkdir(exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise Unavailable(f"The default board's folder cannot be made: {error}") from None
    return str(folder / "board.db")


def _main_checkout(start: Path) -> Path:
    """The root that all worktrees of a repository share. Outside one, `start`."""
    for folder in (start, *start.parents):
        git = folder / ".git"
        if git.is_dir():
            return folder
        if git.is_file():
            own = folder / git.read_text().removeprefix("gitdir:").strip()
            if not (own / "commondir").is_file():
                return folder  # a submodule
            shared = (own / (own / "commondir").read_text().strip()).resolve()
            return shared.parent if shared.name == ".git" else shared
    return start
