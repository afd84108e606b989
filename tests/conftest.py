"""Fixtures for the whole suite: a fresh database of each kind, and boards on them."""

import gc
import os
import signal
from contextlib import closing

import pytest

from devtools.postgres import Cluster, ReusedDatabase, temporary_database

# Tests that crash a server start their own, so this one need not wait for the disk.
FAST_SETTINGS = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "64MB"}


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the tests' children would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test modules import stays to the end, so the garbage collector need not visit it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


@pytest.fixture(scope="session")
def postgres_server():
    """The address of `$SWARMBOARD_TEST_POSTGRES`, or of a server that this test worker starts."""
    if url := os.environ.get("SWARMBOARD_TEST_POSTGRES"):
        yield url
    else:
        with Cluster(FAST_SETTINGS, linguistic=True) as cluster:
            yield cluster.url


@pytest.fixture(scope="session")
def reused_database(postgres_server):
    with closing(ReusedDatabase(postgres_server)) as database:
        yield database


@pytest.fixture
def postgres_url(postgres_server):
    with temporary_database(postgres_server) as url:
        yield url


@pytest.fixture
def reused_postgres_url(reused_database):
    """Cheaper than `postgres_url`, for a test that changes nothing outside Swarmboard's schema."""
    with reused_database.lend() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "board.db")


@pytest.fixture(scope="session")
def http_server():
    from tests.support.servers import shared_server

    with shared_server() as server:
        yield server


@pytest.fixture
def served_url(tmp_path_factory):
    return str(tmp_path_factory.mktemp("served") / "board.db")


@pytest.fixture
def http_url(http_server, served_url):
    """A server's address with its own token, for the empty SQLite database at `served_url`."""
    from tests.support.servers import TOKEN

    with http_server.app_for(served_url) as address:
        yield f"{address}/?token={TOKEN}"


@pytest.fixture(params=["sqlite", "postgres", "http"])
def url(request):
    """An empty database of each kind."""
    kind = "reused_postgres" if request.param == "postgres" else request.param
    return request.getfixturevalue(f"{kind}_url")


@pytest.fixture
def database_url(url, request):
    """The database behind `url`, for a test that looks at its tables."""
    return request.getfixturevalue("served_url") if url.startswith("http") else url


@pytest.fixture
def board(url):
    import swarmboard

    with swarmboard.connect(url, agent="tester") as board:
        yield board


@pytest.fixture
async def aboard(url):
    import swarmboard

    async with await swarmboard.connect_async(url, agent="tester") as board:
        yield board


@pytest.fixture(autouse=True)
def _no_default_board(monkeypatch):
    """Keep tests away from the board that the developer's shell points at."""
    monkeypatch.delenv("SWARMBOARD_URL", raising=False)
    monkeypatch.delenv("SWARMBOARD_TOKEN", raising=False)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


def _refuse_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped tests. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """Generate no test from an empty list of cases, as when optional public data is absent."""
    made = yield
    if isinstance(made, list):
        return [item for item in made if not _has_no_cases(item)]
    return made


def _has_no_cases(item):
    skip = item.get_closest_marker("skip")
    return skip is not None and skip.kwargs.get("reason", "").startswith("got empty parameter set")
