"""Two replicas on one Redis, before the test's Mem0. Each test has a tenant of its own."""

import json

import httpx
import pytest

from tests.support.proxied import STORE_KEY, TRUSTED, key_of
from tests.support.serve import serve, wait_for
from tests.support.services import RedisServer

TENANTS = [f"t{number}" for number in range(90)]
CLIENTS = {"app": {"default_labels": TRUSTED}, "importer": {"default_labels": TRUSTED}}
POLICY = """
rules:
  - id: no-gossip
    if: {memory.metadata.topic: gossip}
    then: {verdict: do_not_use, reason: gossip}
"""


class Site:
    """Operators use the first replica and applications the second, so every change must cross over."""

    def __init__(self, first, second, redis, http, tenant):
        self.first, self.second, self.redis, self.http, self.tenant = first, second, redis, http, tenant

    def post(self, path, status=200, key=None, **body):
        headers = {"authorization": f"Bearer {key or self.first.operator_key}"}
        url = f"{self.first.url}/v1/{path}"
        response = self.http.post(url, json={"tenant_id": self.tenant, **body}, headers=headers)
        assert response.status_code == status, response.text
        return response.json()

    def preview(self, path, **body):
        return self.post(path, 409, **body)["preview"]

    def cli(self, *arguments, stdin=""):
        return self.first.cli(*arguments, "--tenant", self.tenant, stdin=stdin)

    def key(self, client="app"):
        return key_of(f"{client}-{self.tenant}")

    def proxy(self, method, path, client="app", server=None, **options):
        url = f"{(server or self.second).url}/proxy/memories{path}"
        return self.http.request(method, url, headers={"x-api-key": self.key(client)}, **options)

    def add(self, text, client="app", user="alice", **options):
        body = {"messages": [{"role": "user", "content": text}], "user_id": user, "infer": False, **options}
        return self.proxy("POST", "/v3/memories/add/", client, json=body).json()["results"][0]["id"]

    def texts(self, user="alice"):
        body = {"query": "anything", "filters": {"user_id": user}, "top_k": 100}
        rows = self.proxy("POST", "/v3/memories/search/", json=body).json()["results"]
        return sorted(row["memory"] for row in rows)

    def reason(self, memory_id):
        row = self.proxy("GET", f"/v1/memories/{memory_id}/").json()
        return (row["metadata"] or {}).get("memsieve_reason")

    def queue(self, count):
        def listed():
            found = self.post("review/list")
            return found["waiting"] == count and found

        return wait_for(listed, f"{count} memories in the queue", 20)["memories"]

    def events(self, prefix):
        entries = self.redis.xrange(f"memsieve:{{{self.tenant}}}:ledger")
        values = (
            json.loads(one) for _, fields in entries for one in fields.values() if one.startswith(b'{"')
        )
        return [one for one in values if one.get("action", "").startswith(prefix)]

    def stored(self):
        """All that the tenant's tables hold."""
        keys = self.redis.scan_iter(f"memsieve:{{{self.tenant}}}:*", _type="hash")
        return b" ".join(value for key in keys for value in self.redis.hvals(key))


@pytest.fixture(scope="package")
def replicas(mem0_server, tmp_path_factory):
    names = {f"{name}-{tenant}": (name, tenant) for name in CLIENTS for tenant in TENANTS}
    variables = {name: name.upper().replace("-", "_") for name in names}
    policy = tmp_path_factory.mktemp("policy") / "policy.yaml"
    policy.write_text(POLICY)
    upstream = {"kind": "mem0", "url": mem0_server.url, "api_key_env": "STORE_KEY", "tenants": TENANTS}
    env = {
        "STORE_KEY": STORE_KEY,
        "MEMSIEVE_SECRET": "a-secret-that-both-replicas-share-0123456789",
        **{variables[name]: key_of(name) for name in names},
    }
    with RedisServer() as redis, redis.client() as client, httpx.Client(trust_env=False, timeout=60) as http:
        config = {
            "redis_url": redis.url,
            "policy": str(policy),
            "clients": {
                name: {"key_env": variables[name], "tenant": tenant, **CLIENTS[kind]}
                for name, (kind, tenant) in names.items()
            },
            "upstreams": {"memories": {**upstream, "confirm_bulk_delete": True}},
        }
        with (
            serve(tmp_path_factory.mktemp("first"), config, env) as first,
            serve(tmp_path_factory.mktemp("second"), config, env) as second,
        ):
            yield (Site(first, second, client, http, tenant) for tenant in TENANTS)
        assert "Traceback" not in first.log + second.log


@pytest.fixture
def site(replicas, mem0):
    mem0.api_key = STORE_KEY
    return next(replicas)


@pytest.fixture
def other_site(replicas):
    return next(replicas)
