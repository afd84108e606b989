"""What an agent's token may do and see."""

import io

import pytest

import swarmboard
import swarmboard.client.tokens
import swarmboard.testing
from swarmboard import Denied, LeaseLost, NotFound
from swarmboard.client.remote.operations import BY_NAME, Permission
from swarmboard.engine.leases import Renew
from swarmboard.rules.command import Caller
from swarmboard.rules.memos import Remember
from swarmboard.server.calls import has_get
from swarmboard.server.scopes import HIDDEN

LIMITS = {"paths": ["code", "docs/api"], "kinds": ["code"]}


def test_the_agent_in_the_log_is_the_tokens(served):
    board = served.as_agent("coder")
    assert board.agent == "coder"
    assert board.as_agent("boss").put("k", 1, version=0).agent == "coder"
    board.as_agent("boss").set_schema("k", {"type": "integer"})
    assert {event.agent for event in served.board.log()} == {"coder"}


def test_a_read_only_token_writes_nothing(served):
    served.board.post("code", id="t")
    board = served.as_agent(read_only=True)
    assert board.task("t").status == "PENDING"
    board.export(io.BytesIO())
    for write in [
        lambda: board.put("k", 1, version=0),
        lambda: board.claim(),
        lambda: board.lock("k"),
        lambda: board.cancel("t"),
        lambda: board.set_schema("k", {}),
        lambda: board.resume("1:t"),
    ]:
        with pytest.raises(Denied):
            write()
    assert served.board.revision() == 1


def test_only_the_servers_token_looks_after_the_board(served):
    board = served.as_agent()
    for call in [
        lambda: board.purge(""),
        lambda: board.compact(0),
        lambda: board.fork("mine"),
        lambda: board.import_(io.BytesIO(b"{}")),
        board.drop,
        board.boards,
        lambda: swarmboard.client.tokens.create_token(board, "boss"),
        lambda: swarmboard.testing.Clock(board),
    ]:
        with pytest.raises(Denied):
            call()


def test_nothing_is_written_outside_a_tokens_paths_and_kinds(served):
    served.board.post("deploy", id="theirs")
    served.board.post("code", id="mine")
    served.board.subscribe("secret", "deploy", name="theirs")
    board = served.as_agent(**LIMITS)
    step = board.claim()
    revision = served.board.revision()
    for refused, call in [
        (Denied, lambda: board.put("code2", 1, version=0)),
        (Denied, lambda: board.put("docs", 1, version=0)),
        (Denied, lambda: board.merge("secret", {}, version=0)),
        (Denied, lambda: board.delete("secret", version=0)),
        (Denied, lambda: board.spend("secret", 1)),
        (Denied, lambda: board.append("secret", [1])),
        (Denied, lambda: board.transact(lambda tx: tx.put("secret", 1))),
        (Denied, lambda: board.transact(lambda tx: tx.append("secret", [1]))),
        (Denied, lambda: board.transact(lambda tx: tx.post("deploy"))),
        (Denied, lambda: board.lock("docs")),
        (Denied, lambda: board.post("deploy")),
        (Denied, lambda: board.post("code", locks=["secret"])),
        (Denied, lambda: board.claim("deploy")),
        (Denied, lambda: board.subscribe("", "code")),
        (Denied, lambda: board.subscribe("code", "deploy")),
        (Denied, lambda: board.subscribe("code", "code", name="theirs")),
        (Denied, lambda: board.unsubscribe("theirs")),
        (Denied, lambda: board.cancel("mine", descendants=True)),
        (Denied, lambda: board.set_schema("code", {})),
        (Denied, lambda: board.break_lock("code")),
        (Denied, lambda: board.export(io.BytesIO())),
        (Denied, lambda: step.handoff("deploy")),
        (NotFound, lambda: board.claim(id="theirs")),
        (NotFound, lambda: board.cancel("theirs")),
        (NotFound, lambda: board.retry("theirs")),
        (NotFound, lambda: board.post("code", depends_on=["theirs"])),
    ]:
        with pytest.raises(refused):
            call()
    assert board.claim() is None
    assert served.board.revision() == revision


