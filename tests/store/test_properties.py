"""For any keys, values, patches and import lines: a right result, or `Invalid` and no change."""

import io
import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import swarmboard

quickly = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
on_both = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
numbers = itertools.count()

# What SQL, array literals, patterns and encodings treat specially.
AWKWARD = [*"/.%_\\\"'{},$ \t\n\0\x01\x7faA0é\u2028\uffff\ud800\U0010ffff", "NULL", "$1", ".."]
texts = st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=6
)
pointers = st.sampled_from(["", "/a", "/a/0", "/a/-", "/a/9", "/b", "/b/c", "/~", "a", "/a/01"])
operations = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test", "other"])},
    optional={"path": pointers | scalars, "from": pointers | scalars, "value": values},
)


def is_key(text):
    segments = set(text.split("/"))
    return not (segments & {"", ".", ".."} or "\0" in text or "\ud800" in text)


def is_json(value):
    try:
        return bool(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except ValueError:
        return False


@on_both
@quickly
@given(names=st.lists(texts, max_size=6, unique=True))
def test_keys_come_back_in_order_and_paths_cover_only_their_own(board, names):
    root = str(next(numbers))
    keys = [f"{root}/{name}" for name in names]
    with board.transaction() as tx:
        for key in keys:
            if is_key(key):
                tx.put(key, key)
            else:
                with pytest.raises(swarmboard.Invalid):
                    tx.put(key, 1)
    kept = sorted(filter(is_key, keys), key=str.encode)
    assert [entry.value for entry in board.get_many(kept)] == kept
    for path in (root, *kept):
        covered = [key for key in kept if f"{key}/".startswith(f"{path}/")]
        assert [entry.key for entry in board.scan(path)] == covered


@on_both
@quickly
@given(value=values)
def test_a_value_comes_back_exactly_or_is_refused(board, value):
    key = str(next(numbers))
    if not is_json(value):
        with pytest.raises(swarmboard.Invalid):
            board.put(key, value, version=0)
        return
    board.put(key, value, version=0)
    board.post(key, [value])
    found = [board.get(key).value, board.log(path=key)[0].value, board.claim(key).context[0]]
    assert [repr(each) for each in found] == [repr(value)] * 3


@settings(quickly, max_examples=150)
@given(patch=st.lists(operations, max_size=3) | values)
def test_a_patch_applies_whole_or_changes_nothing(memory, patch):
    before = memory.put(str(next(numbers)), {"a": [1, 2], "b": {"c": None}}, version=0)
    try:
        after = memory.patch(before.key, patch, version=before.version)
    except swarmboard.Invalid:
        after = before
    assert memory.get(before.key) == after


@pytest.fixture(scope="module")
def memory():
    with swarmboard.connect(":memory:") as board:
        yield board


@pytest.fixture(scope="module")
def exported():
    with swarmboard.connect(":memory:") as board:
        board.set_schema("key", {"type": "integer"})
        board.subscribe("key", "job")
        board.put("key", 1, version=0)
        board.append("stream", [1, 2])
        board.post("job", id="first", serial="line")
        board.post("job", depends_on=["first"])
        board.export(file := io.BytesIO())
    return file.getvalue().splitlines()


@settings(quickly, max_examples=150)
@given(data=st.data())
def test_an_import_with_a_damaged_line_is_refused_or_gives_a_board_that_works(exported, data):
    lines = list(exported)
    place = data.draw(st.sampled_from(range(len(lines))))
    row = json.loads(lines[place])
    row[data.draw(st.sampled_from(sorted(row)))] = data.draw(values)
    damage = [[json.dumps(row).encode()]] * 6 + [[], [lines[place]] * 2, [lines[place][:-2]]]
    lines[place : place + 1] = data.draw(st.sampled_from(damage))
    with swarmboard.connect(":memory:") as board:
        try:
            board.import_(io.BytesIO(b"\n".join(lines)))
        except swarmboard.Invalid:
            assert board.revision() == 0
            assert [each.name for each in board.boards()] == ["default"]
            return
        for read in (board.scan, board.log, board.tasks, board.schemas, board.subscriptions):
            read()
        board.read("stream")
        board.post("job")
        for _ in range(5):
            if step := board.claim("job"):
                step.complete()
