"""Find the programs that tests need, and get those that the machine lacks.

`python -m devtools.programs COMMAND...` gets them all, then runs the command with them on `$PATH`.
This module needs only the standard library.
"""

import ctypes
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

_SYSTEM = Path("/")
_INSTALL = ("install", "--yes", "--no-install-recommends")
_LIBRARY_FOLDERS = ("lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio")


@dataclass(frozen=True)
class Program:
    name: str
    debian: str  # its package
    conda: str | None = None
    folder: str = "usr/bin"  # where Debian puts it, as a pattern
    beside: tuple[str, ...] = ()  # programs that must be in the same folder
    aliases: tuple[str, ...] = ()  # other names on $PATH, or full paths
    variables: Mapping[str, str] = field(default_factory=dict)  # paths it needs when unpacked

    @property
    def setting(self) -> str:
        """The environment variable that overrides the search."""
        return f"SWARMBOARD_{self.name.upper()}"


POSTGRES = Program(
    "initdb",
    "postgresql",
    conda="postgresql",
    folder="usr/lib/postgresql/*/bin",
    beside=("pg_basebackup", "pg_ctl", "pg_dump", "postgres"),
)
PGBOUNCER = Program("pgbouncer", "pgbouncer", conda="pgbouncer", folder="usr/sbin")
CHROMIUM = Program(
    "chromium",
    "chromium",
    folder="usr/lib/chromium",
    aliases=("google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"),
    variables={"FONTCONFIG_PATH": "etc/fonts", "XDG_DATA_HOME": "usr/share"},
)
GIT = Program(
    "git",
    "git",
    conda="git",
    variables={
        "GIT_EXEC_PATH": "usr/lib/git-core",
        "GIT_TEMPLATE_DIR": "usr/share/git-core/templates",
    },
)
PIP = Program("pip3", "python3-pip", variables={"PYTHONPATH": "usr/lib/python3/dist-packages"})
FOR_TESTS = (
    POSTGRES,
    PGBOUNCER,
    CHROMIUM,
    GIT,
    Program("bash", "bash", conda="bash", folder="bin"),
    Program("curl", "curl", conda="curl"),
    Program(
        "openssl", "openssl", conda="openssl", variables={"OPENSSL_CONF": "etc/ssl/openssl.cnf"}
    ),
)


def chromium() -> Path:
    return get(CHROMIUM)


def get(program: Program) -> Path:
    """The program's file, which runs with no further set-up."""
    if chosen := os.environ.get(program.setting):
        if found := _usable(program, chosen):
            return found
        wanted = ", ".join((program.name, *program.beside))
        raise RuntimeError(f"${program.setting} is {chosen}, but these are not there: {wanted}.")
    return _find(program) or _obtain(program)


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
        # Servers run as another user, who cannot read root's home.
        return _SYSTEM / "var/cache/swarmboard"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarmboard")


def _find(program: Program) -> Path | None:
    return next(filter(None, (_usable(program, each) for each in _candidates(program))), None)


def _candidates(program: Program) -> Iterator[str | Path]:
    home = _cache() / program.name
    yield from (program.name, *program.aliases)
    yield from _newest_first(_SYSTEM, program)
    yield from home.glob(f"*/bin/{program.name}")
    yield from home.glob("playwright/*/*/*headless[-_]shell")


def _newest_first(root: Path, program: Program) -> list[Path]:
    files = root.glob(f"{program.folder}/{program.name}")
    return sorted(files, key=lambda file: [*map(int, re.findall(r"\d+", str(file)))], reverse=True)


def _usable(program: Program, candidate: str | Path) -> Path | None:
    if not (found := shutil.which(candidate)):
        return None
    # Otherwise links stay, as some programs go by the name that they are called by.
    file = Path(found).resolve() if program.beside else Path(found).absolute()
    return file if all(file.with_name(name).is_file() for name in program.beside) else None


