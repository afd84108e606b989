"""What holds on every screen."""

import re
import threading
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

import swarmboard
from swarmboard.client.tokens import create_token, revoke_token
from swarmboard.server import create_app, running
from tests.dashboard.scenes import fill, press, region, screens
from tests.support.servers import TOKEN

MARKUP = "<img src=x onerror=alert(1)>"
CONTROLS = re.compile("^(New entry|Edit|Delete|Retry|Cancel|Break|Yes|No|Answer)$")


def tour(visit, text="plain"):
    for screen, texts in screens(text).items():
        main = visit(screen)
        for shown in texts:
            expect(main).to_contain_text(shown)
        expect(main.locator("[aria-busy], [role=alert]")).to_have_count(0)
        yield main


def test_every_screen_shows_markup_as_text_and_fits_a_phone(board, visit, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with fill(board, MARKUP):
        for main in tour(visit, MARKUP):
            assert main.locator("img").count() == 0
            assert page.evaluate("() => document.documentElement.scrollWidth") == 360, page.url
    assert "token" not in page.url


class TestOnPostgres:
    @pytest.fixture
    def url(self, postgres_url):
        return postgres_url

    def test_every_screen_shows_the_board(self, board, visit):
        with fill(board):
            assert len(list(tour(visit))) == len(screens())


def test_a_read_only_token_sees_every_screen_and_no_controls(board, visit):
    with fill(board):
        visit("overview", create_token(board, "auditor", read_only=True)[0])
        for main in tour(visit):
            assert main.get_by_role("button", name=CONTROLS).count() == 0
            assert main.get_by_role("checkbox").count() == 0


def test_a_limited_token_sees_its_part_until_it_is_revoked(board, visit, page):
    with fill(board), board.lock("code/api"):
        secret, token = create_token(board, "coder", paths=["code"], kinds=["plan", "ship"])
        visit("overview", secret)
        for screen, shown in {
            "overview": "no swarm serves this kind",
            "state?key=code/design": "Created",
            "tasks": "ship",
            "tasks?id=plan": "Completed",
            "why?key=code/design": "wrote code/design",
            "locks": "code/api",
            "questions": "No open questions",
            "streams": "No streams yet",
            "log": "code/design",
        }.items():
            main = visit(screen)
            expect(main).to_contain_text(shown)
            expect(main).to_contain_text("covers the paths code and the kinds of task plan, ship")
            expect(main.locator("[aria-busy], [role=alert]")).to_have_count(0)
            assert not re.search("spec|rollout|db/|Hello|Break", main.inner_text())
        for whole_board in ("waits", "activity"):
            assert page.evaluate(f"async () => (await fetch('ui/{whole_board}')).status") == 403
    revoke_token(board, token.id)
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_an_empty_board_says_what_would_fill_each_screen(visit):
    for screen, shown in {
        "overview": "swarmboard demo --ui",
        "state": "No entries yet",
        "tasks": "No tasks yet",
        "tasks?id=7": "There is no such task",
        "tasks?status=LOST": "LOST",
        "why": "Pick a value to explain",
        "locks": "No locks are held",
        "questions": "No open questions",
        "streams": "No streams yet",
        "constructor": "There is no such screen",
    }.items():
        expect(visit(screen)).to_contain_text(shown)


@contextmanager
def server_on(port, url):
    server = running.Server(create_app(url, token=TOKEN, mcp=False))
    with running.listen("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def test_the_page_catches_up_after_a_restart(board, url, page):
    feed, status = region(page, "Live feed"), page.get_by_role("status")
    board.put("before", 1, version=0)
    with server_on(0, url) as port:
        page.goto(f"http://127.0.0.1:{port}/?token={TOKEN}")
        expect(feed).to_contain_text("before")
    expect(status).to_have_text("Offline")
    expect(feed).to_contain_text("before")
    board.put("meanwhile", 1, version=0)
    with server_on(port, url):
        expect(feed).to_contain_text("meanwhile")
        expect(status).to_have_text("Live")
        page.goto("about:blank")


def test_the_keyboard_reaches_screens_rows_filters_and_the_theme(board, visit, page):
    board.post_many("scan", [None, None], ids=["first", "second"])
    page.emulate_media(color_scheme="dark")
    expect(visit("locks")).to_contain_text("No locks")
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 15, 19)")
    for key in "t3":
        page.keyboard.press(key)
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.type("/t3")
    expect(page.get_by_label("Kind")).to_have_value("t3")
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(body).to_have_css("background-color", "rgb(246, 246, 249)")
    for key in ["j", "j", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_contain_text("first")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next row")
    press(page, "Close")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_servers_own_token_switches_boards(url, visit, page):
    with swarmboard.connect(url, board="other") as other:
        other.put("elsewhere", 1, version=0)
    visit("overview")
    page.get_by_label("Board", exact=True).select_option("other")
    expect(region(page, "Live feed")).to_contain_text("elsewhere")


def test_the_page_needs_a_token_and_comes_with_a_strict_policy(address):
    with httpx.Client(base_url=address) as client:
        assert {client.get(path).status_code for path in ("/", "/ui/counts")} == {401}
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        policy = client.get("/").headers["Content-Security-Policy"]
        assert {client.get(path).status_code for path in ("/static/no.js", "/ui/no")} == {404}
    assert "default-src 'none'" in policy and "trusted-types 'none'" in policy
    assert "unsafe" not in policy
