"""Schemas on paths, enforced for every client on the value that a write leaves."""

import datetime as dt
import io
import ipaddress
import itertools
import json
import re
import socket
import uuid
from contextlib import ExitStack

import pydantic
import pytest

import swarmboard
from swarmboard import Invalid
from swarmboard.rules import schemas
from tests.support.processes import Child
from tests.support.threads import race_threads

FINDING = {
    "type": "object",
    "properties": {"line": {"type": "integer", "maximum": 10**30}},
    "required": ["line"],
}


class Place(pydantic.BaseModel):
    line: int = pydantic.Field(ge=1, alias="lineNumber")


class Finding(pydantic.BaseModel):
    places: list[Place]


def test_every_kind_of_write_is_checked_on_its_result_by_every_client(board, url):
    with swarmboard.connect(url) as other:
        other.put("findings/1", {"line": 1}, version=0)
        board.set_schema("findings", FINDING)
        remove = [{"op": "remove", "path": "/line"}]
        for write in (
            lambda: other.put("findings/1", {"line": 10**30 + 1}, version=1),
            lambda: other.merge("findings/1", {"line": None}, version=1),
            lambda: other.patch("findings/1", remove, version=1),
            lambda: other.update("findings/1", lambda value: {"line": True}),
            lambda: other.transact(lambda tx: (tx.put("free", 1), tx.patch("findings/1", remove))),
        ):
            with pytest.raises(Invalid, match="'findings/1' breaks .* at /line") as refusal:
                write()
            assert (refusal.value.key, refusal.value.field) == ("findings/1", "/line")
        with pytest.raises(Invalid):
            other.spend("findings/usd", 1)
        assert board.revision() == 2

        other.merge("findings/1", {"note": "a partial change is fine"}, version=1)
        other.transact(lambda tx: (tx.put("findings/2", {}), tx.merge("findings/2", {"line": 2})))
        other.put("findings2", "a neighbour", version=0)
        other.append("findings/chat", ["a stream"])
        other.transact(lambda tx: tx.delete("findings/1"))

        board.set_schema("findings/", None)
        other.put("findings/3", "anything", version=0)
    assert [e.type for e in board.log() if e.key == "findings"] == ["schema.set", "schema.removed"]


def test_an_entry_fits_every_schema_above_it(board):
    board.set_schema("", {"type": "integer"})
    board.set_schema("small", {"maximum": 9})
    board.set_schema("small", {"maximum": 9})
    board.set_schema("absent", None)
    assert board.schemas() == {"": {"type": "integer"}, "small": {"maximum": 9}}
    assert board.revision() == 2
    for value, path in ((1.5, ""), (10, "small")):
        with pytest.raises(Invalid, match=f"schema on {path!r}"):
            board.put("small/n", value, version=0)


def test_a_pydantic_model_is_a_schema(board):
    board.set_schema("findings", Finding)
    board.put("findings/1", Finding(places=[Place(lineNumber=3)]), version=0)
    with pytest.raises(Invalid) as refusal:
        board.put("findings/2", {"places": [{"lineNumber": 3}, {"lineNumber": 0}]}, version=0)
    assert refusal.value.field == "/places/1/lineNumber"


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (dt.datetime, ["0001-02-03T04:05:06.7", dt.datetime.now(dt.UTC)], "2030-02-30T00:00:00"),
        (dt.date, [dt.date.min], "2030-13-01"),
        (dt.time, [dt.time(1, 2, 3, 4), dt.time(1, tzinfo=dt.UTC)], "25:00:00"),
        (dt.timedelta, [dt.timedelta(n, s) for n in (-400, 0, 400) for s in (0, 3601.5)], "PT"),
        (uuid.UUID, [uuid.UUID(int=1)], "1234"),
        (pydantic.UUID4, [uuid.uuid4()], str(uuid.UUID(int=1))),
        (pydantic.AnyUrl, [pydantic.AnyUrl("https://example.com/a|b?x=[1]")], "example.com"),
        (ipaddress.IPv6Address, [ipaddress.ip_address("fe80::1%eth0")], "1.2.3.4"),
        (re.Pattern, [re.compile(r"(?P<a>x)\Z")], "("),
    ],
)
def test_a_format_takes_what_a_model_writes_and_refuses_what_it_refuses(kind, good, bad):
    model = pydantic.create_model("Model", field=kind)
    with swarmboard.connect(":memory:") as board:
        board.set_schema("", model)
        for number, value in enumerate(good):
            board.put(str(number), model(field=value), version=0)
        for text in (bad, "next week ("):
            with pytest.raises(pydantic.ValidationError):
                model(field=text)
            with pytest.raises(Invalid, match="at /field"):
                board.put("bad", {"field": text}, version=0)


