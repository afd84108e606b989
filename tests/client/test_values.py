"""Values come back exactly as they went in, or are refused."""

from dataclasses import dataclass

import pydantic
import pytest

import swarmboard
from swarmboard import Invalid

MIB = 1024 * 1024

# Everything that a database's own JSON type, or a fast encoder, is known to change.
AWKWARD = {
    "z": "keys keep their order",
    "a": [2**64, -(10**40), 2**53 + 1, 1, True, None],
    "floats": [1.0, -0.0, 0.1, 1e22, 5e-324, 1.7976931348623157e308],
    "nul\0key": "tool\0output",
    "": ["😀", "e\u0301", "\u2028\r\n", "\\u0000", "'; DROP TABLE tasks; --", "%s {0} $1"],
}


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def test_an_awkward_value_comes_back_exactly_from_everywhere(url, board):
    board.put("value", AWKWARD, version=0)
    task = board.post("echo", AWKWARD)
    step = board.claim()
    step.note(AWKWARD)
    step.complete(AWKWARD)
    with swarmboard.connect(url) as reader:
        copies = [
            reader.get("value").value,
            reader.get("value", at=1).value,
            reader.document()["value"],
            reader.task(task.id).context,
            reader.result(task.id),
            *(event.value for event in reader.log() if event.type in {"put", "note"}),
        ]
    assert [repr(copy) for copy in copies] == [repr(AWKWARD)] * 7


def test_tuples_dataclasses_and_models_become_json(board):
    @dataclass
    class Finding:
        lines: tuple

    class Review(pydantic.BaseModel):
        approved: bool

    entry = board.put("value", (Finding((1, 2)), {"review": Review(approved=True)}), version=0)
    assert entry.value == [{"lines": [1, 2]}, {"review": {"approved": True}}]
    assert board.get("value") == entry


def test_what_json_cannot_hold_is_refused_naming_the_place(board):
    board.post("scan")
    step = board.claim()
    writes = [
        lambda value: board.put("key", value, version=0),
        lambda value: board.update("key", lambda _: value),
        lambda value: board.transact(lambda tx: tx.put("key", value)),
        lambda value: board.post("scan", value),
        lambda value: board.post_many("scan", [{}, value]),
        step.note,
    ]
    for bad in [float("nan"), float("-inf"), {1: "one"}, b"bytes", {"set"}, object(), "\ud800"]:
        for write in writes:
            with pytest.raises(Invalid, match=r"scores\W+2"):
                write({"fine": 1, "scores": [0, 1, bad]})
    assert board.revision() == 2


def test_changing_a_value_never_changes_the_board(board):
    value = {"items": [1]}
    written = board.put("key", value, version=0)
    task = board.post("scan", value)
    value["items"].append("given")
    assert written.value == task.context == {"items": [1]}
    for copy in (
        written.value,
        task.context,
        board.get("key").value,
        board.document()["key"],
        board.log()[0].value,
        board.task(task.id).context,
    ):
        copy["items"].append("returned")
    assert board.get("key").value == board.log()[0].value == {"items": [1]}
    assert board.claim().context == {"items": [1]}


def test_a_value_holds_200_levels(board):
    board.put("deep", nested(200), version=0)
    assert board.get("deep").value == board.log()[0].value == nested(200)
    circular = []
    circular.append(circular)
    for value in (nested(201), nested(5000), circular):
        with pytest.raises(Invalid, match="200"):
            board.put("deeper", value, version=0)


def test_a_value_holds_16_mib(board):
    largest = "x" * (16 * MIB - len('""'))
    board.put("large", largest, version=0)
    assert len(board.get("large").value) == len(largest)
    with pytest.raises(Invalid, match="16"):
        board.put("larger", "é" * (8 * MIB), version=0)


def test_a_commit_over_its_limits_writes_nothing(board):
    def too_large(tx):
        for index in range(5):
            tx.put(f"part/{index}", "x" * (13 * MIB))

    with pytest.raises(Invalid, match="64"):
        board.transact(too_large)
    with pytest.raises(Invalid, match=r"100,?000"):
        board.post_many("scan", [{}] * 100_001)
    assert board.revision() == 0
