import json

import pytest

import swarmboard


def test_entries_are_written_by_version_and_read_back(shell):
    assert shell("put", "plan", '{"a": 1}', "--version", 0) == "plan is at version 1"
    shell("merge", "plan", '{"b": 2}', "--version", 1, "--agent", "coder")
    shell("patch", "plan", '[{"op": "remove", "path": "/a"}]', "--version", 2)
    assert shell("get", "plan") == '{"b":2}'
    entry = shell.json("get", "plan", "--at", 2)
    assert (entry["value"], entry["version"], entry["agent"]) == ({"a": 1, "b": 2}, 2, "coder")
    shell("delete", "plan", "--version", 3)
    assert "no entry 'plan'" in shell("get", "plan", code=4)
    shell("append", "plan", 1)
    assert "stream of that name: use `read`" in shell("get", "plan", code=4)


def test_a_conflict_exits_with_3_and_says_who_was_first(shell):
    shell("put", "plan", 1, "--version", 0, "--agent", "architect")
    assert "'architect' wrote it first" in shell("put", "plan", 2, "--version", 0, code=3)
    error = json.loads(shell("put", "plan", 2, "--version", 0, "--json", code=3))
    assert (error["code"], error["expected"], error["found"]) == ("conflict", 0, 1)


@pytest.mark.parametrize("text", ["null", "false", "-1", "-1.5", '""', str(10**30), '"é"', "[]"])
def test_any_json_value_is_an_argument(local, text):
    local("put", "k", text, "--version", 0)
    assert local("get", "k") == text
    local("put", "other", "--version", 0, text)
    assert local("get", "other") == text


@pytest.mark.parametrize(
    "data", [b'{"a": [1]}', b'\xef\xbb\xbf{"a": [1]}', b'\r\n{\r\n"a": [1]\r\n}\r\n\r\n']
)
def test_a_file_or_standard_input_reads_as_a_clean_one(local, tmp_path, data):
    (tmp_path / "value.json").write_bytes(data)
    local("put", "file", f"@{tmp_path / 'value.json'}", "--version", 0)
    local("put", "input", "-", "--version", 0, stdin=data)
    assert [entry["value"] for entry in local.json("scan")] == [{"a": [1]}] * 2


@pytest.mark.parametrize(
    ("argument", "stdin", "cause"),
    [
        ("hello", None, "needs its own quotes"),
        ("NaN", None, "not valid JSON"),
        ("@missing.json", None, "missing.json cannot be read"),
        ("-", '"é"'.encode("utf-16"), "not UTF-8"),
        ("-", b"", "Standard input is not valid JSON"),
        ("-", b"[" * 100_000, "not valid JSON"),
    ],
    ids=["bare word", "NaN", "no file", "UTF-16", "empty", "deep"],
)
def test_bad_input_is_named_and_creates_nothing(local, tmp_path, argument, stdin, cause):
    assert cause in local("put", "k", argument, "--version", 0, stdin=stdin, code=2)
    assert list(tmp_path.iterdir()) == []


def test_json_lines_are_one_commit_and_a_bad_one_is_named(local):
    local("append", "chat", 1, "--lines", "-", stdin='\ufeff2\r\n\r\n"a\u2028b"\r\n'.encode())
    assert "line 3" in local("append", "chat", "--lines", "-", stdin=b"4\n\n{\n", code=2)
    items = local.json("read", "chat")
    assert [(item["value"], item["revision"]) for item in items] == [
        (1, 1),
        (2, 1),
        ("a\u2028b", 1),
    ]


def test_a_schema_is_set_enforced_and_removed(local):
    local("put", "n", 1, "--version", 0)
    local("schema", "n", '{"type": "integer"}')
    assert "breaks the schema" in local("put", "n", '"x"', "--version", 1, code=2)
    local("schema", "n", "null")
    assert local.json("schema") == {}


def test_extend_refuses_a_number_that_is_too_long_to_be_a_token(local):
    local("lock", "code")
    assert "is not a step's token" in local("extend", "9" * 5000, code=2)


def test_a_lock_works_by_its_token_from_later_commands(shell):
    token = shell("lock", "code", "--agent", "holder")
    assert "'holder' holds 'code'" in shell("put", "code/a", 1, "--version", 0, code=5)
    shell("put", "code/a", 1, "--version", 0, "--lock", token)
    (before,) = shell.json("locks")
    shell("extend", token, "--lease", 7200)
    assert shell.json("locks")[0]["expires"] > before["expires"]
    shell("unlock", token)
    shell("put", "code/b", 1, "--version", 0, "--lock", token, code=6)
    shell("lock", "code")
    shell("unlock", "--break", "code", "-m", "stuck")
    assert shell.json("log", "--type", "lock.broken")["reason"] == "stuck"


