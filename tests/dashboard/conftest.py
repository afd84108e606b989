"""One Chromium for the session, and a page that fails its test on any error or outside request."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

import swarmboard
from devtools.programs import chromium
from tests.support.servers import TOKEN
from tests.support.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)

# Each test's window would start processes for its address bar and for a next tab, even headless.
UNUSED = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess"


# Playwright runs an event loop on this thread, so it stops before other folders' async tests start.
@pytest.fixture(scope="package")
def browser():
    path = chromium()
    with sync_playwright() as playwright:
        # Chromium heeds only the last list of features to disable, so ours repeats Playwright's.
        with playwright.chromium.launch(executable_path=path) as probe:
            command = probe.new_browser_cdp_session().send("SystemInfo.getInfo")["commandLine"]
        features = ",".join([*re.findall(r"--disable-features=(\S+)", command), UNUSED])
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", f"--disable-features={features}"]
        )


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


@pytest.fixture
def board(url):
    with swarmboard.connect(url, agent="tester") as board:
        yield board


@pytest.fixture
def address(http_server, url, board):
    """A server's address, with a prefix as behind a proxy."""
    with http_server.app_for(url) as address:
        yield address


@pytest.fixture
def page(browser):
    faults = []

    def on_console(message):
        # The browser also reports each refused request, which a test may cause on purpose.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    page = browser.new_page()
    page.set_default_timeout(PATIENCE * 1000)
    page.on("console", on_console)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def visit(page, address):
    """Sign in on the first call, and open a screen. Returns the page's main part."""

    def visit(screen, token=TOKEN):
        query = "" if page.url.startswith(address) else f"?token={token}"
        page.goto(f"{address}/{query}#/{screen}")
        return page.get_by_role("main")

    yield visit
    page.goto("about:blank")
