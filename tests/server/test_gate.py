"""Hosts, origins, tokens and the dashboard's cookie."""

import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import swarmboard
from swarmboard.client.tokens import create_token, list_tokens, revoke_token
from swarmboard.server import auth, create_app
from tests.support.servers import TOKEN, serving

PUT = {"key": "k", "value": 1, "version": 0}


def test_everything_but_health_needs_a_token(served):
    for token in (None, "wrong", TOKEN[:-1]):
        client = served.client(token)
        for path in ("/", "/v1/revision", "/v1/watch", "/v1/export", "/metrics", "/openapi.json"):
            reply = client.get(path)
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    nobody = served.client(None)
    assert nobody.get(f"/v1/revision?token={TOKEN}").status_code == 401
    assert nobody.get("/healthz").json() == {"status": "ok"}
    with pytest.raises(swarmboard.Denied, match="token"):
        swarmboard.connect(served.address)


def test_health_fails_without_the_database_and_does_not_say_where_it_is(
    served, http_server, tmp_path
):
    with http_server.app_for(tmp_path) as address:  # a folder is no database
        reply = served.client(None, address).get("/healthz")
    assert (reply.status_code, reply.json()) == (503, {"status": "unavailable"})


def test_a_server_without_a_token_makes_one(sqlite_url, monkeypatch):
    assert len({create_app(sqlite_url, mcp=False).state.token for _ in range(2)}) == 2
    monkeypatch.setenv("SWARMBOARD_TOKEN", "given\r\n")
    assert create_app(sqlite_url, mcp=False).state.token == "given"
    with pytest.raises(swarmboard.Invalid, match="not empty"):
        create_app(sqlite_url, token="")


def test_only_known_hosts_and_the_own_origin_are_answered(served):
    def status(**headers):
        return served.http.get("/v1/revision", headers=headers).status_code

    own = urlsplit(served.address).netloc
    assert status(Host="localhost:1") == status(Host="[::1]") == 200
    assert status(Origin=f"http://{own}") == 200
    for host in ("rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test", "a@localhost"):
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 403
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        assert status(Origin=origin) == 403


def test_a_host_can_be_allowed(served):
    with serving(create_app(served.database, token=TOKEN, hosts=["Board.test"], mcp=False)) as url:
        reply = served.client(TOKEN, url).get("/v1/revision", headers={"Host": "board.test:80"})
    assert reply.status_code == 200


def signed_in(served, token=TOKEN):
    browser = served.client(None)
    return browser, browser.get("/", params={"token": token, "board": "default"})


def test_the_link_is_exchanged_for_a_cookie_that_holds_no_token(served):
    browser, reply = signed_in(served)
    assert (reply.status_code, reply.headers["Location"]) == (303, "./?board=default")
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    assert browser.get("/v1/revision").json() == 0
    assert served.client(*browser.cookies.values()).get("/v1/revision").status_code == 401
    assert signed_in(served, "wrong")[1].status_code == 401


def test_a_cookie_counts_only_from_the_servers_own_pages(served):
    browser, _ = signed_in(served)
    own = {"Origin": f"http://{urlsplit(served.address).netloc}"}
    for headers in ({}, {"Origin": "http://127.0.0.1:1"}, own | {"Sec-Fetch-Site": "same-site"}):
        assert browser.post("/v1/put", json=PUT, headers=headers).status_code == 403
    script = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}
    assert browser.get("/v1/scan", headers=script).status_code == 403
    assert served.board.revision() == 0
    assert browser.post("/v1/put", json=PUT, headers=own).status_code == 200


def test_a_cookie_cannot_be_altered_or_outlive_its_time(served, monkeypatch):
    browser, _ = signed_in(served, served.token(read_only=True))
    ((name, cookie),) = browser.cookies.items()
    as_owner = {"Cookie": f"{name}={cookie[cookie.index('.') :]}"}
    assert served.client(None).get("/v1/tokens", headers=as_owner).status_code == 401
    assert browser.get("/v1/tokens").status_code == 403

    later = time.time() + auth.COOKIE_SECONDS + 1
    monkeypatch.setattr(auth, "time", type("Later", (), {"time": lambda: later}))
    assert browser.get("/v1/revision").status_code == 401


def test_a_token_is_stored_hashed_and_ends_everywhere_when_revoked(served):
    secret, token = create_token(served.connect(), "coder", paths=["code/", "code/api"])
    assert list_tokens(served.board) == [token]
    assert (token.paths, token.kinds, served.board.revision()) == (["code"], [], 0)
    board, other = served.connect(secret), served.client(secret, served.another_server())
    browser, _ = signed_in(served, secret)
    assert other.get("/v1/revision").is_success and browser.get("/v1/revision").is_success

    revoke_token(served.board, token.id)
    with pytest.raises(swarmboard.Denied, match="revoked"):
        board.put("code/a", 1, version=0)
    assert other.get("/v1/revision").status_code == browser.get("/v1/revision").status_code == 401
    assert list_tokens(served.board) == []
    wal = Path(f"{served.database}-wal").read_bytes()
    assert token.id.encode() in wal and secret.encode() not in wal


def test_a_token_is_for_one_board(served_on_both):
    served = served_on_both
    other = served.connect(board="other")
    other.put("k", "other's", version=0)
    secret, _ = create_token(other, "coder")
    client = served.client(secret)
    assert client.get("/v1/entries/k").json()["value"] == "other's"
    for board in ("default", "absent"):
        assert client.get("/v1/revision", params={"board": board}).status_code == 403
        assert client.post("/v1/open", params={"board": board}, json={"create": True}).is_error