@pytest.mark.parametrize(
    "command",
    ["get k", "scan", "read s", "tasks", "task 1", "locks", "questions", "log", "watch", "why k",
     "status", "boards", "export", "claim", "schema", "retention"],
)  # fmt: skip
def test_a_command_that_only_reads_creates_no_database(local, tmp_path, command):
    assert "no database" in local(*command.split(), code=4)
    assert list(tmp_path.iterdir()) == []


def test_a_mistyped_board_is_not_created_by_reading(local):
    local("put", "k", 1, "--version", 0)
    assert "no board named 'typo'" in local("get", "k", "--board", "typo", code=4)
    assert [board["name"] for board in local.json("boards")] == ["default"]


def test_the_log_is_paged_through_to_its_end(local):
    with swarmboard.connect(local.url) as board:
        board.append("chat", range(1200))
    events = [json.loads(line) for line in local("log", "--json").splitlines()]
    assert [event["value"] for event in events] == [*range(1200)]
    assert len(local("log", "--limit", 700, "--reverse").splitlines()) == 700
    assert len(local("watch", "--after", 0, "--timeout", 0).splitlines()) == 1200


def test_a_board_is_exported_imported_forked_compacted_and_purged(shell, tmp_path):
    shell("put", "secret", '"old"', "--version", 0)
    shell("put", "secret", '"new value"', "--version", 1)
    shell("export", tmp_path / "backup.jsonl")
    shell("import", tmp_path / "backup.jsonl", "--board", "copy")
    shell("import", "-", "--board", "piped", stdin=shell("export"))
    assert shell("get", "secret", "--at", 1, "--board", "piped") == '"old"'
    shell("fork", "earlier", "--at", 1)
    assert shell("get", "secret", "--board", "earlier") == '"old"'
    assert shell.json("compact", 2)["floor"] == 2
    shell("get", "secret", "--at", 1, code=7)
    assert "--yes" in shell("purge", "secret", code=2)
    shell("purge", "secret", "--yes")
    assert "new value" not in shell("export")
    assert shell.json("retention", "--revisions", 100) == {"age": None, "revisions": 100}
    shell("drop", "--yes", "--board", "copy")
    assert [board["name"] for board in shell.json("boards")] == ["default", "earlier", "piped"]


def test_a_purge_of_what_was_removed_leaves_the_rest(local):
    with swarmboard.connect(local.url) as board:
        board.put("user/email", "kept entry", version=0)
        board.delete("user/code", version=board.put("user/code", "secret 1", version=0).version)
        board.truncate("chat", 1, length=board.append("chat", ["kept item", "secret 2"]))
        local("purge", "user", "--deleted", "--yes")
        assert "secret 1" not in str(board.log())
        local("purge", "chat", "--after", 0, "--yes")
        assert "secret" not in str(board.log())
        assert board.document() == {"user/email": "kept entry"}
        assert [item.value for item in board.read("chat")] == ["kept item"]


def test_a_negative_number_stays_as_it_was_typed(local):
    local("put", "-5", "--json", "-1e3", "--version", 0, "-m", "-7")
    event = local.json("log")
    assert (event["key"], event["value"], event["reason"]) == ("-5", -1000, "-7")
    assert "No such option" in local("post", "--typo", "-5", code=2)


def test_a_refused_write_makes_no_database(local, tmp_path):
    local.url = str(tmp_path / "mistyped.db")
    local("put", "a//b", 1, "--version", 0, code=2)
    local("put", "plan", 1, "--version", 4, code=3)
    local("post", "job", "--depends-on", "nothing", code=4)
    local("work", "job", "--", "no-such", code=2)
    assert not list(tmp_path.glob("mistyped*"))
    assert local("put", "plan", 1, "--version", 0) == "plan is at version 1"
    assert local("get", "plan") == "1"


def test_boards_are_listed_without_a_default_one(shell):
    shell("put", "plan", 1, "--version", 0)
    shell("put", "plan", 1, "--version", 0, "--board", "other")
    if not shell.url.startswith("http"):  # a server keeps its own
        shell("drop", "--yes")
    names = [board["name"] for board in shell.json("boards")]
    assert names == ["default"] * shell.url.startswith("http") + ["other"]
