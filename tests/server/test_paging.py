import pytest

from swarmboard.client.remote import paging
from swarmboard.server import calls


@pytest.fixture
def filled(served, monkeypatch):
    monkeypatch.setattr(paging, "MOST_ROWS", 3)
    for n in range(9):
        served.board.put(f"k/{n}", n, version=0)
        served.board.append(f"s/{n}", list(range(n + 1)))
        served.board.post("job", n)
    return served


@pytest.mark.parametrize("listing", ["scan?", "log?", "tasks?", "streams?", "read?stream=s/8&"])
def test_a_listing_longer_than_a_page_is_refused_and_never_cut(filled, listing):
    for limit in ("", "limit=4"):
        reply = filled.http.get(f"/v1/{listing}{limit}")
        assert reply.status_code == 400
        assert "`limit` and `after`" in reply.text
    assert filled.http.get(f"/v1/{listing}limit=3").status_code == 200


def test_the_client_pages_to_the_same_results(filled):
    def listings(board, **options):
        found = [board.streams(**options), board.read("s/8", last=7, **options)]
        found += [board.read("s/8", positions=[1, 3, 4, 6, 9], **options)]
        for listing in (board.scan, board.log, board.tasks):
            found += [listing(reverse=reverse, **options) for reverse in (False, True)]
        return found

    remote = filled.connect()
    for limit in (None, 3, 4, 6, 100):
        assert listings(remote, limit=limit) == listings(filled.board, limit=limit)


def test_the_pages_of_a_scan_are_of_one_revision(filled, monkeypatch):
    remote, before = filled.connect(), filled.board.scan()
    ask = remote._backend._sender.ask

    def ask_and_write(listing):
        page = ask(listing)
        filled.board.update("k/8", lambda n: n + 1)
        return page

    monkeypatch.setattr(remote._backend._sender, "ask", ask_and_write)
    assert remote.scan() == before


def test_large_values_come_in_short_pages_and_small_ones_in_long(served, monkeypatch):
    monkeypatch.setattr(paging, "FIRST_ROWS", 2)
    monkeypatch.setattr(paging, "PAGE_BYTES", 25_000)
    remote, pages = served.connect(), []
    ask = remote._backend._sender.ask

    def ask_and_count(listing):
        page = ask(listing)
        pages.append(len(paging.rows_of(page)))
        return page

    monkeypatch.setattr(remote._backend._sender, "ask", ask_and_count)
    for path, value, expected in [("large", "x" * 10_000, [2, 2, 2, 1]), ("small", 0, [2, 5])]:
        with served.board.transaction() as tx:
            for n in range(7):
                tx.put(f"{path}/{n}", value)
            tx.append(f"chat/{path}", [value] * 7)
        assert remote.scan(path) == served.board.scan(path)
        assert remote.log(path=path) == served.board.log(path=path)
        assert remote.read(f"chat/{path}") == served.board.read(f"chat/{path}")
        assert pages == expected * 3
        pages.clear()


@pytest.mark.parametrize("listing", ["scan", "log"])
def test_a_compaction_between_short_pages_does_not_fail_a_listing(served, monkeypatch, listing):
    monkeypatch.setattr(paging, "FIRST_ROWS", 2)
    for n in range(5):
        served.board.put(f"k/{n}", n, version=0)
    remote = served.connect()
    ask = remote._backend._sender.ask

    def ask_and_compact(query):
        page = ask(query)
        if served.board.revision() == 5:
            served.board.compact(served.board.put("k/5", 5, version=0).version)
        return page

    monkeypatch.setattr(remote._backend._sender, "ask", ask_and_compact)
    assert getattr(remote, listing)() == getattr(served.board, listing)()


def test_a_batch_leaves_the_reads_that_do_not_fit_in_its_reply(filled, monkeypatch):
    monkeypatch.setattr(calls, "BATCH_REPLY_BYTES", 1500)
    filled.board.put("large", "x" * 1000, version=0)
    batch = [{"op": "get", "input": {"key": "large"}}] * 200
    replies = filled.http.post("/v1/batch", json=batch).json()
    codes = [reply["error"]["code"] for reply in replies if "error" in reply]
    assert codes == ["unavailable"] * 198
