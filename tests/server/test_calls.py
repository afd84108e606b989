"""The declared operations as JSON, and what the server refuses to take on trust."""

import http.client
from urllib.parse import urlsplit

import pytest

from swarmboard.client.remote.operations import BY_INPUT, BY_NAME, GROUPS
from swarmboard.client.remote.requests import BODY_BYTES
from swarmboard.rules import claims, expiry, receipts, schemas, tokens
from swarmboard.server import hosting, messages, waits
from tests.support.servers import TOKEN
from tests.support.threads import in_thread
from tests.support.waiting import PATIENCE, wait_until


def waiting(served):
    return "swarmboard_waiting 1\n" in served.http.get("/metrics").text


def test_a_task_goes_from_post_to_result_with_its_writes(served):
    served.call("post", kind="plan", id="first")
    served.call("post", kind="code", id="second", context={"n": 1}, depends_on=["first"])
    assert served.call("claim", kind="code") is None
    served.call("complete", step=served.call("claim", kind="plan")["step"], result="plan")

    won = served.call("claim", by={"agent": "ada"})
    assert [task["result"] for task in won["dependencies"]] == ["plan"]
    assert served.call("renew", kind="step", names=[won["step"]], lease=60) == []
    served.call(
        "complete",
        step=won["step"],
        result=7,
        edits=[{"op": "put", "key": "out", "value": [1]}],
        streams=[{"stream": "chat", "items": ["done"]}],
        posts=[{"kind": "review", "contexts": [None]}],
    )
    assert served.http.get("/v1/wait", params={"id": "second"}).json()["result"] == 7
    last = served.board.log(after=won["revision"])
    assert [event.type for event in last] == ["put", "append", "task.posted", "task.completed"]
    assert {(event.revision, event.agent) for event in last} == {(won["revision"] + 1, "ada")}


def test_a_step_cannot_overwrite_what_changed_after_its_claim(served):
    served.call("post", kind="code", id="t")
    step = served.call("claim")["step"]
    served.board.put("out", "theirs", version=0)
    body = {"step": step, "edits": [{"op": "put", "key": "out", "value": "mine"}]}
    assert served.http.post("/v1/complete", json=body).status_code == 409
    assert (served.board.get("out").value, served.board.task("t").status) == ("theirs", "PENDING")


def test_a_commit_cannot_dodge_versions(served):
    served.board.put("k", "theirs", version=0)
    served.board.append("s", [1])
    edits = [{"op": "put", "key": "k", "value": "mine"}]
    for body, status in [
        ({"edits": edits}, 409),
        ({"edits": edits, "reads": {"snapshot": 10**9}}, 400),
        ({"streams": [{"stream": "s", "to": 0}]}, 400),
    ]:
        assert served.http.post("/v1/commit", json=body).status_code == status
    assert served.board.revision() == 2


def test_reads_take_their_input_from_the_address(served):
    for key in ("a/1", "a/2", "null"):
        served.board.put(key, key, version=0)

    def keys(name, **params):
        return [e["key"] for e in served.http.get(f"/v1/{name}", params=params).json()["entries"]]

    assert keys("scan", path="a", reverse="true", limit=1) == ["a/2"]
    assert keys("scan", after="null") == []
    assert set(keys("get_many", keys=["null", "a/1"])) == {"a/1", "null"}
    assert served.http.get("/v1/put").status_code == 405
    assert served.http.get("/v1/scan?paht=a").status_code == 400


def test_bad_input_is_named_and_nothing_is_written(served):
    put = {"key": "k", "value": 1, "version": 0}
    for name, body, named in [
        ("put", {**put, "verison": 1}, "verison"),
        ("put", {"key": "k", "value": 1}, "version"),
        ("put", {**put, "version": 2**60}, "version"),
        ("put", {**put, "by": {"agent": ""}}, "agent"),
        ("put", {**put, "by": {"agent": "a\0"}}, "NUL"),
        ("put", {**put, "by": {"task": "x" * 2000}}, "task id"),
        ("put", {**put, "by": {"claim": 1}}, "task"),
        ("put", {**put, "by": {"task": "t", "claim": 2**70}}, "claim"),
        ("put", {**put, "by": {"locks": [-1]}}, "lock token"),
        ("put", {**put, "by": {"trace": "x"}}, "traceparent"),
        ("put", {**put, "step": "nonsense"}, "token"),
        ("enlist", {"id": "w", "host": "h", "pid": 1, "kinds": {"": 1}, "lease": 1}, "kind"),
        ("spend", {"key": "k", "amount": "NaN"}, "amount"),
        ("claim", {"wait": 61}, "60 s"),
        ("get", {"key": "k", "at": -1}, "revision"),
    ]:
        reply = served.http.post(f"/v1/{name}", json=body)
        assert (reply.status_code, named in reply.json()["message"]) == (400, True), reply.text
    assert served.board.revision() == 0


