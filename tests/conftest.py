import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.scripted import ScriptedServer
from tests.support.services import RedisServer

# Mem0 reads these as it is imported: without them it reports to its makers and writes to the home folder.
_mem0_dir = tempfile.TemporaryDirectory(prefix="mem0-")
os.environ["MEM0_TELEMETRY"] = "False"
os.environ["MEM0_DIR"] = _mem0_dir.name

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")


def pytest_unconfigure():
    _mem0_dir.cleanup()


@pytest.fixture(scope="session")
def redis_server():
    """Shared by all tests. One that stops or reconfigures Redis starts a `RedisServer` of its own."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    with redis_server.client() as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server
