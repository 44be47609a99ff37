"""Metrics, probes, logs and `traceparent` of real server processes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.metrics import scrape
from tests.support.scripted import ScriptedServer
from tests.support.serve import KEYS, run_cli, serve
from tests.support.services import free_port, wait_until

TRACEPARENT = f"00-{'a1' * 16}-{'b2' * 8}-01"
ROWS = [
    {"id": "row-1", "memory": "Alice drinks green tea", "user_id": "alice"},
    {"id": "row-2", "memory": "Bob takes insulin", "user_id": "bob"},
]
GOVERN = {"query_text": "q", "candidates": [{"external_memory_id": "m", "text": "t"}]}


def call(url, body=None, method="POST", key=KEYS["APP_KEY"], **headers):
    headers = {"x-api-key": key, **headers}
    return httpx.request(method, url, json=body, headers=headers, trust_env=False, verify=False, timeout=30)


def search(server, upstream="memories", **options):
    body = {"query": "what does she drink", "filters": {"user_id": "alice"}}
    return call(f"{server.url}/proxy/{upstream}/v3/memories/search/", body, **options)


def start(folder, store, **config):
    upstream = {"kind": "mem0", "url": store.url}
    config = {
        "monitoring_listen": f"127.0.0.1:{free_port()}",
        "log_format": "json",
        "policy": "policy.yaml",
        "clients": {"app": {"key_env": "APP_KEY"}},
        "upstreams": {"memories": {**upstream, "allow_routes": ["POST /summary"]}, "counted": upstream},
        **config,
    }
    store.always({"results": ROWS})
    (folder / "policy.yaml").write_text("rules: []")
    (folder / "tmp").mkdir()
    return serve(folder, config, {**KEYS, "TMPDIR": str(folder / "tmp")})


def side(server):
    return f"http://{server.config['monitoring_listen']}"


@pytest.fixture(scope="module")
def store():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def server(tmp_path_factory, store):
    with start(tmp_path_factory.mktemp("served"), store) as started:
        yield started


def test_requests_are_counted_and_no_label_is_the_callers_text(server, store):
    assert search(server, "counted").status_code == 200
    assert search(server, "counted", key="wrong").status_code == 401
    assert search(server, "alice").status_code == 404
    assert call(f"{server.url}/proxy/counted/alice/row-1").status_code == 403
    assert call(f"{server.url}/v1/memory/govern", {"alice": 1}).status_code == 400
    store.answer(drop=True)
    assert search(server, "counted").status_code == 502
    found = scrape(server.url)
    assert {
        (one.labels["status"], one.labels["error"]): one.value
        for one in found.matching("requests_total", route="/proxy/counted")
    } == {
        ("200", ""): 1,
        ("401", "unauthorized"): 1,
        ("403", "route_refused"): 1,
        ("502", "upstream_error"): 1,
    }
    assert found.total("requests_total", route="(other)", status="404") == 1
    assert found.total("requests_total", route="/v1/memory/govern", error="invalid_request") == 1
    assert found.total("added_latency_seconds_count", route="/proxy/counted") == 1
    assert found.total("verdicts_total", upstream="counted") == 2
    assert found.total("verdicts_total", upstream="counted", verdict="do_not_use", reason="wrong_owner") == 1
    assert found.total("upstream_calls_total", upstream="counted", outcome="failed") == 1
    assert (found.total("upstream_up", upstream="counted"), found.total("ledger_up")) == (0, 1)
    assert [word for word in ("alice", "bob", "row-1", "tea") if word in found.text] == []


def test_the_monitoring_port_serves_nothing_else(server):
    for path in ("/healthz", "/readyz", "/metrics"):
        for url in (server.url, side(server)):
            answers = [
                call(url + path, method=method, key="").status_code for method in ("GET", "HEAD", "POST")
            ]
            assert answers == [200, 200, 405]
    for path in ("/v1/memory/govern", "/openapi.json", "/console", "/proxy/memories/v1/ping/", "/"):
        for method in ("GET", "POST"):
            assert call(side(server) + path, GOVERN, method, server.operator_key).status_code == 404


def test_a_monitoring_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        env = {"MEMSIEVE_MONITORING_LISTEN": f"127.0.0.1:{taken.getsockname()[1]}"}
        done = run_cli(tmp_path, "serve", "--listen", "127.0.0.1:0", env=env)
    assert (done.returncode, "`monitoring_listen`" in done.stderr) == (2, True)


def recorded(server, reply):
    body = {"trace_id": reply.headers["x-memsieve-trace"]}
    explained = call(f"{server.url}/v1/ledger/explain", body, key=server.operator_key)
    return explained.json()["entry"].get("traceparent")


@pytest.mark.parametrize(("sent", "kept"), [(TRACEPARENT, TRACEPARENT), ("Bob takes insulin", None)])
def test_a_valid_traceparent_is_passed_on_and_recorded(server, store, sent, kept):
    reply = search(server, traceparent=sent, tracestate="a=1")
    passed = store.requests[-1].headers
    assert (passed.get("traceparent"), passed.get("tracestate")) == (kept, kept and "a=1")
    assert recorded(server, reply) == kept
    assert recorded(server, call(f"{server.url}/v1/memory/govern", GOVERN, traceparent=sent)) == kept
    assert recorded(server, call(f"{server.url}/proxy/memories/summary", traceparent=sent)) == kept


def test_requests_at_once_keep_their_own_traceparents(server):
    sent = [None if number % 3 == 0 else f"00-{number:032x}-{'b2' * 8}-00" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda one: search(server, **({"traceparent": one} if one else {})), sent)
    assert [recorded(server, reply) for reply in replies] == sent


def test_a_policy_file_that_comes_back_unchanged_ends_the_refusal(server):
    policy = server.folder / "policy.yaml"
    policy.unlink()
    wait_until(lambda: scrape(server.url).total("policy_refused"), "the refusal")
    policy.write_text("rules: []")
    wait_until(lambda: not scrape(server.url).total("policy_refused"), "the reload")
    assert [one.value for one in scrape(server.url).matching("policy_reloads_total")] == [1, 1]


def test_totals_hold_over_workers_their_deaths_and_a_stop(tmp_path, scripted, redis_url):
    with start(tmp_path, scripted, workers=2, redis_url=redis_url) as server:
        children = psutil.Process(server.pid).children()
        workers = [one for one in children if "spawn_main" in " ".join(one.cmdline())]

        def through(worker, ask):
            """Only a worker that runs can accept the connection."""
            (other,) = (one for one in workers if one != worker)
            other.suspend()
            try:
                return ask()
            finally:
                other.resume()

        def retrievals():
            return scrape(side(server)).total("retrievals_total")

        for worker, count in zip(workers, (2, 3), strict=True):
            through(worker, lambda count=count: [search(server).raise_for_status() for _ in range(count)])
        for worker in workers:
            wait_until(lambda worker=worker: through(worker, retrievals) == 5, "each worker to tell of both")

        (tmp_path / "policy.yaml").write_text("rules: 7")
        wait_until(lambda: server.log.count("the last good policy stays") == 2, "both workers to refuse it")
        assert scrape(server.url).total("policy_reloads_total", outcome="refused") == 1

        # With that policy, its successor can't start.
        workers[0].kill()
        wait_until(lambda: scrape(server.url).total("workers") == 1, "the worker to be missed")
        assert retrievals() == 5
        (tmp_path / "policy.yaml").write_text("rules: []")
        wait_until(lambda: scrape(server.url).total("workers") == 2, "its successor")
        search(server).raise_for_status()
        wait_until(lambda: retrievals() == 6, "the count to go on")
    assert list((tmp_path / "tmp").iterdir()) == []
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info", "error"}


def test_while_it_finishes_a_request_a_stopping_server_is_alive_and_not_ready(server, store):
    asked, release = len(store.requests), []
    store.answer(lambda _: wait_until(lambda: release, "the test") and {"results": ROWS})
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(search, server)
        wait_until(lambda: len(store.requests) > asked, "the search to reach the store")
        server.process.terminate()
        wait_until(lambda: call(f"{side(server)}/readyz", method="GET").status_code == 503, "the stop")
        assert call(f"{side(server)}/healthz", method="GET").status_code == 200
        release.append(True)
        assert reply.result().status_code == 200
    assert server.process.wait(30) == 0
    server.start()
