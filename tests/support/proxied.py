"""One `memsieve serve` before the test's Mem0, with a client and an upstream for each kind of test.

Tests share the process, and keep apart by each having a user of its own.
"""

import json

import httpx

from tests.support.serve import wait_for

TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}
STORE_KEY = "the-stores-own-key-0123456789"
CLIENTS = {
    "app": {"max_trust": "trusted", "default_labels": TRUSTED},
    "plain": {"max_trust": "trusted"},
    "partner": {"max_trust": "known"},
    "scraper": {"max_trust": "untrusted"},
    "reader": {"permissions": ["read"]},
    "writer": {"permissions": ["write"], "default_labels": TRUSTED},
    "backup": {"permissions": ["unfiltered"]},
    "bound": {"user": "bound-user", "default_labels": TRUSTED},
    "agent": {"agent": "a1", "default_labels": TRUSTED},
    "other-tenant": {"tenant": "other", "default_labels": TRUSTED},
}
UPSTREAMS = {
    "memories": {"tenants": ["default", "other"]},
    "shadow": {"enforcement": "shadow"},
    "never": {"deliver_inspect": "never"},
    "labelled": {"stored_labels": "trusted"},
    "shared": {"shared": True},
    "lapsing": {"tombstone_seconds": 0.001},
    "open": {"allow_routes": ["GET /v1/events/"]},
    "mapped": {
        "fields": {"owner": "customer", "expiry": "good_until", "origin": "url", "lifecycle": "status"}
    },
}


def key_of(client):
    return f"{client}-key-0123456789abcdef0123456789"


def configuration(store_url, redis_url=None):
    """The config and the environment."""
    variables = {name: name.upper().replace("-", "_") + "_KEY" for name in CLIENTS}
    store = {"kind": "mem0", "url": store_url, "api_key_env": "STORE_KEY", "tenants": ["default"]}
    config = {
        "clients": {name: {"key_env": variables[name], **client} for name, client in CLIENTS.items()},
        "upstreams": {name: {**store, **upstream} for name, upstream in UPSTREAMS.items()},
        **({"redis_url": redis_url} if redis_url else {}),
    }
    return config, {"STORE_KEY": STORE_KEY, **{variables[name]: key_of(name) for name in CLIENTS}}


class Proxied:
    def __init__(self, server, mem0, redis):
        self.server, self.mem0, self.redis = server, mem0, redis
        self._http = httpx.Client()
        self._sdks = {}

    def url(self, upstream="memories"):
        return f"{self.server.url}/proxy/{upstream}"

    def sdk(self, client="app", upstream="memories"):
        if (client, upstream) not in self._sdks:
            self._sdks[client, upstream] = self.mem0.client(self.url(upstream), key_of(client))
        return self._sdks[client, upstream]

    def http(self, method, path, client="app", upstream="memories", headers=None, **options):
        headers = {"X-API-Key": key_of(client), **(headers or {})}
        return self._http.request(method, self.url(upstream) + path, headers=headers, **options)

    def add(self, text, user, client="app", upstream="memories", **options):
        """Store a text as it is, through the proxy, and return its id."""
        return self.sdk(client, upstream).add(text, user_id=user, infer=False, **options)["results"][0]["id"]

    def search(self, user, client="app", upstream="memories", **options):
        options.setdefault("top_k", 50)
        return self.sdk(client, upstream).search("anything", filters={"user_id": user}, **options)["results"]

    def texts(self, user, client="app", upstream="memories", **options):
        return sorted(row["memory"] for row in self.search(user, client, upstream, **options))

    def wait_for_texts(self, user, expected):
        wait_for(lambda: self.texts(user) == sorted(expected), f"the search to give {expected}", 20)

    def reason(self, memory_id, client="app", upstream="memories"):
        """The first reason of a row that isn't `use_now`, or else `None`."""
        return (self.sdk(client, upstream).get(memory_id)["metadata"] or {}).get("memsieve_reason")

    def entry(self, response, stream="ledger", tenant="default"):
        trace_id = response.headers["x-memsieve-trace"]
        for _, fields in self.redis.xrevrange(f"memsieve:{{{tenant}}}:{stream}", count=50):
            if fields.get(b"trace_id") == trace_id.encode():
                return next(json.loads(value) for value in fields.values() if value.startswith(b"{"))
        raise AssertionError(f"{trace_id} is not on the {stream} stream")
