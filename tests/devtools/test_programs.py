"""Getting programs, with a made-up package and a stand-in for apt."""

import os
import shutil

import pytest

from devtools import programs
from devtools.programs import Program

TOOL = Program(
    "made-up",
    "made-up-package",
    folder="usr/lib/made-up/*",
    beside=("sibling",),
    variables={"TOOL_DATA": "usr/share/made-up"},
)
# A "package" is a file that names the folder which holds its contents.
APT = """
case "$*" in
    *--simulate*) echo "Inst libc6 [1] (2)"; echo "Inst libneeded (1)" ;;
    *download*) for word; do [ ! -d "$ARCHIVE/$word" ] || echo "$word" > "$word.deb"; done ;;
esac
"""
DPKG = 'cp -R "$ARCHIVE/$(cat "$2")/." "$3"'


def script(file, body=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def tool_in(folder, body=""):
    script(folder / "sibling")
    return script(folder / "made-up", body)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An ordinary user's machine, with no package manager."""
    folder = tmp_path / "it's a machine"
    (folder / "bin").mkdir(parents=True)
    for name in ("cat", "cp"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(programs, "_SYSTEM", folder)
    return folder


def test_the_newest_complete_installation_is_used(machine):
    script(machine / "bin/made-up")
    script(machine / "usr/lib/made-up/18/made-up")
    tool_in(machine / "usr/lib/made-up/9.6")
    newest = tool_in(machine / "usr/lib/made-up/15")
    assert programs.get(TOOL) == newest


def test_a_setting_wins_and_a_wrong_one_is_refused(machine, monkeypatch):
    tool_in(machine / "bin")
    chosen = tool_in(machine / "opt")
    monkeypatch.setenv(TOOL.setting, str(chosen))
    assert programs.get(TOOL) == chosen
    chosen.unlink()
    with pytest.raises(RuntimeError, match="are not there: made-up, sibling"):
        programs.get(TOOL)


def test_an_unpacked_program_finds_its_libraries_and_is_kept(machine, monkeypatch):
    archive = machine / "archive"
    monkeypatch.setenv("ARCHIVE", str(archive))
    body = 'cat "$TOOL_DATA/data" "$LD_LIBRARY_PATH"/*.so; echo "$1"'
    tool_in(archive / "made-up-package/usr/lib/made-up/1", body)
    script(archive / "made-up-package/usr/share/made-up/data", "its data")
    script(archive / "libneeded/usr/lib/any-linux-gnu/needed.so", "its library")
    script(archive / "libc6/usr/lib/any-linux-gnu/c.so", "another C library")
    apt = script(machine / "bin/apt-get", APT)
    script(machine / "bin/dpkg-deb", DPKG)

    tool = programs.get(TOOL)
    said = programs.run(tool, "two words").replace("#!/bin/sh\n", "")
    assert said.splitlines() == ["its data", "its library", "two words"]
    apt.unlink()
    assert programs.get(TOOL) == tool


def test_a_failure_names_its_cause_and_the_way_out(machine):
    script(machine / "bin/apt-get", "echo no network >&2; exit 100")
    with pytest.raises(RuntimeError, match=r"(?s)Install made-up-package, or set .*no network"):
        programs.get(TOOL)
