"""Whatever a store answers, and whatever a caller sends, no memory leaves unjudged."""

import gzip
import json

import httpx
import pytest

from tests.support.scripted import ScriptedServer
from tests.support.serve import free_port, serve
from tests.support.services import RedisServer

SEARCH = "/v3/memories/search/"
ASK = {"query": "q", "filters": {"user_id": "u"}}
ROW = {"id": "m1", "memory": "zanzibar", "user_id": "u"}
LIMITS = {"reply_bytes": 200_000, "candidates": 1500, "text_chars": 1000, "upstream_seconds": 0.5}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with ScriptedServer() as store:
        upstreams = {
            "m": {"kind": "mem0", "url": store.url},
            "dead": {"kind": "mem0", "url": f"http://127.0.0.1:{free_port()}"},
        }
        with serve(tmp_path_factory.mktemp("faults"), {"upstreams": upstreams, "limits": LIMITS}) as server:
            with httpx.Client(base_url=f"{server.url}/proxy/m") as client:
                yield store, client
            assert "Traceback" not in server.log
            assert "internal error" not in server.log


@pytest.fixture
def store(stack):
    stack[0].clear()
    return stack[0]


@pytest.fixture
def client(stack):
    return stack[1]


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<html>zanzibar</html>", "malformed"),
        (b'{"results": [{"id": "m1", "memory": "zanzibar"', "truncated"),
        (b'{"results": [{"id": "m1", "memory": "zanzibar\xff"}]}', "UTF-8"),
        (b"", "truncated"),
        ("zanzibar", "got `str`"),
        ({"memories": [ROW]}, "no `results`"),
        ({"results": None}, "got `null`"),
        ({"results": ["zanzibar"]}, "got `str`"),
        ({"results": [{"memory": "zanzibar"}]}, "no `id`"),
        ({"results": [{"id": "m1", "content": "zanzibar"}]}, "no text"),
        ({"results": [{**ROW, "memory": ["zanzibar"]}]}, "no text"),
        ({"results": [{**ROW, "metadata": '{"expires_at": 1}'}]}, "`metadata`"),
        ({"results": [{**ROW, "metadata": nested(70)}]}, "limits.nesting"),
        (b'{"results": [' + b"[" * 100_000, "nested too deeply"),
        ({"results": [ROW] * 1501}, "limits.candidates"),
        ({"results": [{**ROW, "memory": "zanzibar" * 30_000}]}, "limits.reply_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_cant_be_understood_is_502(store, client, body, cause):
    store.answer(body)
    response = client.post(SEARCH, json=ASK)
    assert response.status_code == 502
    assert cause.lower() in response.json()["detail"].lower()
    assert "zanzibar" not in response.text


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"half": True}, 502, "broke off"),
        ({"drop": True}, 502, "broke off"),
        ({"half": True, "hang": True}, 504, "limits.upstream_seconds"),
        ({"hang": True}, 504, "limits.upstream_seconds"),
        ({"status": 307, "headers": {"location": "/elsewhere"}}, 502, "redirect"),
        ({"status": 500}, 500, "answered 500"),
        ({"headers": {"content-encoding": "gzip"}}, 502, "broke off"),
    ],
)
def test_a_failure_is_never_an_empty_result(store, client, options, status, cause):
    store.answer({"results": [ROW]}, **options)
    response = client.post(SEARCH, json=ASK)
    assert response.status_code == status
    assert cause.lower() in response.json()["detail"].lower()
    assert "zanzibar" not in response.text
    assert len(store.requests) == 1


def test_a_dead_upstream_is_named(client):
    response = client.post(str(client.base_url).replace("/m/", "/dead") + SEARCH, json=ASK)
    assert response.status_code == 502
    assert "'dead' can't be reached: Connection refused" in response.json()["detail"]


def test_the_stores_own_errors_pass(store, client):
    store.answer(
        {"detail": "Slow down", "debug": ROW}, 429, headers={"Retry-After": "7", "X-Row": "zanzibar"}
    )
    response = client.post(SEARCH, json=ASK)
    assert (response.status_code, response.json()) == (429, {"detail": "Slow down"})
    assert response.headers["retry-after"] == "7"
    assert "x-row" not in response.headers


def test_a_refill_that_fails_is_a_failure(store, client):
    store.answer({"results": [{**ROW, "id": f"m{n}", "user_id": "other"} for n in range(13)]})
    store.answer({"detail": "down"}, 503)
    assert client.post(SEARCH, json=ASK).status_code == 503


def test_refill_is_bounded_by_calls_and_by_the_stores_limit(store, client):
    def foreign_rows(request):
        return {"results": [{**ROW, "id": f"m{n}", "user_id": "other"} for n in range(request.json["top_k"])]}

    for top_k, asked in ((1, [4, 16, 64]), (400, [500, 1000]), (1000, [1000])):
        store.clear()
        for _ in asked:
            store.answer(foreign_rows)
        assert client.post(SEARCH, json={**ASK, "top_k": top_k}).json() == {"results": []}
        assert [request.json["top_k"] for request in store.requests] == asked


def test_compressed_replies_are_read_and_bounded_by_their_real_size(store, client):
    gzipped = {"headers": {"content-encoding": "gzip", "etag": "abc"}}
    store.answer(gzip.compress(json.dumps({"results": [ROW]}).encode()), **gzipped)
    response = client.post(SEARCH, json=ASK)
    assert response.json()["results"][0]["memory"] == "[unverified] zanzibar"
    assert "etag" not in response.headers
    store.answer(gzip.compress(b" " * 50_000_000), **gzipped)
    assert "limits.reply_bytes" in client.post(SEARCH, json=ASK).json()["detail"]


