"""Paths, checked against the plain idea of a list of segments."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarmboard import Invalid
from swarmboard.model.paths import below, check_key, check_path, covering, covers, overlap

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

# Few segments, so that paths meet often. "." and "0" are the neighbours of "/" in sort order.
segments = st.sampled_from(["a", "a.", "a0", "A", "%", "\x01", "\U0010ffff"])
paths = st.lists(segments, max_size=2)
keys = st.lists(segments, min_size=1, max_size=3)


@seeded
@given(paths, keys)
def test_a_path_covers_the_keys_that_start_with_its_segments(path_segments, key_segments):
    path = "/".join(path_segments)
    for candidate in (key_segments, path_segments + key_segments):
        key = "/".join(candidate)
        expected = candidate[: len(path_segments)] == path_segments
        first, end = below(path)
        assert covers(path, key) == expected
        assert (path in covering(key)) == expected
        assert (key == path or first.encode() <= key.encode() < end.encode()) == expected


@seeded
@given(paths, paths)
def test_paths_overlap_when_one_starts_the_other(one, other):
    shared = min(len(one), len(other))
    assert overlap("/".join(one), "/".join(other)) == (one[:shared] == other[:shared])


@seeded
@given(st.lists(st.sampled_from(["a", "...", " ", "", ".", ".."]), min_size=1, max_size=4))
def test_empty_and_dot_segments_are_refused_but_a_path_may_end_in_a_slash(parts):
    text = "/".join(parts)
    if {"", ".", ".."}.isdisjoint(parts):
        assert check_key(text) == check_path(text) == check_path(f"{text}/") == text
    else:
        with pytest.raises(Invalid):
            check_key(text)
        with pytest.raises(Invalid):
            check_path(f"{text}/")