def test_a_token_that_names_only_paths_or_only_kinds_gets_none_of_the_other(served):
    served.board.put("code/a", 1, version=0)
    served.board.post("code")
    assert served.as_agent(paths=["code"]).tasks() == []
    assert served.as_agent(kinds=["code"]).scan() == []
    assert len(served.as_agent(paths=["code"], all_kinds=True).tasks()) == 1
    assert len(served.as_agent(paths=[""], kinds=["code"]).scan()) == 1


def test_a_token_acts_only_under_its_own_agents_claims_and_locks(served):
    served.board.post("code", id="t")
    step, held = served.board.claim(), served.board.lock("code")
    secret = served.token("thief")
    board, client = served.connect(secret), served.client(secret)
    revision = served.board.revision()
    put = {"key": "code/a", "value": 1, "version": 0}
    for name, body in [
        ("complete", {"step": step.token, "by": {"agent": "owner"}}),
        ("release", {"step": step.token}),
        ("resume", {"token": step.token}),
        ("note", {"value": 1, "by": {"task": "t"}}),
        ("put", {**put, "by": {"locks": [held.token]}}),
        ("unlock", {"token": held.token}),
    ]:
        assert client.post(f"/v1/{name}", json=body).status_code == 403, name
    with pytest.raises(Denied):
        board._backend.call(Remember(Caller("owner", "t"), "effect", "deploy"))
    with pytest.raises(LeaseLost):
        board.resume_lock(held.token, lease=10**6)
    assert board._backend.call(Renew("step", [step.token], 10**6)) == [step.token]
    assert (served.board.task("t").due - step.task.due).days == 0
    assert served.board.revision() == revision


def test_an_agent_cannot_answer_its_own_question(served):
    served.board.post("code")
    board = served.as_agent("coder", **LIMITS)
    with pytest.raises(swarmboard.Suspended):
        board.claim().ask("May I?")
    (question,) = board.questions()
    for other in (board, served.as_agent("stranger", kinds=["deploy"])):
        with pytest.raises(Denied):
            other.answer(question.id, True)
    served.as_agent("reviewer", kinds=["code"]).answer(question.id, True)
    assert board.claim().ask("May I?") is True


def test_a_swarm_runs_under_a_limited_token(served_on_both):
    served, swarm = served_on_both, swarmboard.Swarm()

    @swarm.on("code/in")
    def code(step):
        step.lock("code/out")
        total = step.once("sum", lambda: sum(step.document().values()))
        step.effect("tell", lambda key: None)
        step.spend("docs/api/usd", 1)
        step.put("code/out", total)

    served.board.put("secret", 100, version=0)
    served.board.put("code/in", 2, version=0)
    board = served.as_agent(paths=LIMITS["paths"], all_kinds=True)
    assert swarm.run(board, until_idle=True) == {"completed": 1}
    assert served.board.get("code/out").value == 2


def test_a_scan_of_more_than_the_token_covers_pages_and_commits_on_its_parts(served):
    for key in ("code/b", "docs/api/a", "code/a", "code.secret", "docs/secret"):
        served.board.put(key, 0, version=0)
    board = served.as_agent(**LIMITS)
    assert [entry.key for entry in board.scan(after="code/a")] == ["code/b", "docs/api/a"]
    assert [entry.key for entry in board.scan(limit=2, reverse=True)] == ["docs/api/a", "code/b"]
    assert [event.key for event in board.log(limit=1, after=2)] == ["code/a"]
    with board.transaction() as tx:
        tx.put("code/count", len(tx.scan()))
        served.board.put("secret", 0, version=0)
    assert served.board.get("code/count").value == 3


