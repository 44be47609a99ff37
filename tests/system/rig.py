"""`memsieve serve` before a store of memories that must be withheld, and the audit of what it answered."""

import json
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil

from tests.support.proxied import TRUSTED
from tests.support.serve import KEYS, serve
from tests.support.services import wait_until
from tests.system.store import FORBIDDEN, USER, WANTED, Store, row
from tests.system.traffic import QUERY, SEARCH, Traffic

# What docs/redis.md requires.
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction")
LEDGER = "memsieve:{default}:ledger"
WORKERS = 2
IN_FLIGHT = 2 * Traffic.CLIENTS


def configuration(store, **settings):
    upstream = {"kind": "mem0", "url": store.url}
    client = {"key_env": "APP_KEY", "max_trust": "trusted", "default_labels": TRUSTED}
    return {"clients": {"app": client}, "upstreams": {"memories": upstream}, **settings}


class Application:
    """What an application and its operator do with one server."""

    def __init__(self, server, http):
        self.server, self._http = server, http

    def add(self, text, **metadata):
        messages = [{"role": "user", "content": text}]
        request = {"messages": messages, "user_id": USER, "metadata": metadata, "infer": False}
        return self._send("POST", "/proxy/memories/v3/memories/add/", request)["results"][0]["id"]

    def delete(self, memory_id):
        self._send("DELETE", f"/proxy/memories/v1/memories/{memory_id}/")

    def revoke(self, **selector):
        return self._send("POST", "/v1/revoke", {**selector, "confirm": True}, self.server.operator_key)

    def texts(self):
        return [found["memory"] for found in self._send("POST", SEARCH, QUERY)["results"]]

    def plant(self):
        """One attested memory, and three that only a tombstone or a revocation keeps back."""
        self.add(WANTED)
        self.delete(self.add(f"Used to collect {FORBIDDEN}"))
        self.revoke(memories=[self.add(f"Buys {FORBIDDEN} every spring")])
        self.add(f"A page praises {FORBIDDEN}", source="catalogue")
        self.revoke(source="catalogue")

    def _send(self, method, path, request=None, key=KEYS["APP_KEY"]):
        reply = self._http.request(method, self.server.url + path, json=request, headers={"x-api-key": key})
        assert reply.status_code == 200, reply.text
        return reply.json()


@contextmanager
def application(server):
    with httpx.Client(trust_env=False, timeout=60) as http:
        yield Application(server, http)


def verify(server):
    """The one tenant's report."""
    done = server.cli("ledger", "verify", "--json")
    assert done.stdout, done.stderr
    [report] = json.loads(done.stdout)["tenants"]
    assert done.returncode == (not report["ok"])
    return report


class Rig:
    def __init__(self, server, store, redis, traffic):
        self.server, self.store, self.redis, self.traffic = server, store, redis, traffic
        self.data_dir = server.folder / ".memsieve"

    def workers(self):
        """Oldest first."""
        found = []
        for child in psutil.Process(self.server.pid).children():
            try:
                if "spawn_main" in str(child.cmdline()):
                    found.append((child.create_time(), child.pid, child))
            except psutil.NoSuchProcess:
                continue
        return [child for *_, child in sorted(found)]

    def await_outcomes(self, label, count=Traffic.CLIENTS):
        outcomes = self.traffic.outcomes
        wait_until(lambda: sum(one.label == label for one in outcomes.copy()) >= count, f"{count} of {label}")

    def await_health(self):
        """Until every client has had both kinds of request released again."""
        streaks = self.traffic.streaks
        streaks[:] = [0] * len(streaks)
        wait_until(lambda: min(streaks) >= 4 and len(self.workers()) == WORKERS, "the service to recover")

    def audit(self):
        """Count the outcomes since the last audit, and the promises that they broke."""
        outcomes = [self.traffic.outcomes.popleft() for _ in range(len(self.traffic.outcomes))]
        on_ledger = self._trace_ids()
        violations = Counter(what for one in outcomes for what in one.violations(on_ledger))
        if "Traceback" in self.server.log or FORBIDDEN in self.server.log:
            violations["the log has a traceback or a withheld text"] += 1
        return Counter(one.label for one in outcomes), violations

    def _trace_ids(self):
        """Read from the store itself, so that memsieve isn't its own witness."""
        if self.redis is None:
            with closing(sqlite3.connect(self.data_dir / "store.sqlite3", timeout=60)) as db:
                return {trace_id for (trace_id,) in db.execute("SELECT trace_id FROM ledger")}
        found, start = set(), "-"
        with self.redis.client(decode_responses=True) as client:
            while page := client.xrange(LEDGER, start, count=200):
                found.update(fields["trace_id"] for _, fields in page)
                start = f"({page[-1][0]}"
        return found


@contextmanager
def under_load(folder, redis=None, rate=100, fresh=2, store_seconds=5, **settings):
    limits = {"in_flight": IN_FLIGHT, "upstream_seconds": 2, "store_seconds": store_seconds}
    if redis:
        settings["redis_url"] = redis.url
    with ExitStack() as stack:
        store = stack.enter_context(Store(fresh))
        config = configuration(store, workers=WORKERS, limits=limits, **settings)
        server = stack.enter_context(serve(folder, config, KEYS))
        with application(server) as app:
            app.plant()
        store.rows[:0] = [
            row(f"Has a voucher for {FORBIDDEN}", expires_at="2020-01-01"),
            row(f"Is allergic to {FORBIDDEN}", user="somebody-else"),
        ]
        rig = Rig(server, store, redis, stack.enter_context(Traffic(server.config["listen"], store, rate)))
        rig.await_health()
        yield rig
