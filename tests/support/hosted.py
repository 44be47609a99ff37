"""One `memsieve serve` before the fakes of Pinecone and Zep, with the clients of `proxied.py`."""

from tests.support.proxied import Proxied, configuration

VARIANTS = {
    "": {},
    "-shadow": {"enforcement": "shadow"},
    "-lapsing": {"tombstone_seconds": 0.001},
    "-mapped": {"fields": {"text": "note", "owner": "customer"}},
}


def hosted_configuration(urls, redis_url):
    """`urls` gives each kind's store. Its upstreams are named `KIND`, `KIND-shadow` and so on."""
    config, env = configuration("", redis_url)
    store = {"api_key_env": "STORE_KEY", "tenants": ["default"]}
    config["upstreams"] = {
        kind + suffix: {"kind": kind, "url": url, **store, **variant}
        for kind, url in urls.items()
        for suffix, variant in VARIANTS.items()
    }
    return config, env


class Hosted(Proxied):
    def __init__(self, server, redis):
        super().__init__(server, None, redis)

    def operate(self, action, **body):
        headers = {"Authorization": f"Bearer {self.server.operator_key}"}
        response = self._http.post(f"{self.server.url}/v1/{action}", json=body, headers=headers, timeout=60)
        assert response.status_code == 200, response.text
        return response.json()

    def forget_deliveries(self):
        """Or a text that one test was given unverified would stay so when the next test writes it."""
        for key in self.redis.scan_iter("*note*"):
            self.redis.delete(key)
