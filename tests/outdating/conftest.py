import httpx
import pytest

from tests.support.proxied import STORE_KEY, Proxied, configuration, key_of
from tests.support.serve import serve
from tests.support.services import RedisServer

SLOTS = {
    "topic": {"key": "topic"},
    "setting": {"key": "setting", "value": "setting_value"},
    "route": {"pattern": r"(?i)route (\w+) => (?P<value>\w+)"},
}
POLICY = """
rules:
  - id: drafts
    if: {memory.metadata.draft: true}
    then: {verdict: do_not_use, reason: it is a draft}
"""


@pytest.fixture(scope="package")
def shared(mem0_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outdating")
    (folder / "policy.yaml").write_text(POLICY)
    with RedisServer() as redis, redis.client() as client:
        config, env = configuration(mem0_server.url, redis.url)
        config |= {"policy": "policy.yaml", "updates": {"slots": SLOTS}}
        with serve(folder, config, env) as server:
            yield Proxied(server, mem0_server, client)
        assert "Traceback" not in server.log


@pytest.fixture
def proxy(shared, mem0):
    mem0.api_key = STORE_KEY
    return shared


@pytest.fixture
def user(request):
    return "".join(filter(str.isalnum, request.node.name))


@pytest.fixture(scope="package")
def http(shared):
    with httpx.Client(base_url=shared.server.url) as client:
        yield client


@pytest.fixture
def govern(http):
    def call(*candidates, client="app", **body):
        body = {"query_text": "q", "candidates": candidates, **body}
        response = http.post("/v1/memory/govern", json=body, headers={"X-API-Key": key_of(client)})
        assert response.status_code == 200, response.text
        return response.json()

    return call


@pytest.fixture
def operate(shared, http):
    """Do what needs the operator's key, and confirm it."""

    def call(path, **body):
        response = http.post(path, json=body, headers={"X-API-Key": shared.server.operator_key})
        assert response.status_code == 200, response.text
        return response.json()

    return call
