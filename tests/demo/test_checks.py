"""The demo's checks, on files as people really save them."""

import pytest

from swarmboard.demo.checks import check_file

SOURCE = f"""\
# A café's till.
def order(a, b, c, d, e, f, g, *, h={{}}):
    try:
        eval("é")  # noqa
    except Exception:
        pass
    except BaseException:
        raise
async def long():{chr(10) * 40}    pass
"""
FAULTS = [
    (2, "many-parameters"),
    (2, "mutable-default"),
    (4, "eval"),
    (5, "broad-except"),
    (9, "long-function"),
]


@pytest.fixture
def check(tmp_path):
    def check(data):
        (tmp_path / "till.py").write_bytes(data)
        return check_file(tmp_path / "till.py")

    return check


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        SOURCE.replace("A café's till.", "coding: latin-1").encode("latin-1"),
        SOURCE.replace("till.", "\f\u2028").rstrip().encode(),
    ],
    ids=["plain", "byte-order mark", "CRLF", "CR", "cookie", "odd line breaks"],
)
def test_each_rule_finds_its_line_however_the_file_is_saved(check, data):
    findings = check(data)
    assert [(finding["line"], finding["rule"]) for finding in findings] == FAULTS
    assert [finding["comment"] for finding in findings] == ["", "", " noqa", "", ""]


@pytest.mark.parametrize(
    "data",
    [b"def (", b"x = 1\n\n'\xe9'", b"x\0", b"# coding: nope", b"# coding: hex", b"-" * 9999 + b"1"],
    ids=["syntax", "bad bytes", "NUL", "unknown cookie", "binary codec", "deep"],
)
def test_a_file_that_python_refuses_is_one_finding(check, data):
    assert [finding["rule"] for finding in check(data)] == ["unreadable"]
