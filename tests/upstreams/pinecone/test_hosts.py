"""The data plane can't go around the proxy, and the proxy goes only where Pinecone or the config says."""

import httpx
import pytest
from pinecone import Pinecone, PineconeError, RetryConfig

from memsieve.config.settings import UpstreamSettings
from memsieve.upstreams.hosts import Hosts
from memsieve.upstreams.routes import ShapeError
from tests.support.proxied import STORE_KEY, key_of
from tests.support.serve import serve

QUERY = {"topK": 1, "vector": [1, 0], "includeMetadata": True}


@pytest.mark.parametrize("upstream", ["pinecone", "pinecone-shadow"])
@pytest.mark.parametrize("version", ["2025-04", "2026-07"])
@pytest.mark.parametrize(
    "call",
    [
        "GET /indexes",
        "GET /indexes/NAME",
        "PATCH /indexes/NAME",
        "POST /indexes",
        "POST /indexes/create-for-model",
    ],
)
def test_no_reply_of_the_control_plane_names_a_data_host(hosted, pinecone, name, upstream, version, call):
    method, path = call.replace("NAME", name).split()
    if method != "POST":
        pinecone.create(name)
    headers = {"X-Pinecone-Api-Version": version}
    response = hosted.http(method, path, upstream=upstream, headers=headers, json={"name": name})
    assert f'"host":"{hosted.url(upstream)}/idx/{name}"' in response.text
    assert pinecone.indexes[name].url.removeprefix("http://") not in response.text


def test_a_proxy_with_no_dot_in_its_name_still_gives_a_host_that_the_sdk_takes(hosted, store, name):
    headers = {"Host": "memsieve:8700", "X-Forwarded-Proto": "https"}
    host = hosted.http("GET", f"/indexes/{name}", upstream="pinecone", headers=headers).json()["host"]
    assert host == f"https://memsieve:8700/proxy/pinecone/idx/{name}.index"
    Pinecone(api_key="k", host=hosted.url("pinecone")).Index(host=host).close()
    store.put("a", text="Tea")
    assert hosted.http("POST", f"/idx/{name}.index/query", upstream="pinecone", json=QUERY).json()["matches"]


def test_a_caller_cant_name_the_host(hosted, store, scripted):
    address = scripted.url.removeprefix("http://")
    for segment, status in [(address, 400), (f"x@{address}", 400), ("unknown", 404), ("..", 403)]:
        assert (
            hosted.http("POST", f"/idx/{segment}/query", upstream="pinecone", json=QUERY).status_code
            == status
        )
    assert scripted.requests == []


def test_the_host_is_learnt_once_and_again_when_the_index_is_made_anew(post, pinecone, store, name):
    store.put("old", text="Tea")
    assert [post("/query", QUERY).status_code for _ in range(3)] == [200] * 3
    assert len(pinecone.requests) == 1
    pinecone.create(name).put("new", text="Coffee")
    store.failing["/query"] = 404
    assert post("/query", QUERY).status_code == 404
    assert post("/query", QUERY).json()["matches"][0]["id"] == "new"
    store.close()


def test_a_host_in_the_config_needs_no_control_plane_and_a_callers_key_is_forwarded(
    tmp_path, pinecone, store
):
    store.put("a", text="Tea")
    upstream = {
        "kind": "pinecone",
        "url": pinecone.url,
        "fields": {"text": "text"},
        "hosts": {"own": store.url},
    }
    with serve(tmp_path, {"upstreams": {"p": upstream}}) as server:
        url = f"{server.url}/proxy/p/idx/own/query"
        assert httpx.post(url, json=QUERY, headers={"Api-Key": "wrong"}).status_code == 401
        (match,) = httpx.post(url, json=QUERY, headers={"Api-Key": STORE_KEY}).json()["matches"]
    assert (match["metadata"]["text"], pinecone.requests) == ("[unverified] Tea", [])


@pytest.mark.parametrize("host", ["http://127.0.0.1:1", "user@localhost", "localhost?x", "ftp://localhost"])
def test_a_learnt_host_must_be_plain_and_keep_tls(host):
    hosts = Hosts("p", UpstreamSettings("pinecone", "https://localhost"), frozenset(["api-key"]))
    with pytest.raises(ShapeError):
        hosts.learn("docs", {}, host)


def test_a_host_that_was_learnt_with_one_key_is_not_used_with_another():
    hosts = Hosts("p", UpstreamSettings("pinecone", "https://localhost"), frozenset(["api-key"]))
    hosts.learn("docs", {"api-key": "one"}, "localhost:1")
    assert [hosts.known("docs", {"api-key": key}) for key in ("one", "two")] == ["https://localhost:1", None]


def test_grpc_fails_closed(hosted, store, name):
    store.put("a", text="Tea")
    options = {"grpc_scheme": "http", "retry_config": RetryConfig(max_retries=0), "timeout": 5}
    client = Pinecone(api_key=key_of("app"), host=hosted.url("pinecone"), **options)
    with pytest.raises(PineconeError):
        client.index(name, grpc=True).query(vector=[1.0, 0.0], top_k=1)
    assert store.requests == []
