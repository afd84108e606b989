"""Find PostgreSQL's server programs, and get them where the machine has none."""

import fcntl
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

OVERRIDE = "SWARMBOARD_POSTGRES_BIN"
DEBIAN_BIN = "usr/lib/postgresql/*/bin"


@functools.cache
def binaries() -> Path:
    """The folder that holds `initdb`, `pg_ctl` and `postgres`."""
    if override := os.environ.get(OVERRIDE):
        if not _holds_server(Path(override)):
            raise RuntimeError(f"${OVERRIDE} is {override}, which holds no PostgreSQL server.")
        return Path(override).resolve()

    cache = _cache()
    cache.mkdir(parents=True, exist_ok=True)
    # Test workers start together: one installs while the others wait.
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _installed(cache):
            _install(cache)
        if found := _installed(cache):
            return found
    raise RuntimeError(f"PostgreSQL was installed but not found. Set ${OVERRIDE} to its folder.")


def run(*command: str | Path, **options) -> str:
    """Run a program and return its output, which a failure includes in its message."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options
    )
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _cache() -> Path:
    if os.geteuid() == 0:
        # The server runs as another user, who cannot read root's home.
        return Path("/var/cache/swarmboard-postgres")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarmboard-postgres")


def _holds_server(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("initdb", "pg_ctl", "postgres"))


def _installed(cache: Path) -> Path | None:
    return next(filter(_holds_server, _candidates(cache)), None)


def _candidates(cache: Path) -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    for root in (Path("/"), cache / "debian"):
        yield from sorted(root.glob(DEBIAN_BIN), key=lambda bin: -float(bin.parent.name))
    yield cache / "conda/bin"


def _install(cache: Path) -> None:
    print("This machine has no PostgreSQL server: getting one.", file=sys.stderr)
    apt = shutil.which("apt-get")
    if apt and os.geteuid() == 0:
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run(apt, "update")
        run(apt, "install", "--yes", "--no-install-recommends", "postgresql", env=environment)
    elif micromamba := shutil.which("micromamba"):
        channel = ("--override-channels", "--channel", "conda-forge")
        run(micromamba, "create", "--yes", "--prefix", cache / "conda", *channel, "postgresql")
    elif apt:
        _unpack_debian_packages(cache / "debian")
    else:
        raise RuntimeError(
            "No PostgreSQL server was found, and neither apt-get nor micromamba is here to get "
            f"one. Install PostgreSQL, or set ${OVERRIDE} to the folder that holds initdb."
        )


def _unpack_debian_packages(target: Path) -> None:
    """Unpack the server and the libraries it lacks, which needs no privileges."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        work = Path(scratch)
        (work / "lists/partial").mkdir(parents=True)
        apt = ("apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}")
        run(*apt, "update")
        needs = run("apt-cache", *apt[1:], "depends", "postgresql")
        [version] = set(re.findall(r"postgresql-(\d+)$", needs, re.MULTILINE))
        server = f"postgresql-{version}"
        plan = run(*apt, "install", "--simulate", "--no-install-recommends", server)
        libraries = re.findall(r"^Inst (lib\S+)", plan, re.MULTILINE)
        run(*apt, "download", server, f"postgresql-client-{version}", *libraries, cwd=work)
        for package in work.glob("*.deb"):
            run("dpkg", "--extract", package, work / "root")
        (work / "root").rename(target)


def environment() -> dict[str, str]:
    """The environment for the server's programs: no `PG*` settings, and unpacked libraries."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    unpacked = _cache() / "debian"
    if binaries().is_relative_to(unpacked):
        libraries = [*unpacked.glob("usr/lib/*-linux-*"), *unpacked.glob("lib/*-linux-*")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    return variables | {"LC_ALL": "C"}