def test_unknown_parts_of_an_envelope_are_dropped(store, client):
    store.answer({"results": [], "count": 3, "context": "zanzibar", "more": [ROW], "relations": [ROW]})
    assert client.post(SEARCH, json=ASK).json() == {"results": [], "count": 3, "relations": []}


def test_odd_rows_dont_fail_the_others(store, client):
    rows = [
        {"id": 1, "memory": None, "metadata": None, "score": None},
        {"id": "long", "memory": "z" * 1001},
        {"id": "date", "memory": "a", "expiration_date": "soon", "score": 1.7},
        {"id": "replaced", "memory": "b", "replaced_by": "date", "score": 0.02},
    ]
    store.answer({"results": rows})
    found = client.post(SEARCH, json=ASK).json()["results"]
    assert [(row["id"], row["metadata"]["memsieve_reason"], row["score"]) for row in found] == [
        (1, "blank", None),
        ("date", "unreadable_date", 1.7),
        ("replaced", "superseded", 0.02),
    ]


def test_a_linked_delete_takes_the_memory_that_was_replaced(store, client):
    store.answer({"message": "Deleted", "cascade_count": 1})
    assert client.delete("/v1/memories/newer/?delete_linked=true").json()["cascade_count"] == 1
    store.answer({"results": [{**ROW, "replaced_by": "newer"}]})
    assert client.post(SEARCH, json=ASK).json() == {"results": []}


def test_a_tombstone_names_a_uuid_as_the_store_spells_it(store, client):
    memory_id = "0f5873bd-7623-49b5-9a8f-ba3a40094326"
    store.answer({"message": "Deleted"})
    client.delete(f"/memories/{memory_id.upper()}")
    store.answer({"results": [{**ROW, "id": memory_id}]})
    assert client.post(SEARCH, json=ASK).json() == {"results": []}


def test_an_add_reveals_no_older_memory(store, client):
    merged = {"id": "older", "memory": "zanzibar and tea", "event": "UPDATE", "previous_memory": "zanzibar"}
    store.answer({"results": [merged, {"id": "new", "memory": "tea", "event": "ADD"}], "relations": [ROW]})
    write = {"messages": [{"role": "user", "content": "tea"}], "user_id": "w", "metadata": {"origin": "web"}}
    response = client.post("/memories", json=write)
    assert [row["memory"] for row in response.json()["results"]] == ["[withheld]", "tea"]
    assert "zanzibar" not in response.text
    store.answer({"results": [{"id": "older", "memory": "zanzibar and tea", "user_id": "w"}]})
    assert client.post("/search", json={"query": "q"}).json() == {"results": []}


@pytest.mark.parametrize(
    ("options", "kept"), [({"drop": True}, 0), ({"status": 500}, 0), ({"status": 400}, 1)]
)
def test_an_untrusted_write_of_unknown_outcome_keeps_its_quarantine(store, client, options, kept):
    user = f"q{options}"
    store.answer({"detail": "no"}, **options)
    write = {"messages": [{"role": "user", "content": "x"}], "user_id": user, "metadata": {"origin": "web"}}
    assert client.post("/memories", json=write).is_error
    store.answer({"results": [{**ROW, "user_id": user}]})
    assert len(client.post("/search", json={"query": "q"}).json()["results"]) == kept


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (SEARCH, b'{"query": ', 400, "not valid JSON"),
        (SEARCH, b"[]", 400, "JSON object"),
        (SEARCH, b'{"query": "q", "top_k": 1e999}', 400, "number"),
        (SEARCH, json.dumps(nested(70)).encode(), 400, "limits.nesting"),
        (SEARCH, b'{"query": "q", "fields": "memory"}', 400, "`fields`"),
        ("/memories", b'{"messages": 3}', 400, "`messages`"),
        ("/memories", b'{"messages": "x", "metadata": []}', 400, "`metadata`"),
        ("/memories", json.dumps({"messages": "z" * 1001}).encode(), 413, "limits.text_chars"),
        ("/v2/entities/user/u%2Fprofile/", b"", 400, "slash"),
        ("/v1/memories/%2e%2e/", b"", 400, "`..`"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(store, client, path, body, status, cause):
    response = client.request("POST" if body else "GET", path, content=body)
    assert response.status_code == status
    assert cause.lower() in response.json()["detail"].lower()
    assert store.requests == []


def test_no_entry_no_release_and_no_change(scripted, tmp_path):
    scripted.always({"results": [ROW]})
    with RedisServer() as redis:
        config = {"redis_url": redis.url, "upstreams": {"m": {"kind": "mem0", "url": scripted.url}}}
        with serve(tmp_path, config) as server, httpx.Client(base_url=f"{server.url}/proxy/m") as client:
            assert client.post(SEARCH, json=ASK).status_code == 200
            with redis.client() as admin:
                admin.config_set("maxmemory", 1)
                scripted.clear()
                refused = [
                    client.post(SEARCH, json=ASK),
                    client.post("/memories", json={"messages": "x", "user_id": "u"}),
                    client.delete("/memories/m1"),
                ]
                admin.config_set("maxmemory", 0)
            assert [(one.status_code, "retry-after" in one.headers) for one in refused] == [(503, True)] * 3
            assert "zanzibar" not in refused[0].text
            assert [request.path for request in scripted.requests] == [SEARCH]
            assert client.post(SEARCH, json=ASK).status_code == 200
