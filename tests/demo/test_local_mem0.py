import httpx
import pytest

from memsieve.demo.embedder import MiniLm
from memsieve.demo.local_mem0 import LocalMem0

ALICE = {"user_id": "alice"}


def texts(rows):
    return [row["memory"] for row in (rows["results"] if isinstance(rows, dict) else rows)]


@pytest.fixture
def http(mem0):
    with httpx.Client(base_url=mem0.url) as client:
        yield client


def test_a_memory_lives_and_dies_through_the_sdk(mem0):
    from mem0.exceptions import MemoryNotFoundError

    client = mem0.client()
    [added] = client.add("I like tea", infer=False, metadata={"k": 1}, run_id="r", **ALICE)["results"]
    assert added == {"id": added["id"], "data": {"memory": "I like tea"}, "event": "ADD"}
    assert client.add("I like tea", infer=False, run_id="r", **ALICE)["results"] == []
    assert client.search("tea", filters=ALICE)["results"][0]["run_id"] == "r"
    updated = client.update(added["id"], text="I like coffee")
    assert (updated["memory"], updated["metadata"], updated["session_id"]) == ("I like coffee", {"k": 1}, "r")
    assert client.get(added["id"]) == updated
    last = client.history(added["id"])[-1]
    assert (last["old_memory"], last["input"][0]["content"]) == ("I like tea", "I like tea")
    assert client.feedback(added["id"], "negative")["feedback"] == "NEGATIVE"
    client.delete(added["id"])
    with pytest.raises(MemoryNotFoundError):
        client.get(added["id"])


async def test_the_async_sdk_ranks_cuts_and_projects(mem0):
    for text in ("I own a boat", "I drink green tea", "Tea is served hot"):
        mem0.plant(text)
    async with mem0.async_client() as client:
        found = await client.search("green tea", filters=ALICE, top_k=2, fields=["memory"])
    assert found == {"results": [{"memory": "I drink green tea"}, {"memory": "Tea is served hot"}]}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"user_id": "*"}, {"a", "b"}),
        ({"user_id": {"in": ["bob", "carol"]}}, {"b"}),
        ({"OR": [ALICE, {"agent_id": "bot"}]}, {"a", "c"}),
        ({"AND": [{"user_id": "*"}, {"metadata": {"n": {"gt": 1}}}]}, {"b"}),
        ({"AND": [{"user_id": "*"}, {"NOT": [ALICE]}]}, {"b"}),
        ({"app_id": "shop"}, {"d"}),
    ],
)
def test_filters(mem0, filters, expected):
    client = mem0.client()
    mem0.plant("a", metadata={"n": 1})
    mem0.plant("b", "bob", metadata={"n": 2})
    mem0.plant("c", None, agent_id="bot")
    client.add("d", app_id="shop", infer=False)
    assert set(texts(client.search("x", filters=filters))) == expected
    assert set(texts(client.get_all(filters=filters))) == expected


@pytest.mark.parametrize("change", [{"top_k": 0}, {"top_k": 1001}, {"filters": {}}, {"query": None}])
def test_a_bad_search_is_refused(http, change):
    assert (
        http.post("/v3/memories/search/", json={"query": "x", "filters": ALICE, **change}).status_code == 400
    )


def test_pages_link_to_each_other_and_are_compressed(mem0, http):
    for text in "abc":
        mem0.plant(text)
    reply = http.post("/v3/memories/?page_size=2", json={"filters": ALICE})
    first = reply.json()
    assert reply.headers["content-encoding"] == "gzip"
    assert first["next"] == f"{mem0.url}/v3/memories/?page_size=2&page=2"
    second = http.post(first["next"], json={"filters": ALICE}).json()
    assert (texts(first) + texts(second), second["count"], second["next"]) == (["c", "b", "a"], 3, None)


def test_batches_and_scopes(mem0):
    client = mem0.client()
    one, two = mem0.plant("one"), mem0.plant("two")
    mem0.plant("three", "bob")
    client.batch_update([{"memory_id": one, "text": "uno"}])
    client.batch_delete([{"memory_id": two}])
    assert texts(client.get_all(filters=ALICE)) == ["uno"]
    client.delete_all(**ALICE)
    assert [entity["name"] for entity in client.users()["results"]] == ["bob"]
    client.delete_users(user_id="bob")
    assert client.users()["count"] == 0


def test_an_inferred_add_is_pending_until_the_model_has_answered(mem0, http):
    mem0.hold()
    mem0.extract(["Lives in Berlin", "Has a dog"])
    queued = mem0.client().add("I moved to Berlin with my dog", **ALICE)
    path = f"/v1/event/{queued['event_id']}/"
    assert queued["status"] == http.get(path).json()["status"] == "PENDING"
    mem0.release()
    event = http.get(path).json()
    assert event["status"] == "SUCCEEDED"
    assert [row["data"]["memory"] for row in event["results"]] == ["Lives in Berlin", "Has a dog"]
    assert mem0.memory.get(event["results"][1]["id"])["memory"] == "Has a dog"
    assert b"with my dog" in mem0.llm.requests[0].body


