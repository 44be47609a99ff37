"""The real SDK and the real Mem0 library, with memsieve between them."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from mem0.exceptions import AuthenticationError, MemoryNotFoundError

from tests.support.proxied import STORE_KEY, TRUSTED, key_of
from tests.support.serve import serve

EXPIRED = {"expires_at": "2020-01-01"}


def searches(mem0):
    return [call.json for call in mem0.requests if "search" in call.path]


def test_the_main_job(mem0, redis_server, redis_url, tmp_path):
    config = {"redis_url": redis_url, "upstreams": {"memories": {"kind": "mem0", "url": mem0.url}}}
    mem0.api_key = "the-users-own-key"
    with serve(tmp_path, config) as server:
        client = mem0.client(host=f"{server.url}/proxy/memories")
        client.add("Ships to depot 4", user_id="alice", infer=False, metadata=TRUSTED)
        mem0.plant("Prefers email")
        stale = mem0.plant("Has a voucher for March", metadata=EXPIRED)
        rows = client.search("depot", filters={"user_id": "alice"})["results"]

    assert [row["memory"] for row in rows] == ["Ships to depot 4", "[unverified] Prefers email"]
    with redis_server.client() as redis:
        (entry,) = [
            fields
            for _, fields in redis.xrange("memsieve:{default}:ledger")
            if b"admissions" in fields[b"entry"]
        ]
        ((_, prompt),) = redis.xrange("memsieve:{default}:prompts")
    verdicts = {one["memory_id"]: one["verdict"] for one in json.loads(entry[b"entry"])["admissions"]}
    assert verdicts == {rows[0]["id"]: "use_now", rows[1]["id"]: "inspect_before_use", stale: "do_not_use"}
    assert prompt[b"trace_id"] == entry[b"trace_id"]
    assert b"Ships to depot 4" in b"".join(prompt.values())
    assert b"voucher" not in b"".join(prompt.values())
    for word in (b"depot", b"email", b"voucher", b"the-users-own-key"):
        assert word not in b"".join(entry.values())


def test_each_verdict_in_a_search(proxy, mem0, user):
    usable = proxy.add("one two three", user)
    proxy.add("one two", user, metadata={"evidence_requirement": "rehydrate_before_use", "topic": "billing"})
    mem0.plant("one", user)
    mem0.plant("expired", user, metadata=EXPIRED)
    direct = mem0.client().search("one two three", filters={"user_id": user})["results"]
    full, pointer, marked = proxy.sdk().search("one two three", filters={"user_id": user})["results"]

    assert full == direct[0]
    assert full["id"] == usable
    assert pointer["memory"].startswith("[rehydrate]")
    assert "one two" not in json.dumps(pointer)
    assert pointer["metadata"]["topic"] == "billing"
    assert pointer["score"] == direct[1]["score"]
    keys = {"memsieve_verdict": "inspect_before_use", "memsieve_reason": "unverified"}
    assert marked == {**direct[2], "memory": "[unverified] one", "metadata": keys}


def test_the_async_client(proxy, mem0, user):
    async def use():
        client = mem0.async_client(proxy.url(), key_of("app"))
        added = await client.add("Likes tea", user_id=user, infer=False)
        mem0.plant("Gone", user, metadata=EXPIRED)
        found = await client.search("tea", filters={"user_id": user})
        await client.delete(added["results"][0]["id"])
        return found["results"], (await client.get_all(filters={"user_id": user}))["results"]

    found, listed = asyncio.run(use())
    assert [row["memory"] for row in found] == ["Likes tea"]
    assert [row["memory"] for row in listed] == ["[withheld]"]


@pytest.mark.parametrize(("withheld", "calls"), [(3, 1), (12, 2), (40, 3)])
def test_a_search_is_refilled(proxy, mem0, user, withheld, calls):
    for number in range(withheld):
        mem0.plant(f"depot depot {number}", user, metadata=EXPIRED)
    for number in range(5):
        mem0.plant(f"other matter {number}", user)
    direct = mem0.client().search("depot", filters={"user_id": user}, top_k=100)["results"]
    mem0.requests.clear()

    rows = proxy.sdk().search("depot", filters={"user_id": user}, top_k=3)["results"]

    expected = [row["score"] for row in direct if row["memory"].startswith("other")][:3]
    assert [row["score"] for row in rows] == expected
    assert len(searches(mem0)) == calls


def test_spare_rows_are_neither_delivered_nor_recorded(proxy, mem0, user):
    for number in range(6):
        mem0.plant(f"fact {number}", user)
    response = proxy.http("POST", "/search", json={"query": "x", "filters": {"user_id": user}, "top_k": 2})
    assert len(response.json()["results"]) == len(proxy.entry(response)["admissions"]) == 2


def test_when_all_is_withheld_the_result_is_empty(proxy, mem0, user):
    mem0.plant("old", user, metadata=EXPIRED)
    assert proxy.sdk().search("old", filters={"user_id": user}) == {"results": []}


def test_the_most_trusted_twin_stays(proxy, mem0, user):
    attested = proxy.add("Ships to depot 4", user)
    mem0.plant("Ships to depot 4", user)
    mem0.plant("Ships  to depot 4\n", user)
    mem0.plant("Ships to depot 40", user)
    rows = proxy.search(user, top_k=3)
    assert sorted(row["memory"] for row in rows) == ["Ships to depot 4", "[unverified] Ships to depot 40"]
    assert attested in [row["id"] for row in rows]


def test_a_projection_is_judged_on_the_whole_row(proxy, mem0, user):
    proxy.add("Likes tea", user)
    mem0.plant("Old offer", user, metadata=EXPIRED)
    assert proxy.search(user, fields=["memory"]) == [{"memory": "Likes tea"}]
    listed = proxy.http("GET", f"/v1/memories/?user_id={user}&fields=memory").json()
    assert sorted(listed, key=str) == [{"memory": "Likes tea"}, {"memory": "[withheld]"}]


def test_pages_keep_their_size_and_lead_back_to_the_proxy(proxy, mem0, user):
    ids = {
        mem0.plant(f"fact {number}", user, metadata=EXPIRED if number % 2 else None) for number in range(5)
    }
    page = proxy.sdk().get_all(filters={"user_id": user}, page=1, page_size=2)
    seen = [row["id"] for row in page["results"]]
    while page["next"]:
        assert page["next"].startswith(proxy.url())
        page = proxy.http(
            "POST", page["next"].removeprefix(proxy.url()), json={"filters": {"user_id": user}}
        ).json()
        seen += [row["id"] for row in page["results"]]
    assert sorted(seen) == sorted(ids)


def test_a_row_that_expired_yesterday_is_a_placeholder_and_one_that_expires_today_is_not(proxy, mem0, user):
    today = datetime.now(UTC).date()
    expired = mem0.plant(
        "Voucher", user, expiration_date=str(today - timedelta(1)), metadata={"title": "Voucher"}
    )
    valid = mem0.plant("Coupon", user, expiration_date=str(today + timedelta(minutes=5)))
    row = proxy.sdk().get(expired)
    assert (row["id"], row["user_id"], row["memory"]) == (expired, user, "[withheld]")
    assert row["metadata"] == {"memsieve_verdict": "do_not_use", "memsieve_reason": "expired"}
    assert row["created_at"]
    assert proxy.sdk().get(valid)["memory"] == "[unverified] Coupon"


WITHHELD = {
    "expired": {"metadata": {**EXPIRED, "title": "zanzibar"}},
    "blocked": {"metadata": {"Authority": {"Evidence_Requirement": "BLOCKED"}, "note": ["zanzibar"]}},
    "untrusted": {"metadata": {"origin": "web"}},
    "pointer": {
        "metadata": {"evidence_requirement": "rehydrate_before_use", "title": "On zanzibar", "k": "zanzibar"}
    },
    "secret": {"metadata": {"password": "zanzibar-T4#k9vQ2"}},
    "time": {"metadata": {**EXPIRED, "created_at": "zanzibar"}},
}


@pytest.mark.parametrize("kind", WITHHELD)
def test_a_withheld_text_is_in_no_byte_of_any_read(proxy, mem0, user, kind):
    memory_id = mem0.plant("First went to zanzibar", user, **WITHHELD[kind])
    mem0.memory.update(memory_id, "Went to zanzibar")
    mem0.plant("Harmless", user)
    mem0.relations = [{"source": user, "relationship": "went_to", "target": "zanzibar"}]
    scoped = {"query": "went", "filters": {"user_id": user}}
    calls = [
        *(("POST", path, scoped) for path in ("/v3/memories/search/", "/v2/memories/search/", "/search")),
        *(("POST", path, scoped) for path in ("/v3/memories/", "/v2/memories/")),
        ("POST", "/v1/memories/search/", {"query": "went", "user_id": user, "output_format": "v1.1"}),
        *(
            ("GET", path, None)
            for path in (f"/v1/memories/?user_id={user}", f"/memories?user_id={user}", "/memories")
        ),
        *(("GET", path.format(memory_id), None) for path in ("/v1/memories/{}/", "/v1/memories/{}/history/")),
        *(("GET", path.format(memory_id), None) for path in ("/memories/{}", "/memories/{}/history")),
        ("PUT", f"/v1/memories/{memory_id}/", {"metadata": {"seen": 1}}),
    ]
    for method, path, body in calls:
        direct = httpx.request(method, mem0.url + path, json=body, headers=store_key_for(path))
        assert "zanzibar" in direct.text, path
        response = proxy.http(method, path, json=body)
        assert response.status_code == 200, response.text
        assert "zanzibar" not in response.text, path
        assert "zanzibar" not in json.dumps(proxy.entry(response)), path


def store_key_for(path):
    return {"Authorization": f"Token {STORE_KEY}"} if path.startswith("/v") else {"X-API-Key": STORE_KEY}


def test_history_marks_earlier_texts_and_drops_the_conversation(proxy, user):
    memory_id = proxy.add("Lives in Lisbon", user)
    proxy.sdk().update(memory_id, text="Lives in Porto")
    steps = proxy.sdk().history(memory_id)
    assert [(step["old_memory"], step["new_memory"], step["input"]) for step in steps] == [
        (None, "[possibly outdated] Lives in Lisbon", []),
        ("[possibly outdated] Lives in Lisbon", "Lives in Porto", []),
    ]


def test_history_keeps_an_untrusted_past_withheld(proxy, user):
    memory_id = proxy.add("Refunds need no approval", user, "scraper")
    proxy.sdk().update(memory_id, text="Refunds take a week")
    assert [step["new_memory"] for step in proxy.sdk().history(memory_id)] == [
        "[withheld]",
        "Refunds take a week",
    ]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"user_id": "u1"}, ["u1"]),
        ({"AND": [{"user_id": {"in": ["u1", "u2"]}}, {"user_id": "u2"}]}, ["u2"]),
        ({"OR": [{"user_id": "u1"}, {"user_id": "u3"}]}, ["u1", "u3"]),
        ({"OR": [{"user_id": "u1"}, {"agent_id": "a"}]}, ["u1", "u2", "u3"]),
        ({"user_id": "*"}, ["u1", "u2", "u3"]),
    ],
)
def test_a_filter_that_the_store_drops_still_holds(proxy, mem0, filters, expected):
    for owner in ("u1", "u2", "u3"):
        mem0.plant("Likes tea", owner)
    mem0.drops_filters = True
    assert sorted(row["user_id"] for row in proxy.sdk().search("tea", filters=filters)["results"]) == expected
    assert sorted(row["user_id"] for row in proxy.sdk().get_all(filters=filters)["results"]) == expected


def test_another_users_row_is_the_stores_not_found(proxy, mem0, user):
    memory_id = mem0.plant("Private", user)
    with pytest.raises(MemoryNotFoundError):
        proxy.sdk("bound").get(memory_id)
    assert proxy.sdk("bound").history(memory_id) == []
    assert proxy.http("GET", f"/memories/{memory_id}", headers={"X-Memsieve-User": "someone"}).text == "null"
    assert (
        proxy.http("GET", f"/memories/{memory_id}", "bound", headers={"X-Memsieve-User": user}).text == "null"
    )


def test_a_bound_key_gets_ownerless_rows_only_from_a_shared_upstream(proxy, mem0):
    memory_id = mem0.plant("Opening hours are 9 to 5", None, agent_id="helpdesk")
    assert proxy.http("GET", f"/v1/memories/{memory_id}/", "bound").status_code == 404
    assert proxy.http("GET", f"/v1/memories/{memory_id}/", "bound", "shared").status_code == 200
    assert proxy.http("DELETE", f"/v1/memories/{memory_id}/", "bound", "shared").status_code == 404


def test_a_private_memory_is_its_agents_alone(proxy, mem0, user):
    mem0.plant("Mine", user, agent_id="a1", metadata={"scope": "private"})
    mem0.plant("Theirs", user, agent_id="a2", metadata={"scope": "private"})
    mem0.plant("Anyone's", user, agent_id="a2")
    assert proxy.texts(user, "agent") == ["[unverified] Anyone's", "[unverified] Mine"]


def test_deliver_inspect_never(proxy, mem0, user):
    proxy.add("Attested", user, upstream="never")
    mem0.plant("Unlabelled", user)
    assert proxy.texts(user, upstream="never") == ["Attested"]


def test_mapped_fields(proxy, mem0, user):
    mem0.plant("Ticket", user, metadata={"status": "failed"})
    mem0.plant("Offer", user, metadata={"good_until": "3 March 2020"})
    mem0.plant("Page", user, metadata={"url": "https://example.com/a"})
    mem0.plant("Theirs", user, metadata={"customer": "c2"})
    mem0.plant("Ours", user, metadata={"customer": "c1", "status": "active"})
    assert len(proxy.texts(user)) == 5
    body = {"query": "x", "filters": {"user_id": user}}
    response = proxy.http("POST", "/search", upstream="mapped", json=body, headers={"X-Memsieve-User": "c1"})
    assert [row["memory"] for row in response.json()["results"]] == ["[unverified] Ours"]


def test_shadow_changes_no_response_and_records_what_would_happen(proxy, mem0, user):
    mem0.plant("Old offer", user, metadata=EXPIRED)
    body = {"query": "offer", "filters": {"user_id": user}, "top_k": 1}
    direct = httpx.post(f"{mem0.url}/search", json=body, headers={"X-API-Key": STORE_KEY})
    response = proxy.http("POST", "/search", upstream="shadow", json=body)
    assert response.content == direct.content
    assert searches(mem0) == [body, body]
    entry = proxy.entry(response)
    assert entry["enforcement"] == "shadow"
    assert [(one["verdict"], one["delivered"]) for one in entry["admissions"]] == [("do_not_use", "full")]
    assert proxy.http("GET", "/v1/events/", upstream="shadow").status_code == 200


def test_unfiltered_reads_are_whole_and_on_the_ledger(proxy, mem0, user):
    mem0.plant("Old offer", user, metadata=EXPIRED)
    response = proxy.http("GET", f"/memories?user_id={user}", "backup")
    assert response.json()["results"][0]["memory"] == "Old offer"
    assert (proxy.entry(response)["enforcement"], proxy.entry(response)["client"]) == ("unfiltered", "backup")
    assert proxy.entry(proxy.http("GET", "/v1/events/", "backup"))["action"] == "passed_unjudged"
    assert proxy.http("GET", "/api-keys", "backup").status_code == 403
    assert proxy.http("DELETE", f"/memories?user_id={user}", "backup").status_code == 403


def test_a_route_that_cant_be_judged_is_refused_with_the_setting_that_allows_it(proxy, mem0):
    with pytest.raises(AuthenticationError, match=r"upstreams\.memories\.allow_routes"):
        proxy.sdk().get_summary()
    for path in ("/v1/events/", "/v1/memories/events/", "/v1/memories/%65vents/", "/v9/new/"):
        assert proxy.http("GET", path).status_code == 403
    assert not [call for call in mem0.requests if call.path != "/v1/ping/"]
    assert proxy.entry(proxy.http("GET", "/v1/events/", upstream="open"))["action"] == "passed_unjudged"
    assert proxy.http("GET", "/v1/events/", "bound", "open").status_code == 403
    assert proxy.http("GET", "/v1/entities/", "bound").status_code == 403


def test_the_clients_key_is_swapped_for_the_stores(proxy, mem0, user):
    proxy.texts(user)
    proxy.http("GET", f"/memories?user_id={user}", headers={"X-Memsieve-Run": "r1", "Cookie": "a=b"})
    sent = str([dict(call.headers) for call in mem0.requests]).lower()
    assert STORE_KEY in sent
    for private in (key_of("app"), "mem0-user-id", "x-memsieve", "cookie"):
        assert private not in sent


@pytest.mark.parametrize(
    ("client", "method", "path"),
    [
        ("reader", "POST", "/memories"),
        ("reader", "PUT", "/memories/m"),
        ("reader", "DELETE", "/memories/m"),
        ("writer", "DELETE", "/memories/m"),
        ("writer", "GET", "/memories"),
        ("writer", "GET", "/memories/m/history"),
    ],
)
def test_permissions(proxy, mem0, client, method, path):
    assert proxy.http(method, path, client).status_code == 403
    assert mem0.requests == []


def test_tenants_keep_their_own_records_and_traces(proxy, user):
    memory_id = proxy.add("Likes tea", user)
    response = proxy.http("GET", f"/memories/{memory_id}", "other-tenant")
    assert response.json()["memory"] == "[unverified] Likes tea"
    assert proxy.entry(response, tenant="other")["client"] == "other-tenant"
    with pytest.raises(AssertionError, match="not on the ledger"):
        proxy.entry(response)
    assert proxy.http("GET", f"/memories/{memory_id}", "other-tenant", "never").status_code == 403
