import re
from pathlib import Path

import swarmboard
from swarmboard.model.results import EVENT_TYPES

ROOT = Path(__file__).parent.parent


def test_the_python_reference_names_all_that_is_public():
    reference = (ROOT / "docs" / "reference" / "python.md").read_text()
    classes = (swarmboard.HeldLock, swarmboard.Step, swarmboard.Swarm)
    members = {name for each in classes for name in dir(each) if not name.startswith("_")}
    names = sorted({*swarmboard.__all__, *members})
    assert [name for name in names if not re.search(rf"`{name}[`(]", reference)] == []


def test_the_python_reference_lists_the_fields_that_results_have():
    reference = (ROOT / "docs" / "reference" / "python.md").read_text()
    table = reference.partition("## Results")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", line) for line in table.splitlines() if line.startswith("| `")]
    assert rows
    for name, *fields in rows:
        assert tuple(fields) == getattr(swarmboard, name).__struct_fields__


def test_the_types_of_event_are_the_same_in_the_manual_the_filter_and_the_rules():
    table = (ROOT / "docs" / "how-to" / "log.md").read_text().partition("## Types of event")[2]
    assert set(re.findall(r"`([a-z._]+)`", table)) - {"retry"} == set(EVENT_TYPES)
    rules = "".join(path.read_text() for path in (ROOT / "src/swarmboard/rules").glob("*.py"))
    named = re.findall(r'emit\("([\w.]+)"|"((?:task|lock)\.\w+)"', rules)
    assert {emitted or other for emitted, other in named} <= set(EVENT_TYPES)


def test_every_page_is_linked_from_another():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    targets = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    }
    assert [page for page in pages[1:] if page.resolve() not in targets] == []
