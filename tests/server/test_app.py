"""The server's part of a proxied request. What the proxy makes of it is tested in tests/upstreams."""

import json
import signal
import subprocess

import pytest

from tests.support.scripted import ScriptedServer
from tests.support.serve import KEYS, MEMSIEVE, environment, serve
from tests.support.services import RedisServer

SEARCH = "/proxy/m/v3/memories/search/"
QUERY = {"query": "tea", "filters": {"user_id": "u"}}
ROWS = {"results": [{"id": "1", "memory": "Likes tea", "user_id": "u"}]}


@pytest.fixture(scope="module")
def store():
    with ScriptedServer() as store:
        store.always(ROWS)
        yield store


@pytest.fixture(scope="module")
def keyless(store, tmp_path_factory):
    config = {"upstreams": {"m": {"kind": "mem0", "url": store.url}}, "limits": {"request_bytes": 500}}
    with serve(tmp_path_factory.mktemp("proxy"), config) as server:
        yield server


def test_a_search_is_governed_and_the_callers_key_forwarded(keyless, store, http):
    reply = http.post(f"{keyless.url}{SEARCH}?a=b%20c", json=QUERY, headers={"authorization": "Token theirs"})
    assert reply.json()["results"][0]["memory"] == "[unverified] Likes tea"
    assert reply.headers["x-memsieve-trace"]
    sent = store.requests[-1]
    assert (sent.path, sent.query) == ("/v3/memories/search/", {"a": ["b c"]})
    assert sent.headers["authorization"] == "Token theirs"


def test_the_operator_key_is_never_forwarded(keyless, store, http):
    for headers in ({"authorization": f"Token {keyless.operator_key}"}, {"x-api-key": keyless.operator_key}):
        assert http.post(keyless.url + SEARCH, json=QUERY, headers=headers).status_code == 200
        assert keyless.operator_key not in repr(store.requests[-1])


def test_a_name_in_a_header_is_utf8(keyless, store, http):
    store.answer({"results": [{"id": "1", "memory": "Likes tea", "user_id": "josé"}]})
    query = {"query": "tea", "filters": {"user_id": "josé"}}
    reply = http.post(keyless.url + SEARCH, json=query, headers={"x-memsieve-user": "josé".encode()})
    assert [row["id"] for row in reply.json()["results"]] == ["1"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"content": b" " * 501}, 413),
        ({"json": QUERY, "headers": {"content-encoding": "br"}}, 415),
        ({"json": QUERY, "headers": {"origin": "https://page.example"}}, 403),
    ],
)
def test_a_refusal_has_the_stores_shape_and_never_reaches_it(keyless, store, http, options, status):
    store.clear()
    reply = http.post(keyless.url + SEARCH, **options)
    assert reply.status_code == status
    assert reply.json()["detail"].startswith("memsieve: ")
    assert store.requests == []


@pytest.mark.parametrize("path", ["/proxy/other/v1/ping/", "/proxy/", "/proxy/%ff/"])
def test_an_unknown_upstream(keyless, http, path):
    assert http.get(keyless.url + path).json()["error"] == "not_found"


def test_a_clients_key_is_swapped_and_readiness_follows_redis(store, tmp_path, http):
    config = {
        "clients": {"app": {"key_env": "APP_KEY"}},
        "upstreams": {"m": {"kind": "mem0", "url": store.url, "api_key_env": "STORE_KEY"}},
    }
    key = {"authorization": f"Token {KEYS['APP_KEY']}"}
    with (
        RedisServer() as redis,
        serve(tmp_path, {**config, "redis_url": redis.url}, {**KEYS, "STORE_KEY": "real"}) as server,
    ):
        assert http.post(server.url + SEARCH, json=QUERY).status_code == 401
        assert http.post(server.url + SEARCH, json=QUERY, headers=key).status_code == 200
        assert store.requests[-1].headers["authorization"] == "Token real"
        assert http.get(f"{server.url}/readyz").status_code == 200
        redis.stop()
        unready = http.get(f"{server.url}/readyz")
        assert (unready.status_code, unready.headers["retry-after"]) == (503, "1")
        assert "127.0.0.1" not in unready.text
        assert http.get(f"{server.url}/healthz").status_code == 200


def test_flags_do_without_a_file_and_ctrl_c_is_a_clean_stop(store, tmp_path, http):
    flags = f"--upstream mem0 --url {store.url} --name m --shadow --listen 127.0.0.1:0".split()
    with subprocess.Popen(
        [*MEMSIEVE, "serve", *flags], cwd=tmp_path, env=environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert json.loads(http.post(url + SEARCH, json=QUERY).text) == ROWS
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
