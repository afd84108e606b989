"""Which values a checkpoint holds, and that loading one runs no code."""

import dataclasses
import enum
import re
import sys
import threading
from base64 import b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

import ormsgpack
import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.store.base import SearchItem
from langgraph.types import Command, Interrupt, Overwrite, Send

import swarmboard
from swarmboard.adapters.langgraph import BoardSaver
from tests.adapters.langgraph.graphs import load, save

T = TypeVar("T")
NOW = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
ran = []


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: Any = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    items: tuple


class Box(pydantic.BaseModel, Generic[T], extra="allow"):
    content: T = pydantic.Field(alias="Content")
    _visits: list = pydantic.PrivateAttr(default_factory=list)


class Names(pydantic.RootModel[list[str]]):
    pass


class Watched(pydantic.BaseModel):
    name: str
    tags: list = pydantic.Field(default_factory=list)
    level: int = 3
    token: str = pydantic.Field(default_factory=lambda: ran.append("factory") or "fresh")

    @pydantic.field_validator("name")
    @classmethod
    def note(cls, name):
        ran.append("validator")
        return name


@dataclasses.dataclass
class WatchedData:
    name: str

    def __post_init__(self):
        ran.append("post_init")

    @cached_property
    def upper(self):
        return self.name.upper()


@dataclasses.dataclass
class HoldsLock:
    name: str

    def __post_init__(self):
        self.lock = threading.Lock()


class ModelWithLock(pydantic.BaseModel):
    name: str
    _lock: Any = None

    def model_post_init(self, context):
        self._lock = threading.Lock()


@dataclasses.dataclass
class CleansUp:
    def __del__(self):
        ran.append("del")


VALUES = [
    [None, True, 1, 1.0, -0.0, 2**200, float("inf"), float("nan"), "", "\x00é", "\ud83d"],
    [b"\xff", bytearray(b"a"), (1, [2]), {3}, frozenset({(4, 5)}), deque([1], maxlen=2)],
    [{"$": 1}, {"$": "tuple", "of": []}, {"$": "list", "blocks": [1], "tail": []}],
    {"$": "links", 1: "a", (2, 3): "b", "\ud83d": "c"},
    [OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1])],
    [NOW, date(2030, 1, 2), timedelta(1), UUID(int=1), Decimal("1.10"), Path("a"), re.compile("a")],
    [Colour.RED, Access.READ | Access.WRITE, Point(1, Point(2)), Frozen((1, Colour.RED))],
    [Box[Point](Content=Point(1), extra={"$": 2}), Box(Content=Frozen(())), Names(["a"])],
    AIMessage("", tool_calls=[{"name": "f", "args": {"a": 1}, "id": "1"}]),
    [ToolMessage("done", tool_call_id="1", artifact=Point(1)), Document("text", id="1")],
    [Send("n", {"a": Point(1)}, timeout=2), Command(goto=[Send("n", 1)]), Interrupt(Point(1), "i")],
    [Overwrite([1]), SearchItem(("a",), "k", {"v": 1}, NOW, NOW, 0.5)],
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_value_comes_back_with_its_exact_types(memory_board, value):
    values = {"bare": value, "nested": {"in": [value] * 17}}
    save(BoardSaver(memory_board), values)

    assert repr(load(BoardSaver(memory_board))) == repr(values)


def test_restored_model_is_equal_and_fully_usable(memory_board):
    saver = BoardSaver(memory_board)
    box = Box(Content=pydantic.SecretStr("hidden"), extra=1)

    loaded = load(saver, save(saver, {"v": box}))["v"]

    assert loaded == box
    assert (loaded._visits, loaded.model_dump()) == ([], box.model_dump())


def test_class_defined_in_a_function_comes_back(memory_board):
    @dataclasses.dataclass
    class Local:
        number: int

    saver = BoardSaver(memory_board)
    assert load(saver, save(saver, {"v": Local(1)})) == {"v": Local(1)}


def test_message_is_plain_json_on_the_board(memory_board):
    save(BoardSaver(memory_board), {"messages": [AIMessage("Hello")]})

    *_, item = memory_board.log(path="langgraph/threads/t", type="append")

    assert item.value["$"] == "langchain_core.messages.ai:AIMessage"
    assert item.value["of"]["content"] == "Hello"


