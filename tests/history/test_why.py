import msgspec
import pytest

import swarmboard


def links(origin):
    return [(link.relation, link.name, link.revision) for link in origin.links]


def test_why_follows_reads_notes_handoffs_and_dependencies_back_to_the_start(board):
    board.put("plan", {"steps": 1}, version=0, reason="kick-off")
    board.post("research", id="t0")
    board.as_agent("scout").claim("research").complete("facts")
    board.post("code", {"file": "a"}, id="t1", depends_on=["t0"])
    with board.as_agent("coder").claim("code") as step:
        step.get("plan")
        step.get("style")
        step.note("one function")
        step.put("code/api", "def f")
        step.handoff("review")
    with board.as_agent("critic").claim("review") as step:
        step.get("code/api")
        step.get("plan")
        step.put("verdict", "ok")

    cause = board.why("verdict")

    assert (cause.revision, cause.agent, cause.task) == (10, "critic", "t1")
    assert [origin.revision for origin in cause.origins] == [10, 8, 5, 4, 2, 1]
    assert str(cause).splitlines() == [
        'verdict: "ok"  [revision 10 by critic in review task t1]',
        '├─ read code/api: "def f"  [revision 8 by coder in code task t1]',
        '│  ├─ noted "one function"',
        '│  ├─ read plan: {"steps":1}  [revision 1 by tester: kick-off]',
        "│  ├─ read style, which was absent",
        '│  ├─ task t1 was posted: {"file":"a"}  [revision 5 by tester]',
        '│  └─ depended on task t0: "facts"  [revision 4 by scout in research task t0]',
        "│     └─ task t0 was posted: {}  [revision 2 by tester]",
        '├─ read plan: {"steps":1}  [revision 1, see there]',
        '└─ task t1 was handed off: {"file":"a"}  [revision 8, see there]',
    ]
    assert msgspec.json.decode(msgspec.json.encode(cause), type=swarmboard.Cause) == cause


def test_why_names_the_change_that_fired_a_subscription_and_the_answer_to_a_question(board):
    board.subscribe("spec", "build")
    changed = board.as_agent("author").put("spec", 1, version=0)
    with pytest.raises(swarmboard.Suspended):
        board.claim("build").ask("Go?")
    board.as_agent("human").answer(board.questions()[0].id, True)
    answered = board.revision()
    with board.claim("build") as step:
        step.put("built", step.ask("Go?"))

    cause = board.why("built")

    assert links(cause.origins[0]) == [
        ("posted", cause.task, changed.version),
        ("answered", cause.task, answered),
    ]
    assert [(o.agent, o.task) for o in cause.origins[1:]] == [("human", None), ("author", None)]


def test_why_follows_scans_and_streams_as_they_were_read(board):
    board.put("docs/a", 1, version=0)
    board.append("chat", ["first"])
    board.append("chat", ["second"])
    with board.transaction() as tx:
        tx.put("summary", [len(tx.scan("docs")), len(tx.read("chat"))])
    board.put("docs/b", 2, version=0)
    board.append("chat", ["third"])

    cause = board.why("summary")

    assert links(cause.origin(4)) == [
        ("scanned", "docs", 0),
        ("read", "docs/a", 1),
        ("stream", "chat", 3),
    ]
    assert links(cause.origin(3)) == [("stream", "chat", 2)]
    assert board.why("chat").link.preview == '"third"'


def test_why_explains_earlier_and_deleted_values_and_refuses_unknown_keys(board):
    first = board.put("key", "one", version=0)
    board.delete("key", version=first.version, reason="stale")
    assert str(board.why("key")).startswith("key was deleted  [revision 2 by tester: stale]")
    assert str(board.why("key", at=1)) == 'key: "one"  [revision 1 by tester]'
    with pytest.raises(swarmboard.NotFound, match="'other'"):
        board.why("other")
    with pytest.raises(swarmboard.Invalid, match="not yet at 3"):
        board.why("key", at=3)


def test_why_says_where_history_ends_and_shows_nothing_purged(board):
    board.put("old", 1, version=0)
    board.put("secret", "hunter2", version=0)
    tx = board.transaction()
    tx.put("new", [tx.get("old").value, len(tx.get("secret").value)])
    written = tx.commit()
    board.purge("secret")
    assert "hunter2" not in str(board.why("new")) + str(board.why("secret"))

    board.compact(written)

    assert board.why("new").origin(1).compacted
    assert "earlier history was compacted away" in str(board.why("new"))
    with pytest.raises(swarmboard.Compacted):
        board.why("old", at=1)


def test_a_long_chain_is_cut_at_the_limit_and_needs_no_recursion():
    with swarmboard.connect(":memory:", agent="a") as board:
        for version in range(1200):
            board.put("n", version, version=version)
        whole, cut = board.why("n", limit=1200), board.why("n", limit=3)
    assert not whole.truncated
    assert max(map(len, str(whole).splitlines())) < 50
    assert len(str(whole).splitlines()) == 1200
    assert cut.truncated
    assert str(cut).endswith("replaced n: 1196  [revision 1197, beyond the limit]")


def test_a_hot_keys_earlier_versions_do_not_crowd_out_nearer_causes():
    with swarmboard.connect(":memory:") as board:
        board.put("source", 1, version=0)
        with board.transaction() as tx:
            tx.put("plan", tx.get("source").value)
        for _ in range(20):
            board.update("hot", lambda value: value + 1, default=0)
        with board.transaction() as tx:
            tx.put("hot", tx.get("hot").value + tx.get("plan").value)
        kept = {n: [each.revision for each in board.why("hot", limit=n).origins] for n in (3, 5)}
    assert kept == {3: [23, 22, 2], 5: [23, 22, 21, 2, 1]}


def test_stacked_diamonds_list_and_draw_each_commit_once():
    with swarmboard.connect(":memory:", agent="a") as board:
        for level in range(40):
            for side in "ab":
                with board.transaction() as tx:
                    tx.get_many([f"{level - 1}/a", f"{level - 1}/b"])
                    tx.put(f"{level}/{side}", level)
        cause = board.why("39/a")
    lines = str(cause).splitlines()
    assert len(cause.origins) == sum("by a]" in line for line in lines) == 79
    assert max(map(len, lines)) < 100


def test_a_wide_commit_shows_some_of_its_reads_and_counts_the_rest():
    with swarmboard.connect(":memory:") as board:
        with board.transaction() as tx:
            tx.put("sum", len(tx.get_many([f"part/{n}" for n in range(80)])))
        cause = board.why("sum")
    assert (len(cause.origins[0].links), cause.origins[0].more_links) == (50, 30)
    assert cause.truncated


def test_users_text_cannot_forge_a_line_or_steer_the_terminal():
    with swarmboard.connect(":memory:", agent="a\x1b[2J") as board:
        board.put("k", "\u202e", version=0, reason="x\n└─ read y")
        assert str(board.why("k")) == 'k: "\\u202e"  [revision 1 by a\\x1b[2J: x\\n└─ read y]'
