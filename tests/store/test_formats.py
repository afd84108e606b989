"""A stored board of each format version opens, and migrations run whole and once."""

import itertools
from contextlib import closing

import apsw
import pytest

import swarmboard
from devtools.postgres import ask
from devtools.stored_boards import VERSIONS, dump, restore, stored_file
from swarmboard.store.postgres import migrations as postgres_migrations
from swarmboard.store.sqlite import migrations as sqlite_migrations
from tests.support.threads import race_threads

STORED = [(kind, version) for kind, newest in VERSIONS.items() for version in range(1, newest + 1)]
MIGRATIONS = {"sqlite": sqlite_migrations, "postgres": postgres_migrations}
ADD_A_TABLE = """
CREATE TABLE swarmboard.added AS SELECT count(*) AS boards FROM swarmboard.boards;
"""


@pytest.fixture
def new_database(request, tmp_path):
    numbers = itertools.count()

    def make(kind, version=None):
        if kind == "sqlite":
            url = str(tmp_path / f"{next(numbers)}.db")
        else:
            url = request.getfixturevalue("own_server").create_database()
        if version is not None:
            restore(kind, url, stored_file(kind, version).read_text(encoding="utf-8"))
        return url

    return make


def rows_of(kind, url, table):
    if kind == "postgres":
        return ask(url, f"SELECT * FROM swarmboard.{table}")
    with closing(apsw.Connection(url)) as connection:
        return connection.execute(f"SELECT * FROM swarmboard_{table}").fetchall()


@pytest.mark.parametrize(("kind", "version"), STORED)
def test_a_stored_board_keeps_its_data_and_its_work_goes_on(new_database, kind, version):
    url = new_database(kind, version)
    with swarmboard.connect(url, create=False) as board:
        plan = board.get("plan")
        assert list(plan.value.items()) == [("z", "é\0'"), ("a", 2**70)]
        assert board.get("plan", at=plan.version - 1).value == {"draft": True}
        assert board.log(path="plan")[-1].reason == "final"
        assert board.get_many(["gone", "brief"]) == [None, None]
        assert [item.value for item in board.read("chat")] == ["one", "two"]
        assert board.result("done") == "result"
        with pytest.raises(swarmboard.Invalid):
            board.put("plan", "no object", version=plan.version)
        with pytest.raises(swarmboard.Locked):
            board.put("code/api", 1, version=0)

        assert board.claim(["write", "review"]) is None
        board.resume(board.get("token").value).complete()
        assert [board.claim(each).task.id for each in ("write", "review")] == [
            "queued",
            "dependent",
        ]
        board.answer(board.questions()[0].id, True)
        with board.claim("deploy") as step:
            assert (step.once("estimate", lambda: 0), step.ask("Go ahead?")) == (42, True)
        board.put("inbox/letter", 1, version=0)
        assert board.claim("on-inbox").key == "inbox/letter"
        assert {event.revision for event in board.log()} == set(range(1, board.revision() + 1))
    with swarmboard.connect(url, board="second", create=False) as board:
        assert board.document() == {"plan": "of another board"}
    swarmboard.connect(url, board="third").close()


@pytest.mark.parametrize(("kind", "version"), STORED)
def test_a_stored_board_ends_up_with_the_tables_and_routines_of_a_new_one(
    new_database, kind, version
):
    stored, new = new_database(kind, version), new_database(kind)
    for url in (stored, new):
        swarmboard.connect(url).close()
    assert dump(kind, stored, rows=False) == dump(kind, new, rows=False), (
        "The format has changed. Add a migration, unless this version is unreleased. "
        "Then run `python -m devtools.stored_boards`."
    )


@pytest.mark.parametrize("kind", VERSIONS)
def test_a_migration_runs_whole_and_once_and_older_code_then_refuses(
    new_database, monkeypatch, kind
):
    url, newest = new_database(kind, 1), VERSIONS[kind]
    released = MIGRATIONS[kind].MIGRATIONS
    broken = "INSERT INTO swarmboard.missing VALUES (1);"

    monkeypatch.setattr(MIGRATIONS[kind], "MIGRATIONS", [*released, ADD_A_TABLE, broken])
    with pytest.raises(swarmboard.Unavailable, match="missing"):
        swarmboard.connect(url)
    assert rows_of(kind, url, "format") == [(1,)]

    def read(index):
        with swarmboard.connect(url) as board:
            return board.task("done").result

    monkeypatch.setattr(MIGRATIONS[kind], "MIGRATIONS", [*released, ADD_A_TABLE])
    assert race_threads(4, read) == ["result"] * 4
    assert rows_of(kind, url, "format") == [(newest + 1,)]
    assert rows_of(kind, url, "added") == [(2,)]

    monkeypatch.undo()
    with pytest.raises(swarmboard.Invalid, match="Upgrade Swarmboard"):
        swarmboard.connect(url)
