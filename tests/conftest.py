import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from memsieve.demo.local_mem0 import keep_mem0_local
from tests.support.mem0 import Mem0
from tests.support.scripted import ScriptedServer
from tests.support.services import RedisServer

_mem0_dir = tempfile.TemporaryDirectory(prefix="mem0-")
keep_mem0_local(Path(_mem0_dir.name))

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


@pytest.fixture(scope="session")
def mem0_server():
    with Mem0() as server:
        yield server


@pytest.fixture
def mem0(mem0_server):
    """An empty Mem0. `tests/support/mem0.py` lists what it can do."""
    mem0_server.reset()
    return mem0_server
