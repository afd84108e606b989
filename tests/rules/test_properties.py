"""Seeded properties of the rules that need no database."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from swarmboard import Invalid
from swarmboard.client.work import Work
from swarmboard.model import paths
from swarmboard.model.rows import Record
from swarmboard.model.values import dumps, encode, pointer
from swarmboard.rules import holds, patches, schemas
from swarmboard.rules.streams import StreamEdit

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)

names = st.sampled_from(["a", "", "0", "01", "-", "~", "a/b", "\0"])
scalars = st.sampled_from([True, False, 0, 1, 1.5, 10**30, "", "a"])


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=6,
    )


values = nested(scalars | st.none())
keys = st.lists(st.sampled_from(["a", "a0", "a.", "a-", "%", "é"]), min_size=1, max_size=3).map(
    "/".join
)


def places(value, place=()):
    yield place, value
    if isinstance(value, dict | list):
        for name in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[name], (*place, name))


def merged(value, patch):
    return json.loads(patches.merged("key", dumps(value), encode(patch)))


def patched(value, *operations):
    return json.loads(patches.patched("key", dumps(value), encode(operations)))


def same(one, other):
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def difference(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {name: difference(old.get(name), new[name]) for name in new}


@quick
@given(values, values)
def test_merging_twice_is_merging_once(value, patch):
    once = merged(value, patch)
    assert dumps(merged(once, patch)) == dumps(once)


@quick
@given(values, nested(scalars))
def test_a_merge_reaches_any_value_without_nulls(old, new):
    assert same(merged(old, difference(old, new)), new)


@quick
@given(values)
def test_every_place_can_be_tested_copied_removed_and_put_back(inner):
    value = {"inner": inner}
    for place, member in places(inner, ("inner",)):
        path = pointer(place)
        moved = patched(
            value,
            {"op": "test", "path": path, "value": member},
            {"op": "copy", "from": path, "path": "/spare"},
            {"op": "remove", "path": path},
            {"op": "move", "from": "/spare", "path": path},
        )
        assert same(moved, value)


@quick
@given(
    values,
    st.fixed_dictionaries(
        {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test"]) | values},
        optional=dict.fromkeys(["path", "from", "value"], st.lists(names).map(pointer) | values),
    ),
)
def test_any_operation_gives_json_or_a_refusal_that_names_it(value, operation):
    try:
        outcome = encode(patched(value, operation))
    except Invalid as error:
        outcome = "Operation 0 of the patch for 'key'" in str(error)
    assert outcome


@quick
@given(values)
def test_a_schema_error_points_at_a_value_that_breaks_it(value):
    no_text = {"not": {"type": "string"}, "items": {"$ref": "#"}}
    no_text["additionalProperties"] = {"$ref": "#"}
    texts = {pointer(place) for place, member in places(value) if isinstance(member, str)}
    found = schemas.misfit(dumps(no_text), dumps(value))
    assert found[0] in texts if texts else found is None


@quick
@given(keys, keys)
def test_the_ways_to_tell_what_a_path_covers_agree(path, key):
    expected = key.split("/")[: path.count("/") + 1] == path.split("/")
    low, high = paths.below(path)
    assert paths.covers(path, key) == expected
    assert (path in paths.covering(key)) == expected
    assert (key == path or low <= key < high) == expected
    assert (low <= paths.item_key(key, 1) < high) == expected


@quick
@given(st.lists(st.tuples(keys, st.integers(0, 2)), min_size=1, max_size=5))
def test_of_two_tickets_that_overlap_exactly_one_waits_and_someone_never_does(wishes):
    tickets = [
        Record(str(number), -1, dumps({"for": "lock", "paths": [path]}), None, "agent", time)
        for number, (path, time) in enumerate(wishes)
    ]
    ahead = [
        [t.key for _, t in holds.tickets_before(tickets, "lock", [path], holds.place_of(ticket))]
        for ticket, (path, _) in zip(tickets, wishes, strict=True)
    ]
    assert [] in ahead
    for one, (path, _) in enumerate(wishes):
        for other, (other_path, _) in enumerate(wishes[:one]):
            waits = (str(other) in ahead[one]) + (str(one) in ahead[other])
            assert waits == paths.overlap(path, other_path)


@quick
@given(st.integers(0, 4), st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), max_size=5))
def test_buffered_stream_edits_act_as_on_a_list(length, edits):
    stored, work = [encode(-n) for n in range(length)], Work()
    expected = list(stored)
    for number, (to, count) in enumerate(edits):
        items = [encode([number, n]) for n in range(count)]
        work.add_stream_edit(StreamEdit("chat", items, to=min(to, len(expected))))
        expected[to:] = items
    kept, added = work.stream_after_edits("chat", length)
    assert stored[:kept] + added == expected