def _obtain(program: Program) -> Path:
    ways = []
    if shutil.which("apt-get"):
        ways.append(_install_from_debian)
    if program.conda and shutil.which("micromamba"):
        ways.append(_install_from_conda_forge)
    if program is CHROMIUM:
        ways.append(_download_with_playwright)

    home, failures = _cache() / program.name, []
    home.mkdir(parents=True, exist_ok=True)
    # Test workers start together: one installs while the others wait.
    with (_cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        while not (found := _find(program)) and ways:
            print(f"Getting {program.debian}, which this machine lacks.", file=sys.stderr)
            try:
                ways.pop(0)(program, home)
            except RuntimeError as error:
                failures.append(f"\n{error}")
    if found:
        return found
    raise RuntimeError(
        f"This machine has no {program.name}, and getting it failed. Install {program.debian}, "
        f"or set ${program.setting} to the path of {program.name}.{''.join(failures)}"
    )


def _install_from_debian(program: Program, home: Path) -> None:
    root = home / "debian/root"
    _get_package(program.debian, root)
    if root.exists():
        _write_launchers(program, root)


def _get_package(package: str, root: Path) -> None:
    """Install a Debian package or, without privileges, unpack it and what it lacks in `root`."""
    if os.geteuid() == 0:
        run("apt-get", "update")
        run("apt-get", *_INSTALL, package, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
        return
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        work = Path(scratch)
        (work / "lists/partial").mkdir(parents=True)
        apt = ("apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}")
        run(*apt, "update")
        plan = run(*apt, *_INSTALL, "--simulate", package)
        # The C library must stay the one that the machine's loader belongs to.
        packages = {package, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)} - {"libc6"}
        run(*apt, "download", *packages, cwd=work)
        for file in work.glob("*.deb"):
            run("dpkg-deb", "--extract", file, work / "root")
        shutil.rmtree(root, ignore_errors=True)
        (work / "root").rename(root)


def _write_launchers(program: Program, root: Path) -> None:
    """Scripts in a `bin` beside `root`, which show an unpacked program where its files are."""
    if not (files := _newest_first(root, program)):
        raise RuntimeError(f"The package {program.debian} holds no {program.name}.")
    paths = {name: _paths(root, path) for name, path in program.variables.items()}
    paths["LD_LIBRARY_PATH"] = _paths(root, *_LIBRARY_FOLDERS)
    script = "#!/bin/sh\n"
    for name, found in paths.items():
        if found:
            script += f"export {name}={shlex.quote(os.pathsep.join(found))}\n"
    root.with_name("bin").mkdir(exist_ok=True)
    for name in (*program.beside, program.name):
        launcher = root.with_name("bin") / name
        launcher.write_text(f'{script}exec {shlex.quote(str(files[0].with_name(name)))} "$@"\n')
        launcher.chmod(0o755)


def _paths(root: Path, *patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in root.glob(pattern)]


def _install_from_conda_forge(program: Program, home: Path) -> None:
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", "create", "--yes", "--prefix", home / "conda", *channel, program.conda)


def _download_with_playwright(program: Program, home: Path) -> None:
    environment = os.environ | {"PLAYWRIGHT_BROWSERS_PATH": str(home / "playwright")}
    run(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium", env=environment)


def _libraries_for_playwright() -> list[str]:
    """Its own copy of Node needs libatomic, which a minimal Debian lacks."""
    root = _cache() / "libatomic"
    try:
        ctypes.CDLL("libatomic.so.1")
    except OSError:
        if shutil.which("apt-get") and not root.exists():
            _get_package("libatomic1", root)
    return _paths(root, *_LIBRARY_FOLDERS)


def _append(variable: str, folders: list[str]) -> None:
    present = os.environ.get(variable, "").split(os.pathsep)
    if added := [folder for folder in folders if folder not in present]:
        os.environ[variable] = os.pathsep.join(filter(None, [*present, *added]))


@contextmanager
def _reporting_failure() -> Iterator[None]:
    """The tests that need the program will fail, and the others can still run."""
    try:
        yield
    except RuntimeError as error:
        print(error, file=sys.stderr)


def main(command: list[str]) -> None:
    with _reporting_failure():
        _append("LD_LIBRARY_PATH", _libraries_for_playwright())
    for program in FOR_TESTS:
        with _reporting_failure():
            _append("PATH", [str(get(program).parent)])
    if command:
        os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
