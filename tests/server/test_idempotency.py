"""A write that is sent again happens once, on whichever server it arrives."""

import pytest

from swarmboard.testing import Clock
from tests.support.servers import TOKEN, engine_of
from tests.support.threads import race_threads


@pytest.fixture
def twice(served_on_both):
    """Send a request to one server and again to another, and check that it happened once."""
    served = served_on_both
    other = served.client(TOKEN, served.another_server())
    keys = iter(range(1000))

    def send(name, /, **body):
        headers = {"Idempotency-Key": f"key-{next(keys)}"}
        first = served.http.post(f"/v1/{name}", json=body, headers=headers)
        revision = served.board.revision()
        for _ in range(2):
            again = other.post(f"/v1/{name}", json=body, headers=headers)
            assert (again.status_code, again.text) == (first.status_code, first.text)
        assert served.board.revision() == revision
        return first.json()

    return send


def test_each_write_gives_its_first_answer_again(served_on_both, twice):
    board = served_on_both.board
    assert twice("put", key="k", value={"a": 1}, version=0)["version"] == 1
    assert twice("patch", key="k", patch={"b": 2}, merge=True, version=1)["value"] == {
        "a": 1,
        "b": 2,
    }
    assert twice("delete", key="k", version=2) is None
    assert [twice("spend", key="usd", amount=0.1)["total"] for _ in range(2)] == [0.1, 0.2]
    assert twice("append", stream="s", items=[1, 2]) == 2
    assert twice("commit", edits=[{"op": "put", "key": "new", "value": 1}]) == board.revision()
    assert twice("unlock", token=twice("lock", paths=["code"])["token"]) is True
    twice("unsubscribe", name=twice("subscribe", path="none", kind="on")["name"])
    assert len(twice("post_many", kind="other", contexts=[1, 2])) == 2

    task = twice("post", kind="code")["id"]
    step = twice("claim", kind="code")["step"]
    twice("note", step=step, value="thinking")
    assert twice("fail", step=step, error="no", retry=False) == "FAILED"
    twice("retry", id=task)
    twice("handoff", step=twice("claim", id=task)["step"], kind="review")
    step = twice("claim", kind="review")["step"]
    board.put("out", 1, version=0)
    refused = twice("complete", step=step, edits=[{"op": "put", "key": "out", "value": 2}])
    assert refused["code"] == "conflict"
    twice("complete", step=twice("claim", kind="review")["step"], result=1)

    twice("set_schema", path="k", schema={"type": "object"})
    twice("purge", paths=["s"])
    twice("fork", name="copy")
    assert twice("compact", before=3)["floor"] == 3


def test_a_claim_of_several_commits_is_given_again_whole(served_on_both, twice):
    board = served_on_both.board
    for number in range(8):
        board.post("code", id=number, locks=[f"file/{number // 4}"] if number % 2 else [])
    won = twice("claim_many", limit=5)
    assert {each["task"]["id"] for each in won} == {t.id for t in board.tasks(status="RUNNING")}
    assert len(won) == 5


def test_copies_that_race_on_two_servers_claim_one_task(served_on_both):
    served = served_on_both
    served.board.post_many("code", [{}] * 8)
    clients = [served.http, served.client(TOKEN, served.another_server())]
    once = {"Idempotency-Key": "k"}
    steps = race_threads(8, lambda n: clients[n % 2].post("/v1/claim", headers=once).json()["step"])
    assert len(set(steps)) == len(served.board.tasks(status="RUNNING")) == 1


def test_copies_in_one_batch_happen_once(served):
    served.board.post_many("code", [{}] * 2)
    claim = {"op": "claim_many", "key": "a"}
    spend = {"op": "spend", "key": "b", "input": {"key": "usd", "amount": 1}}
    replies = served.http.post("/v1/batch", json=[claim, spend, claim, spend]).json()
    assert replies[:2] == replies[2:]
    assert (len(served.board.tasks(status="RUNNING")), served.board.get("usd").value) == (1, 1)


def test_an_empty_claim_and_a_refusal_leave_the_key_free(served):
    once = {"Idempotency-Key": "k"}
    assert served.call("claim", once) is None
    served.board.post("code", id="t")
    assert served.call("claim", once)["task"]["id"] == "t"


def test_a_key_is_for_one_request_and_one_token(served):
    once, spend = {"Idempotency-Key": "k"}, {"key": "usd", "amount": 1}
    served.call("spend", once, **spend)
    reused = served.http.post("/v1/spend", json={**spend, "amount": 2}, headers=once)
    assert (reused.status_code, "another request" in reused.text) == (400, True)
    assert (
        served.client(served.token()).post("/v1/spend", json=spend, headers=once).json()["total"]
        == 2
    )


def test_a_put_by_address_is_answered_again_after_others_have_written(served):
    headers = {"Idempotency-Key": "k", "If-None-Match": "*"}
    first = served.http.put("/v1/entries/k", json=1, headers=headers)
    served.board.put("k", 2, version=1)
    again = served.http.put("/v1/entries/k", json=1, headers=headers)
    assert (again.status_code, again.text) == (201, first.text)


def test_a_receipt_holds_no_value_and_expires(served):
    def receipts():
        sql = "SELECT value FROM swarmboard.records WHERE board = $1 AND space = 'receipt'"
        return engine_of(served.board).reader().rows(sql)

    served.call("put", {"Idempotency-Key": "a"}, key="k", value={"a": "SECRET"}, version=0)
    patch = {"key": "k", "patch": {"b": 1}, "merge": True, "version": 1}
    served.call("patch", {"Idempotency-Key": "b"}, **patch)
    served.call("post", {"Idempotency-Key": "c"}, kind="code", context="SECRET")
    served.call("claim", {"Idempotency-Key": "d"})
    assert len(receipts()) == 4 and "SECRET" not in str(receipts())

    served.board.purge("k")
    again = served.http.post("/v1/patch", json=patch, headers={"Idempotency-Key": "b"})
    assert (again.json()["landed"], "SECRET" in again.text) == (2, False)
    with Clock(served.board) as clock:
        clock.advance(3602)
    assert receipts() == []
