"""The package as users get it: built, and installed far from the checkout and the tests' tools."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from tests.support.processes import run_program
from tests.support.waiting import PATIENCE

ROOT = Path(__file__).parent.parent
STRAY = [".env", "board.db", "notes.md", "docs/board.db", "src/swarmboard/.swarmboard/board.db"]
# Each extra, and a use of it. OpenTelemetry is only ever used by a program that has imported it.
COMMANDS = {"postgres": "get key --url postgresql:///none", "server": "serve", "mcp": "mcp"}
ADAPTERS = {"adk": "adk", "langgraph": "langgraph", "openai-agents": "openai_agents"}
SHOW_WHAT_IS_MISSING = """
import importlib, sys, swarmboard
try:
    importlib.import_module(sys.argv[1])
except swarmboard.MissingExtra as error:
    print(error)
"""


def uv(*arguments, **variables):
    """From uv's cache, which has all of it after `scripts/test`, or else from the index."""
    try:
        run_program(find_uv_bin(), "--offline", *arguments, **variables)
    except AssertionError:
        run_program(find_uv_bin(), *arguments, **variables)


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file.relative_to(folder).as_posix() for file in files}


class Installation:
    """An environment with the package and its locked dependencies, and only itself on `$PATH`."""

    def __init__(self, folder, project, requirement, *options):
        self.folder = folder
        locked = ("--frozen", "--no-default-groups", "--no-install-project", "--project", project)
        uv("sync", *locked, *options, UV_PROJECT_ENVIRONMENT=folder, UV_PYTHON=sys.executable)
        uv("pip", "install", "--python", folder, requirement)
        [self.package] = folder.glob("lib/*/site-packages/swarmboard")

    def start(self, *command):
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env={"PATH": str(self.folder / "bin"), "HOME": str(self.folder), "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def run(self, *command, exit_code=0):
        with self.start(*command) as process:
            try:
                said, _ = process.communicate(timeout=2 * PATIENCE)
            finally:
                process.kill()
        assert process.returncode == exit_code, said
        return said


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A repository of the files as they are now, with what a developer leaves lying about."""
    folder = tmp_path_factory.mktemp("project")
    ignored = shutil.ignore_patterns(
        ".git", ".venv", ".tools", ".hypothesis", ".*_cache", "__pycache__", "dist"
    )
    shutil.copytree(ROOT, folder, ignore=ignored, dirs_exist_ok=True)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in ("init", "add .", "commit --no-gpg-sign --no-verify --message all"):
        run_program(*git, *command.split(), cwd=folder)
    for name in STRAY:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("private")
    return folder


@pytest.fixture(scope="module")
def built(project):
    """The sdist, and the wheel that is built from it."""
    uv("build", project, "--python", sys.executable)
    return project / "dist"


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, project, tmp_path_factory):
    if request.param == "wheel":
        source = next(request.getfixturevalue("built").glob("*.whl")).as_uri()
    else:
        source = f"git+{project.as_uri()}"
    folder = tmp_path_factory.mktemp(request.param)
    return Installation(folder, project, f"swarmboard[server] @ {source}", "--extra", "server")


@pytest.fixture(scope="module")
def without_extras(project, built, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("bare"), project, next(built.glob("*.whl")))


def test_every_file_of_the_package_is_installed(installed, project):
    files = files_in(installed.package)
    assert {"py.typed", "server/dashboard/static/index.html"} <= files
    assert files == files_in(project / "src/swarmboard") - {".swarmboard/board.db"}


def test_the_installed_demo_reviews_a_folder(installed, tmp_path):
    (tmp_path / "till.py").write_text("def total(text):\n    return eval(text)\n")
    said = installed.run("swarmboard", "demo", tmp_path, "--workers", "2")
    assert "till.py" in said and "eval" in said


def test_the_installed_server_serves_the_dashboard(installed):
    with (
        installed.start("swarmboard", "serve", "--url", "board.db", "--port", "0") as server,
        httpx.Client(trust_env=False, timeout=PATIENCE, follow_redirects=True) as browser,
    ):
        try:
            link = next(line for line in server.stdout if line.startswith("Dashboard:")).split()[1]
            page = browser.get(link).raise_for_status()
            names = re.findall(r'(?:src|href)="(static/[^"]+)"', page.text)
            assert "static/main.js" in names
            for name in names:
                file = installed.package / "server/dashboard" / name
                assert browser.get(page.url.join(name)).content == file.read_bytes()
        finally:
            server.kill()


def test_the_library_and_the_command_need_no_extra(without_extras):
    program = "from swarmboard import *\nwith connect('board.db') as b: b.put('k', 42, version=0)"
    without_extras.run("python", "-c", program)
    assert without_extras.run("swarmboard", "get", "k", "--url", "board.db") == "42\n"
    # This imports every command.
    assert "serve" in without_extras.run("swarmboard", "--help")


@pytest.mark.parametrize("extra", COMMANDS)
def test_a_command_says_how_to_install_its_extra(without_extras, extra):
    said = without_extras.run("swarmboard", *COMMANDS[extra].split(), exit_code=1)
    assert f'pip install ".[{extra}]"' in said and "Traceback" not in said


@pytest.mark.parametrize("extra", ADAPTERS)
def test_an_adapter_says_how_to_install_its_extra(without_extras, extra):
    module = f"swarmboard.adapters.{ADAPTERS[extra]}"
    said = without_extras.run("python", "-c", SHOW_WHAT_IS_MISSING, module)
    assert f'pip install ".[{extra}]"' in said


def test_the_sdist_holds_nothing_stray(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as sdist:
        names = {name.split("/", 1)[1] for name in sdist.getnames()}
    assert not names & set(STRAY)
    assert {name.split("/")[0] for name in names} == {
        *("src", "docs", "examples", "skills"),
        *("CHANGELOG.md", "LICENSE", "README.md", "PKG-INFO", "pyproject.toml", ".gitignore"),
    }


def test_the_lock_names_only_public_addresses():
    hosts = set(re.findall(r"://([^/]+)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}
