import httpx
import pytest

from tests.support.sample_cli import PROGRAM
from tests.support.serve import KEYS, serve


@pytest.fixture(scope="package")
def local(tmp_path_factory):
    """A server without clients, and with small limits."""
    limits = {"request_bytes": 2000, "nesting": 8, "request_seconds": 1}
    with serve(tmp_path_factory.mktemp("local"), {"limits": limits}, program=PROGRAM) as server:
        yield server


@pytest.fixture(scope="package")
def keyed(tmp_path_factory):
    clients = {
        "app": {"key_env": "APP_KEY", "tenant": "acme"},
        "reader": {"key_env": "READER_KEY", "permissions": ["read"]},
    }
    with serve(tmp_path_factory.mktemp("keyed"), {"clients": clients}, KEYS, PROGRAM) as server:
        yield server


@pytest.fixture(scope="package")
def http():
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client
