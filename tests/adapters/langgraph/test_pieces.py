"""What is shared between checkpoints, and that sharing never changes a value."""

import copy
import json
import random

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver
from tests.adapters.langgraph.graphs import (
    STATES,
    chat,
    exchange,
    load,
    logged,
    padded,
    said,
    save,
    say,
)


class Reverse:
    """A cipher that, like a real one, never gives the same text twice."""

    def encrypt(self, plaintext):
        return "reverse", random.randbytes(8) + plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[8:][::-1]


def message(text):
    return AIMessage(padded(text), id=str(text), additional_kwargs={"n": [1]})


def exact(state):
    """Unlike `==`, this tells 1 from 1.0 and True, and sees the order of keys."""
    return json.dumps(state, default=vars), type(state["nested"].get("recent"))


def change_at_random(state, rng):
    messages, files, numbers = state["messages"], state["nested"]["files"], state["numbers"]
    at = rng.randrange(len(messages))
    match rng.randrange(10):
        case 0:
            messages.extend(message(rng.random()) for _ in range(rng.choice([1, 9])))
        case 1:
            del messages[at : at + min(3, len(messages) - 1)]
        case 2:
            messages[at].content = padded(rng.random())
        case 3:  # all equal in Python, and all different
            messages[at % 2 - 1].additional_kwargs["n"][0] = rng.choice([1, 1.0, True])
        case 4:
            messages.insert(at, copy.deepcopy(rng.choice(messages)))
        case 5:
            rng.shuffle(messages)
        case 6:
            files[f"file{rng.randrange(40)}"] = rng.choice(["", padded(rng.random()), {"$": 1}])
        case 7:
            name = rng.choice(list(files))
            files[name] = files.pop(name)
        case 8:
            numbers.extend(rng.choices([0.0, -0.0, 1], k=100))
        case 9:
            state["nested"]["recent"] = rng.choice([tuple, list])(messages[-20:])


@pytest.mark.parametrize("seed", range(2))
def test_every_checkpoint_of_a_randomly_changed_state_loads_exactly(memory_board, seed):
    rng = random.Random(seed)
    savers = [BoardSaver(memory_board), BoardSaver(memory_board)]
    files = {f"file{number}": padded(number) for number in range(14)}
    state = {"messages": [message(n) for n in range(15)], "nested": {"files": files}, "numbers": []}
    config, expected = None, []
    for _ in range(60):
        change_at_random(state, rng)
        config = save(rng.choice(savers), state, config)
        expected.append(exact(state))
        if rng.random() < 0.2:
            state = load(rng.choice(savers))

    savers[0].copy_thread("t", "copy")

    for name in ("t", "copy"):
        listed = BoardSaver(memory_board).list({"configurable": {"thread_id": name}})
        assert [exact(found.checkpoint["channel_values"]) for found in listed] == expected[::-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["messages"].append(message("new")),
        lambda state: setattr(state["messages"][3], "content", "edited"),
        lambda state: state["messages"].pop(),
        lambda state: state["files"].update({"7": padded("edited")}),
        lambda state: state["numbers"].append(0.5),
    ],
    ids=["append", "edit", "remove", "dict", "numbers"],
)
def test_small_change_to_a_large_state_stores_little(memory_board, change):
    saver = BoardSaver(memory_board)
    state = {
        "messages": [message(number) for number in range(300)],
        "files": {str(number): padded(number) for number in range(300)},
        "numbers": [number / 7 for number in range(2048)],
    }
    parent = save(saver, state)
    size, revision = len(logged(memory_board)), memory_board.revision()

    change(state)
    save(saver, state, parent)

    assert len(logged(memory_board, after=revision)) < size / 100
    assert load(BoardSaver(memory_board)) == state


def test_loading_reads_only_the_pieces_that_the_checkpoint_holds(board, monkeypatch):
    saver = BoardSaver(board)
    config = None
    for number in range(50):
        config = save(saver, {"recent": [message(n) for n in range(number, number + 3)]}, config)
    counts = []
    for name in ("read", "scan"):
        method = getattr(type(board), name)

        def counted(*args, method=method, **options):
            counts.append(len(rows := method(*args, **options)))
            return rows

        monkeypatch.setattr(type(board), name, counted)

    assert load(BoardSaver(board)) == {"recent": [message(n) for n in (49, 50, 51)]}
    assert 3 <= sum(counts) <= 12


def test_equal_elements_load_as_separate_objects(memory_board):
    saver = BoardSaver(memory_board)

    first, second = load(saver, save(saver, {"v": [message(1), message(1)]}))["v"]

    assert first == second
    assert first.additional_kwargs is not second.additional_kwargs


def test_value_that_changes_while_it_is_saved_does_not_spoil_later_checkpoints(memory_board):
    saver, value = BoardSaver(memory_board), message("before")
    encode = saver._plain.encode

    def edit_then_encode(part):
        if part is value:
            value.content = padded("during")
        return encode(part)

    saver._plain.encode = edit_then_encode
    save(saver, {"v": [value]})

    assert load(saver, save(saver, {"v": [message("before")]})) == {"v": [message("before")]}


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_encrypting_serializer_hides_messages_and_storage_stays_linear(memory_board, state):
    def graph():
        return chat(BoardSaver(memory_board, serde=EncryptedSerializer(Reverse())), state)

    texts = [f"secret {number}".ljust(10_000) for number in range(10)]
    for text in texts:
        graph().invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "t"}})

    log = logged(memory_board)
    assert "secret" not in log
    # A message in a turn's input, in its write and in the list, a reply twice, and base64's third.
    assert len(log) < 5 * 1.4 * sum(map(len, texts))
    BoardSaver(memory_board).prune(["t"])  # needs no key
    assert said(graph()) == exchange(*texts)
    with pytest.raises(swarmboard.Invalid, match="Pass the same one as `serde`"):
        say(chat(BoardSaver(memory_board), state), "a")