def test_a_refused_schema_is_not_exported(board):
    board.put("findings/1", {}, version=0)
    with pytest.raises(Invalid):
        board.set_schema("findings", FINDING)
    board.export(file := io.BytesIO())
    assert b"required" not in file.getvalue()


@pytest.mark.parametrize(
    ("schema", "value", "field"),
    [
        ({"additionalProperties": {"type": "string"}}, {"a/b~": 1}, "/a~1b~0"),
        ({"additionalProperties": {"type": "string"}}, {"007": 1}, "/007"),
        ({"additionalProperties": False, "properties": {"a": {}}}, {"a": 1, "typo": 1}, "/typo"),
        ({"items": {"required": [""]}}, [{"": 1}, {}], "/1/"),
        ({"prefixItems": [True], "unevaluatedItems": False}, [1, 2], ""),
        (False, "x" * 10_000, ""),
    ],
)
def test_an_error_names_the_field_briefly(schema, value, field):
    found, message = schemas.misfit(json.dumps(schema), json.dumps(value))
    assert found == field
    assert len(message) < 400


def test_a_schema_that_entries_break_is_refused_naming_them(board):
    with board.transaction() as tx:
        for number in range(30):
            tx.put(f"findings/{number:02}", {"line": "first" if number % 2 else 1})
    board.delete("findings/01", version=1)
    with pytest.raises(Invalid, match=r"'findings/03' \(at /line.*'findings/05'.*and more"):
        board.set_schema("findings", FINDING)
    assert board.schemas() == {}
    board.put("findings/00", "still free", version=1)


def test_a_misfit_written_while_the_entries_are_checked_refuses_the_schema(board, monkeypatch):
    check = schemas.check_entries_fit

    def check_and_be_overtaken(*arguments):
        check(*arguments)
        monkeypatch.undo()
        board.put("findings/late", {}, version=0)

    monkeypatch.setattr(schemas, "check_entries_fit", check_and_be_overtaken)
    with pytest.raises(Invalid, match="'findings/late'"):
        board.set_schema("findings", FINDING)


def write_in_a_loop(parent, url, name):
    with swarmboard.connect(url) as board:
        for line in itertools.count():
            board.put(f"findings/{name}/{line}", {"line": line}, version=0)
            if line == 20:
                parent.send()


def test_a_schema_can_be_set_on_a_busy_path(board, url):
    with ExitStack() as stack:
        for writer in [stack.enter_context(Child(write_in_a_loop, url, name)) for name in "abc"]:
            writer.receive()
        board.set_schema("findings", FINDING)
    assert board.schemas() == {"findings": FINDING}


def test_workers_that_start_together_set_their_schema_once(board):
    board.put("findings/1", {"line": 1}, version=0)
    race_threads(8, lambda index: board.set_schema("findings", FINDING))
    assert (board.schemas(), board.revision()) == ({"findings": FINDING}, 2)


def test_an_open_step_meets_a_schema_that_was_set_meanwhile(board):
    task = board.post("scan", max_attempts=1)
    with pytest.raises(Invalid), board.claim() as step:
        step.put("findings/1", {})
        board.set_schema("findings", FINDING)
    assert "'findings/1' breaks the schema" in board.task(task.id).error


def test_references_are_never_fetched(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server, swarmboard.connect(":memory:") as board:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for keyword in ("$ref", "$schema", "$dynamicRef"):
            for target in (address, file.as_uri()):
                with pytest.raises(Invalid, match="not valid"):
                    board.set_schema("a", {keyword: target})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("schema", [{"type": "text"}, {"$ref": "#/no"}, {"pattern": "("}, "a", []])
def test_a_bad_schema_is_refused(schema):
    with swarmboard.connect(":memory:") as board, pytest.raises(Invalid, match="schema"):
        board.set_schema("a", schema)


async def test_an_async_board_sets_and_obeys_schemas(aboard):
    await aboard.set_schema("findings", FINDING)
    await aboard.put("findings/1", {"line": 1}, version=0)
    with pytest.raises(Invalid, match="/line"):
        async with aboard.transaction() as tx:
            tx.merge("findings/1", {"line": "first"})