def test_loading_runs_no_validator_or_post_init(memory_board):
    saver, values = BoardSaver(memory_board), {"v": [Watched(name="a"), WatchedData("b")]}
    assert values["v"][1].upper == "B"
    ran.clear()

    assert load(saver, save(saver, values)) == values
    assert ran == []


def load_stored(board, tree, **options):
    """Load a checkpoint whose value some other writer has replaced with `tree`."""
    save(BoardSaver(board), {"v": None})
    [entry] = [entry for entry in board.scan() if entry.key.endswith("/state")]
    board.put(entry.key, entry.value | {"values": {"v": tree}}, version=entry.version)
    ran.clear()
    return load(BoardSaver(board, **options))["v"]


def mark():
    ran.append("called")


def as_langgraph_would_call(function):
    call = ormsgpack.Ext(1, ormsgpack.packb([function.__module__, function.__name__, []]))
    return {"$": "msgpack", "of": [function.__name__, b64encode(ormsgpack.packb(call)).decode()]}


@pytest.mark.parametrize(
    "tree",
    [
        {"$": f"{__name__}:mark", "of": {}},
        {"$": f"{__name__}:CleansUp", "of": {}},
        {"$": f"{__name__}:ModelWithLock", "of": {"name": "a"}},
        {"$": f"{__name__}:Watched", "of": {"name": "no token"}},
        {"$": "threading:Thread", "of": {}},
        {"$": "this:Zen", "of": {}},
        {"$": "pickle", "of": ""},
        {"$": "sealed", "of": ["pickle", ""]},
        as_langgraph_would_call(mark),
    ],
    ids=lambda tree: tree["$"].rpartition(":")[2],
)
def test_stored_data_cannot_call_or_import_anything(memory_board, tree):
    with pytest.raises(swarmboard.Invalid):
        load_stored(memory_board, tree)

    assert ran == []
    assert "this" not in sys.modules


def test_class_from_a_function_loads_before_this_process_has_saved_one(memory_board):
    class Local(pydantic.BaseModel):
        number: int

    tree = {"$": f"{__name__}:{Local.__qualname__}", "of": {"number": 1}}

    assert load_stored(memory_board, tree) == Local(number=1)


def test_generic_model_loads_before_this_process_has_given_it_that_parameter(memory_board):
    tree = {"$": f"{__name__}:Box[decimal.Decimal]", "of": {"content": 1}}

    assert load_stored(memory_board, tree) == Box(Content=1)


def test_class_that_gained_and_lost_fields_still_loads(memory_board):
    tree = {"$": f"{__name__}:Watched", "of": {"name": "a", "token": "t", "dropped": 1}}

    loaded = load_stored(memory_board, tree)

    assert loaded.model_dump() == {"name": "a", "tags": [], "level": 3, "token": "t"}


def test_trusted_class_fills_a_new_field_with_its_own_code(memory_board):
    tree = {"$": f"{__name__}:Watched", "of": {"name": "a"}}

    assert load_stored(memory_board, tree, trusted=[Watched]).token == "fresh"


@pytest.mark.parametrize("cls", [HoldsLock, ModelWithLock])
def test_class_that_needs_its_constructor_is_refused_until_it_is_trusted(memory_board, cls):
    values = {"v": [cls(name="a")]}
    with pytest.raises(swarmboard.Invalid, match=rf"trusted=\[{cls.__name__}\]"):
        save(BoardSaver(memory_board), values)

    saver = BoardSaver(memory_board, trusted=[cls])
    [loaded] = load(saver, save(saver, values))["v"]

    assert (getattr(loaded, "lock", None) or loaded._lock).acquire()
    with pytest.raises(swarmboard.Invalid, match="trusted="):
        load(BoardSaver(memory_board))


def test_excluded_field_is_not_stored(memory_board):
    class Login(pydantic.BaseModel):
        password: str = pydantic.Field("", exclude=True)

    saver = BoardSaver(memory_board)
    assert load(saver, save(saver, {"v": Login(password="hunter2")})) == {"v": Login()}


def test_value_that_cannot_be_stored_is_named_and_nothing_is_written(memory_board):
    cycle = []
    cycle.append(cycle)
    for value, cause in [(threading.Lock(), "cannot hold a lock"), (cycle, "holds itself")]:
        with pytest.raises(swarmboard.Invalid, match=f"'notes'.*{cause}"):
            save(BoardSaver(memory_board), {"notes": [value]})

    assert memory_board.revision() == 0
