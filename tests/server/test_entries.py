"""Entries as HTTP resources."""

from urllib.parse import quote

import pytest

NEW = {"If-None-Match": "*"}
MERGE = {"Content-Type": "application/merge-patch+json"}
PATCH = {"Content-Type": "application/json-patch+json"}


def at(version):
    return {"If-Match": f'"{version}"'}


def test_an_entry_is_written_read_patched_and_deleted_by_its_etag(served):
    http, path = served.http, "/v1/entries/plans/api"
    made = http.put(path, json={"a": 1}, headers=NEW, params={"agent": "ada", "reason": "start"})
    assert (made.status_code, made.headers["ETag"]) == (201, '"1"')
    found = http.get(path)
    assert (found.json(), found.headers["ETag"]) == (made.json(), '"1"')
    assert http.get(path, headers={"If-None-Match": '"1"'}).status_code == 304

    assert http.patch(path, json={"b": 2}, headers=at(1) | MERGE).headers["ETag"] == '"2"'
    patched = http.patch(path, json=[{"op": "remove", "path": "/a"}], headers=at(2) | PATCH)
    assert patched.json()["value"] == {"b": 2}
    assert http.get(path, headers={"If-None-Match": '"1"'}).status_code == 200
    assert http.get(path, params={"at": 1}).json()["value"] == {"a": 1}

    assert http.delete(path, headers=at(3)).status_code == 204
    assert http.get(path).status_code == 404
    first = served.board.log()[0]
    assert (first.agent, first.reason) == ("ada", "start")


def test_a_stale_version_is_refused_and_says_who_was_first(served):
    served.board.put("k", 1, version=0)
    for method, headers in [("PUT", NEW), ("PUT", at(7)), ("DELETE", at(7))]:
        reply = served.http.request(method, "/v1/entries/k", json=2, headers=headers)
        assert reply.status_code == 412
        assert reply.json().items() >= {"code": "conflict", "found": 1, "agent": "owner"}.items()
    assert served.board.revision() == 1


def test_there_is_no_write_without_a_version(served):
    served.board.put("k", 1, version=0)
    for method in ("PUT", "PATCH", "DELETE"):
        for headers in ({}, {"If-Match": "*"}):
            reply = served.http.request(method, "/v1/entries/k", json=2, headers=headers | MERGE)
            assert reply.status_code == 428
    assert served.http.put("/v1/entries/k", json=2, headers={"If-Match": '"1", "2"'}).is_error
    assert served.http.patch("/v1/entries/k", json={}, headers=at(1)).status_code == 415
    assert served.board.revision() == 1


def test_a_lock_is_enforced_and_its_token_lets_its_holder_write(served):
    token = served.call("lock", paths=["code"])["token"]
    assert served.http.put("/v1/entries/code/a", json=1, headers=NEW).status_code == 423
    reply = served.http.put("/v1/entries/code/a", json=1, headers=NEW, params={"lock": token})
    assert reply.status_code == 201
    assert served.call("unlock", token=token) is True


def test_any_key_can_be_named_in_the_address(served):
    keys = ["a b", "100%", "a%2Fb", "what?#", "line\n", "é/日本", "\ufffd", "a+b", "null"]
    for key in keys:
        assert served.http.put(f"/v1/entries/{quote(key)}", json=key, headers=NEW).is_success
        assert served.http.get("/v1/get", params={"key": key}).json()["value"] == key
    assert served.board.document() == {key: key for key in keys}
    assert served.http.put("/v1/entries/%ff", json=1, headers=NEW).status_code == 400


def test_a_value_comes_back_exactly_from_a_file_as_people_save_it(served):
    text = '{"z": 123456789012345678901234567890,\r\n\r\n "a": [0.1, "\\u0000"]}\r\n'
    reply = served.http.put("/v1/entries/k", content=b"\xef\xbb\xbf" + text.encode(), headers=NEW)
    assert '"value":{"z":123456789012345678901234567890,"a":[0.1,"\\u0000"]}' in reply.text


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"NaN",
        b"1e999",
        b'"\\ud800"',
        b'"\xff"',
        b"{'a': 1}",
        b"[" * 201 + b"]" * 201,
        b"[" * 10**5,
    ],
    ids=lambda body: repr(body[:10]),
)
def test_what_is_not_a_value_is_refused(served, body):
    direct = served.http.put("/v1/entries/k", content=body, headers=NEW)
    nested = served.http.post("/v1/put", content=b'{"key": "k", "version": 0, "value": %b}' % body)
    assert [reply.json()["code"] for reply in (direct, nested)] == ["invalid", "invalid"]
    assert served.board.revision() == 0
