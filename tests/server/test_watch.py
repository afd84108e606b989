"""The log as server-sent events."""

import json

from swarmboard.client.tokens import list_tokens, revoke_token


def events(lines):
    """(id, name, data) of each event, as a browser would see them."""
    fields = {}
    for line in lines:
        if line:
            name, _, text = line.partition(": ")
            fields[name] = text
        elif "data" in fields:
            yield fields.get("id"), fields.pop("event", "message"), json.loads(fields.pop("data"))


def test_a_watch_starts_now_and_follows_its_path(served):
    served.board.put("a/old", 0, version=0)
    with served.http.stream("GET", "/v1/watch?path=a") as reply:
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        served.board.put("b", 1, version=0)
        served.board.put("a/new", "two\n\nlines", version=0)
        cursor, _, event = next(events(reply.iter_lines()))
    assert (cursor, event["key"], event["value"]) == ("3.0", "a/new", "two\n\nlines")


def test_a_watch_resumes_in_the_middle_of_a_commit(served):
    served.board.append("s", range(600))
    reply = served.http.get("/v1/watch?after=0&timeout=0", headers={"Last-Event-ID": "1.99"})
    assert [event["value"] for *_, event in events(reply.iter_lines())] == list(range(100, 600))


def test_a_watch_tells_its_place_before_any_event(served):
    served.board.put("k", 1, version=0)
    assert "id: 1\n" in served.http.get("/v1/watch?timeout=0").text


def test_a_watch_from_a_compacted_place_is_refused(served):
    for key in "abc":
        served.board.put(key, 1, version=0)
    served.board.compact(3)
    reply = served.http.get("/v1/watch", headers={"Last-Event-ID": "1.0"})
    assert (reply.status_code, reply.json()["floor"]) == (410, 3)


def test_a_watch_ends_when_its_token_is_revoked(served):
    with served.client(served.token()).stream("GET", "/v1/watch") as reply:
        revoke_token(served.board, list_tokens(served.board)[0].id)
        served.board.put("k", "after the revocation", version=0)
        seen = [(name, data["code"]) for _, name, data in events(reply.iter_lines())]
    assert seen == [("error", "denied")]
