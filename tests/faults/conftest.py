import pytest

from devtools.postgres import Cluster
from faults.targets import CRASH_SETTINGS, HOSTILE_SETTINGS


@pytest.fixture(scope="session")
def cluster():
    """A server that may be crashed, whose defaults are those that Swarmboard must not rely on."""
    with Cluster(CRASH_SETTINGS | HOSTILE_SETTINGS) as cluster:
        yield cluster