def fill(board):
    """A board on which the word SECRET is everywhere that the limited token must not look."""
    board.put("SECRET/key", "SECRET", version=0, reason="SECRET")
    board.append("SECRET/stream", ["SECRET"])
    board.set_schema("SECRET", {"title": "SECRET"})
    board.lock("SECRET/lock").detach()
    board.subscribe("code/sub", "SECRET")
    board.unsubscribe(board.subscribe("code/gone", "SECRET").name)
    board.subscribe("SECRET/key", "code", name="sub")
    board.post("SECRET", "SECRET", id="SECRET-asks")
    with pytest.raises(swarmboard.Suspended):
        board.claim("SECRET").ask("SECRET?")

    board.post("SECRET", "SECRET", id="handed")
    step = board.claim("SECRET")
    step.note("SECRET")
    step.get("SECRET/key")
    step.put("code/from-other-kind", 1)
    step.handoff("code", "plain")

    board.post("code", id="ours", locks=["SECRET/task"], max_attempts=9)
    step = board.claim(id="ours")
    step.get("SECRET/new")
    board.put("SECRET/new", "SECRET", version=0)
    step.put("code/a", 1)
    with pytest.raises(swarmboard.Conflict):
        step.complete()
    step = board.claim(id="ours")
    step.note(step.once("read", lambda: step.get("SECRET/key").value))
    step.fail(KeyError("SECRET/key"), retry=False)

    with board.claim(id="handed") as step:
        step.note("SECRET")
        step.scan("SECRET")
        step.get("code/from-other-kind")
        step.put("code/a", "derived")
    board.post("SECRET", "SECRET", id="SECRET-after", depends_on=["handed"])


def test_nothing_outside_a_tokens_paths_and_kinds_shows(served_on_both):
    served = served_on_both
    fill(served.board)
    secret = served.token(**LIMITS)
    board, client = served.connect(secret), served.client(secret)
    inputs = {
        "get": [{"key": "code/a"}],
        "get_many": [{"keys": ["code/a"]}],
        "read": [{"stream": "code/s"}],
        "why": [{"key": "code/a"}, {"key": "code/from-other-kind"}],
        "log": [{}, {"task": "handed"}, {"agent": "owner", "reverse": True}, {"path": "code"}],
        "dependencies": [{"id": "handed", "reverse": True}],
        **{name: [{"id": "ours"}, {"id": "handed"}] for name in ("task", "wait", "attempts")},
        **{name: [{"kinds": ["code"]}] for name in ("has_work", "next_kind", "backlogs")},
    }
    reads = [d.name for d in BY_NAME.values() if d.permission is Permission.READ and has_get(d)]
    for name in reads:
        for given in inputs.get(name, [{}]):
            reply = client.post(f"/v1/{name}", json=given)
            assert reply.status_code == 200 and "SECRET" not in reply.text, (name, reply.text)
    watched = client.get("/v1/watch?after=0&timeout=0").text
    assert "derived" in watched and "SECRET" not in watched
    claimed = client.post("/v1/claim_many").text
    assert "RUNNING" in claimed and "SECRET" not in claimed

    assert board.task("ours").error == HIDDEN
    assert [
        link.name for link in board.why("code/a").origins[0].links if link.relation == "read"
    ] == ["code/from-other-kind"]
    assert board.task("SECRET-asks") is None
    for read in (board.get, board.scan, board.read, board.why, lambda key: board.log(path=key)):
        with pytest.raises(Denied):
            read("SECRET/key")
    assert client.get("/metrics").status_code == 403
    served.board.retry("ours")
    with pytest.raises(Denied):
        board.claim(id="ours").once("read", lambda: None)


def test_posting_an_id_again_does_not_follow_its_task_to_another_kind(served):
    board = served.as_agent(kinds=["code"], paths=[""])
    board.post("code", id="t")
    served.board.claim().handoff("SECRET", "SECRET")
    served.board.claim().complete("SECRET")
    assert "SECRET" not in repr([board.post("code", id="t"), board.log(), board.tasks()])