def test_internal_operations_cannot_be_reached(served):
    internal = {expiry.Sweep, expiry.Tick, schemas.InstallSchema, claims._ClaimGated}
    internal |= {receipts.Receipted, receipts.Begin, receipts.End, tokens.Checked}
    assert internal.isdisjoint(BY_INPUT)
    assert len(BY_NAME) == len(BY_INPUT) == sum(map(len, GROUPS.values()))
    assert served.http.post("/v1/sweep").status_code == 404


def test_a_refusal_in_a_batch_spoils_no_neighbour(served):
    put = {"op": "put", "input": {"key": "k", "value": 1, "version": 0}}
    other = {"op": "append", "input": {"stream": "s", "items": [1, 2]}}
    replies = served.http.post("/v1/batch", json=[put, put, {"op": "drop"}, other]).json()
    assert replies[0]["result"]["version"] == 1
    assert [reply["error"]["code"] for reply in replies[1:3]] == ["conflict", "invalid"]
    assert replies[3] == {"result": 2}


def test_a_claim_waits_for_a_task_and_a_lock_for_its_release(served):
    claim = in_thread(served.call, "claim", wait=PATIENCE)
    wait_until(lambda: waiting(served))
    served.board.post("code", id="t")
    assert claim.result(PATIENCE)["task"]["id"] == "t"

    with served.board.lock("code"):
        assert served.http.post("/v1/lock", json={"paths": ["code"]}).status_code == 423
        lock = in_thread(served.call, "lock", paths=["code"], wait=PATIENCE)
        wait_until(lambda: waiting(served))
    assert lock.result(PATIENCE)["token"] == served.board.locks()[0].token


def raw_request(served, path, headers, body):
    parts = urlsplit(served.address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
    connection.request(
        "POST", parts.path + path, body, {"Authorization": f"Bearer {TOKEN}", **headers}
    )
    return connection


def test_nothing_is_claimed_for_a_caller_who_has_gone(served):
    connection = raw_request(served, "/v1/claim", {}, b'{"wait": 60}')
    wait_until(lambda: waiting(served))
    connection.close()
    served.http.get("/healthz")  # by this reply, the server has seen the close
    served.board.post("code", id="t")
    wait_until(lambda: not waiting(served))
    assert served.board.task("t").status == "PENDING"


def test_too_many_waits_are_refused(served, monkeypatch):
    monkeypatch.setattr(waits, "MOST_WAITING", 1)
    with served.http.stream("GET", "/v1/watch"):
        refused = served.http.get("/v1/watch")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")


@pytest.mark.parametrize("fault", ["announced", "chunked", "stalled"])
def test_a_body_is_bounded(served, monkeypatch, fault):
    headers, body, status = {"Content-Length": str(BODY_BYTES + 1)}, b"", 413
    if fault == "chunked":
        monkeypatch.setattr(messages, "BODY_BYTES", 1000)
        headers, body = {}, iter([b" " * 600] * 2)
    elif fault == "stalled":
        monkeypatch.setattr(messages, "QUIET_SECONDS", 0.01)
        headers, body, status = {"Content-Length": "1000000"}, b"{", 408
    connection = raw_request(served, "/v1/put", headers, body)
    assert connection.getresponse().status == status
    connection.close()


def test_metrics_count_requests_and_tasks(served):
    served.call("post", kind='say "hi"\n')
    served.http.get("/v1/entries/absent")
    lines = served.http.get("/metrics").text.splitlines()
    for line in [
        'swarmboard_requests_total{operation="get",status="404"} 1',
        'swarmboard_request_seconds_bucket{operation="post",le="+Inf"} 1',
        'swarmboard_revision{board="default"} 1',
        r'swarmboard_tasks{board="default",kind="say \"hi\"\n",status="PENDING"} 1',
    ]:
        assert line in lines


def test_a_board_is_made_only_on_request_and_may_come_back_after_a_drop(served):
    assert served.http.get("/v1/revision?board=typo").status_code == 404
    old = served.connect(board="other")
    old.put("k", 1, version=0)
    served.connect(board="other").drop()
    assert served.connect(board="other").revision() == 0
    with pytest.raises(Exception, match="dropped"):
        old.get("k")
    assert [board.name for board in served.board.boards()] == ["default", "other"]


def test_idle_boards_make_room_and_their_clients_go_on(served, monkeypatch):
    monkeypatch.setattr(hosting, "MOST_BOARDS", 2)
    boards = [served.connect(board=f"user-{number}") for number in range(4)]
    for number, board in enumerate(boards):
        board.put("k", number, version=0)
    assert [board.get("k").value for board in boards] == [0, 1, 2, 3]
