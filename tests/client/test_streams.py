"""Streams: ordered items, appended without conflict."""

import asyncio

import pytest

import swarmboard
from swarmboard import Conflict, Invalid
from swarmboard.testing import Clock
from tests.support.processes import race_processes


def values(items):
    return [item.value for item in items]


def test_items_read_back_in_order_within_one_clock_tick(board):
    Clock(board)
    odd = [None, {"z": "\0", "a": 10**30}, ""]
    assert board.append("chat", odd) == 3
    assert board.as_agent("coder").append("chat", iter(range(9))) == 12
    items = board.read("chat")
    assert values(items) == [*odd, *range(9)]
    assert [item.position for item in items] == [*range(1, 13)]
    assert {(item.agent, item.revision) for item in items} == {("tester", 1), ("coder", 2)}
    assert len({item.time for item in items}) == 1


def test_a_read_selects_by_position(board):
    board.append("chat", "a b c d e".split())  # noqa: SIM905
    for selection, expected in (
        ({"after": 3}, "de"),
        ({"after": 9}, ""),
        ({"last": 2}, "de"),
        ({"last": 0}, ""),
        ({"last": 9, "after": 1}, "bcde"),
        ({"last": 3, "limit": 2}, "cd"),
        ({"positions": [5, 0, 1, 9, 3, 3]}, "ace"),
    ):
        assert "".join(values(board.read("chat", **selection))) == expected, selection
    assert (board.read("none"), board.length("none")) == ([], 0)


def test_streams_stay_apart_from_neighbours_and_entries(board):
    names = ["chat", "chat/1", "chat/000000000001", "chat0", "ch_t", "Chat"]
    for name in names:
        board.append(name, [name])
    board.put("chat", "an entry", version=0)
    assert [values(board.read(name)) for name in names] == [[name] for name in names]
    assert board.document() == {"chat": "an entry"}
    assert [stream.name for stream in board.streams("chat")] == sorted(names[:3])
    assert [stream.name for stream in board.streams(after="chat/1", limit=1)] == ["chat0"]


def test_an_append_with_a_length_lands_only_at_that_length(board):
    board.as_agent("quick").append("chat", ["a"], length=0)
    with pytest.raises(Conflict, match="expected length 0, found 1; 'quick'"):
        board.append("chat", ["b"], length=0)
    assert board.append("chat", []) == 1
    assert board.revision() == 1


def test_a_truncated_stream_grows_anew_and_keeps_its_past(board):
    board.append("chat", [1, 2, 3])
    with pytest.raises(Conflict):
        board.truncate("chat", 1, length=2)
    with pytest.raises(Invalid, match="has 3 items"):
        board.truncate("chat", 4, length=3)
    board.truncate("chat", 1, length=3)
    board.append("chat", [4])
    board.truncate("chat", 0, length=2)
    history = [values(board.read("chat", at=revision)) for revision in range(5)]
    assert history == [[], [1, 2, 3], [1], [1, 4], []]
    assert [(e.type, e.key, e.position, e.value) for e in board.log(after=1, path="chat")] == [
        ("truncate", "chat", None, 1),
        ("append", "chat", 2, 4),
        ("truncate", "chat", None, 0),
    ]


@pytest.mark.parametrize(
    "call",
    [
        lambda board: board.append("chat", "text"),
        lambda board: board.append("chat", {"role": "user"}),
        lambda board: board.append("chat", [1, float("nan")]),
        lambda board: board.append("a//000000000001", [1]),
        lambda board: board.append("chat", [0] * 100_001),
        lambda board: board.truncate("chat", 0, length=None),
        lambda board: board.read("chat", last=-1),
    ],
)
def test_bad_input_is_refused(call):
    with swarmboard.connect(":memory:") as board:
        with pytest.raises(Invalid):
            call(board)
        assert board.revision() == 0


def converse(index, start, url):
    with swarmboard.connect(url) as board:
        start()
        return [board.append("chat", [[index, turn, 0], [index, turn, 1]]) for turn in range(15)]


def test_racing_processes_lose_no_item_and_keep_each_calls_items_together(board, url):
    lengths = race_processes(4, converse, url)
    items = values(board.read("chat"))
    assert len(items) == 4 * 15 * 2
    for index, own in enumerate(lengths):
        for turn, length in enumerate(own):
            assert items[length - 2 : length] == [[index, turn, 0], [index, turn, 1]]


def test_a_transaction_reads_its_snapshot_and_its_own_edits(board):
    board.append("chat", [1, 2, 3])
    tx = board.transaction()
    board.truncate("chat", 1, length=3)
    board.append("chat", [8, 9])
    tx.append("chat", [4])
    assert values(tx.read("chat")) == [1, 2, 3, 4]
    tx.truncate("chat", 2)
    tx.append("chat", [5])
    assert (values(tx.read("chat", last=2)), tx.length("chat")) == ([2, 5], 3)
    with pytest.raises(Conflict, match="stream 'chat'"):
        tx.commit()  # the length is the same again, but not the items


def test_an_append_in_a_step_never_conflicts_and_lands_with_it(board):
    board.post("reply")
    step = board.claim()
    step.append("chat", ["dropped"])
    step.release()
    with board.claim() as step:
        step.append("chat", ["answer"])
        board.append("chat", ["interruption"])
    assert values(board.read("chat")) == ["interruption", "answer"]


def test_a_step_that_read_a_stream_runs_again_if_it_grew(board):
    task = board.post("reply", max_attempts=1)
    with pytest.raises(Conflict), board.claim() as step:
        step.append("chat", [len(step.read("chat"))])
        board.append("chat", ["interruption"])
    assert board.task(task.id).status == "PENDING"


async def test_coroutines_append_in_one_batch(aboard):
    lengths = await asyncio.gather(*(aboard.append("chat", [n]) for n in range(50)))
    items = await aboard.read("chat")
    assert [items[length - 1].value for length in lengths] == [*range(50)]
    await aboard.truncate("chat", 1, length=50)
    async with aboard.transaction() as tx:
        tx.append("chat", [await tx.length("chat")])
    assert values(await aboard.read("chat", after=1)) == [1]
