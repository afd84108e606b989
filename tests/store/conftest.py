import pytest

from devtools.postgres import Cluster, temporary_database
from devtools.proxy import Proxy


@pytest.fixture(scope="session")
def own_server():
    """A server on loopback that tests may restart and reconfigure."""
    with Cluster({"fsync": "off", "shared_buffers": "32MB"}) as cluster:
        yield cluster


@pytest.fixture
def database(own_server):
    with temporary_database(own_server.url) as url:
        yield url


@pytest.fixture
def proxy(database):
    with Proxy(database) as proxy:
        yield proxy