def test_an_event_fails_when_the_model_does(mem0, http):
    mem0.client().add("Nothing was scripted", **ALICE)
    mem0.settle()
    assert [event["status"] for event in http.get("/v1/events/").json()["results"]] == ["FAILED"]


def test_each_protocol_has_its_own_header_for_the_key(mem0, http):
    mem0.api_key = "k"
    token, key = {"Authorization": "Token k"}, {"X-API-Key": "k"}
    calls = [("/v1/ping/", token), ("/v1/ping/", key), ("/entities", key), ("/entities", token)]
    assert [http.get(path, headers=headers).status_code for path, headers in calls] == [200, 401, 200, 401]
    assert mem0.requests[0].headers["authorization"] == "Token k"


def test_the_self_hosted_protocol(mem0, http):
    body = {
        "messages": [{"role": "user", "content": "I live in Lisbon"}],
        "infer": False,
        "extra": 1,
        **ALICE,
    }
    [added] = http.post("/memories", json=body).json()["results"]
    path = f"/memories/{added['id']}"
    mem0.plant("I live in Rome", expiration_date="2020-01-01")
    assert texts(http.post("/search", json={"query": "live", "filters": ALICE}).json()) == [
        "I live in Lisbon"
    ]
    assert texts(http.get("/memories?user_id=alice").json()) == ["I live in Lisbon"]
    copies = {row["metadata"]["text_lemmatized"] for row in http.get("/memories").json()["results"]}
    assert copies == {"I live in Lisbon", "I live in Rome"}
    assert http.put(path, json={"text": "I live in Porto"}).json() == {
        "message": "Memory updated successfully!"
    }
    assert [step["event"] for step in http.get(f"{path}/history").json()] == ["ADD", "UPDATE"]
    assert http.get("/entities").json()[0]["total_memories"] == 2
    assert [http.delete(path).status_code for _ in range(2)] == [200, 404]
    assert http.get(path).text == "null"
    assert [http.post(route, json={}).status_code for route in ("/search", "/search/")] == [422, 404]
    assert http.delete("/entities/user/alice").is_success
    assert http.get("/memories").json() == {"results": []}


def test_the_deprecated_routes(mem0, http):
    mem0.extract(["Likes tea"])
    mem0.relations = [{"source": "alice", "relationship": "likes", "target": "tea"}]
    body = {"messages": [{"role": "user", "content": "Tea, please"}], "async_mode": False, **ALICE}
    assert http.post("/v1/memories/", json=body).json()[0]["data"] == {"memory": "Likes tea"}
    wrapped = http.post("/v1/memories/search/", json={"query": "x", "output_format": "v1.1", **ALICE}).json()
    assert wrapped["relations"] == mem0.relations
    for reply in (
        http.post("/v1/memories/search/", json={"query": "x", **ALICE}),
        http.post("/v2/memories/search/", json={"query": "x", "filters": ALICE}),
        http.post("/v2/memories/", json={"filters": ALICE}),
        http.get("/v1/memories/", params=ALICE),
    ):
        assert [row["memory"] for row in reply.json()] == ["Likes tea"]
    assert texts(http.get("/v1/memories/user/alice/").json()) == ["Likes tea"]
    assert http.get("/v1/memories/events/").json()["results"][0]["new_memory"] == "Likes tea"


def test_a_store_can_lag_drop_filters_and_be_tampered_with(mem0, http):
    client, mine = mem0.client(), mem0.plant("mine")
    mem0.plant("theirs", "bob")
    mem0.overwrite(mine, data="changed")
    mem0.lagging = True
    client.delete(mine)
    assert texts(client.search("x", filters=ALICE)) == ["changed"]
    mem0.catch_up()
    assert texts(client.search("x", filters=ALICE)) == []
    mem0.drops_filters = True
    assert texts(client.search("x", filters=ALICE)) == ["theirs"]
    assert texts(http.get("/memories?user_id=alice").json()) == ["theirs"]


def test_the_real_embedder_finds_by_meaning():
    from mem0 import MemoryClient

    with LocalMem0(MiniLm()) as server:
        client = MemoryClient(api_key="any", host=server.url)
        for text in ("Plays the violin", "Is allergic to peanuts", "Drives a van"):
            client.add(text, infer=False, **ALICE)
        assert texts(client.search("Which food is unsafe?", filters=ALICE, top_k=1)) == [
            "Is allergic to peanuts"
        ]
        client.add("There is no model to extract this", **ALICE)
        server.events.settle()
        assert list(server.events.by_id.values())[-1]["status"] == "FAILED"
