"""The JSON codec, checked against the standard library's."""

import json
from collections import OrderedDict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmboard import Invalid
from swarmboard.model.values import decode, encode

# The must-accept files of JSONTestSuite, by Nicolas Seriot, if they lie beside the checkout.
PUBLIC_FILES = sorted((Path(__file__).parents[3] / "shared/data/JSONTestSuite").glob("y_*.json"))

seeded = settings(derandomize=True, database=None, deadline=None)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**60), 10**60),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10
)
not_json = st.sampled_from([float("nan"), float("inf"), b"", {1}, {1: 1}, {None: 1}, "\udc80", 1j])


def assert_exact(value, given_as):
    """A `repr` tells 1 from 1.0 and True, 0.0 from -0.0, and one key order from another."""
    encoded = encode(given_as)
    assert repr(decode(encoded)) == repr(json.loads(bytes(encoded))) == repr(value)


@seeded
@given(values)
def test_a_value_comes_back_exactly(value):
    assert_exact(value, value)
    assert_exact({"in": [value]}, OrderedDict({"in": (value,)}))


@seeded
@given(not_json, st.lists(st.sampled_from([0, 2, "key", "a/b", "~"]), max_size=4))
def test_a_refusal_points_at_the_place(value, place):
    for part in reversed(place):
        value = [None] * part + [value] if isinstance(part, int) else {"fine": 1, part: value}
    with pytest.raises(Invalid) as refusal:
        encode(value)
    escapes = {"a/b": "a~1b", "~": "~0"}
    assert refusal.value.field == "".join(f"/{escapes.get(part, part)}" for part in place)


@pytest.mark.parametrize("file", PUBLIC_FILES, ids=lambda file: file.stem)
def test_public_json_reads_as_in_the_standard_library(file):
    value = json.loads(file.read_bytes())
    assert repr(decode(file.read_bytes())) == repr(value)
    assert_exact(value, value)
