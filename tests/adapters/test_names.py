import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmboard import Invalid
from swarmboard.adapters.names import segment, unsegment

names = st.text("%/.2EFf\x00\n\x85é😀\ud83d\ude00") | st.text(st.characters())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("user-42", "user-42"),
        ("zoë@example.com: 東京", "zoë@example.com: 東京"),
        ("", "%"),
        (".", "%2E"),
        ("..", "%2E%2E"),
        ("...", "..."),
        ("../a/b", "..%2Fa%2Fb"),
        ("%", "%25"),
        ("%2E", "%252E"),
        ("a\x00b", "a%00b"),
        ("\ud800", "%ED%A0%80"),
    ],
)
def test_only_what_a_path_cannot_hold_is_escaped(name, expected):
    assert segment(name) == expected
    assert unsegment(expected) == name


@settings(derandomize=True, deadline=None, max_examples=300)
@given(names)
def test_any_name_becomes_one_segment_and_comes_back(name):
    escaped = segment(name)

    assert escaped not in ("", ".", "..")
    assert b"/" not in escaped.encode() and b"\x00" not in escaped.encode()
    assert unsegment(escaped) == name


def test_a_name_that_is_not_a_string_is_refused():
    with pytest.raises(Invalid, match="not int"):
        segment(42)
