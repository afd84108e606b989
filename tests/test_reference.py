import re
from pathlib import Path

import swarmboard

ROOT = Path(__file__).parent.parent


def test_the_python_reference_names_all_that_is_public():
    reference = (ROOT / "docs" / "reference" / "python.md").read_text()
    classes = (swarmboard.HeldLock, swarmboard.Step, swarmboard.Swarm)
    members = {name for each in classes for name in dir(each) if not name.startswith("_")}
    names = sorted({*swarmboard.__all__, *members})
    assert [name for name in names if not re.search(rf"`{name}[`(]", reference)] == []


def test_every_page_is_linked_from_another():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    targets = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    }
    assert [page for page in pages[1:] if page.resolve() not in targets] == []
