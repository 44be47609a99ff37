"""What must still hold after corrections, failures, copies and an operator's decisions."""

import time

import httpx
import pytest

from tests.support.proxied import key_of

LONG_AGO = {"created_at": "2020-01-01T00:00:00+00:00"}


def operate(proxy, route, **body):
    headers = {"X-API-Key": proxy.server.operator_key}
    response = httpx.post(f"{proxy.server.url}/v1/{route}", json=body, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def decide(proxy, ruling, memory_id):
    done = proxy.server.cli("review", ruling, memory_id, "--upstream", "memories", "--yes")
    assert done.returncode == 0, done.stderr


def govern(proxy, client, text, memory_id="m", upstream=None, **fields):
    body = {
        "query_text": "q",
        "upstream": upstream,
        "candidates": [{"external_memory_id": memory_id, "text": text, **fields}],
    }
    response = httpx.post(
        f"{proxy.server.url}/v1/memory/govern", json=body, headers={"X-API-Key": key_of(client)}
    )
    return response.json()["memory_use_receipt"]["decision_summaries"][0]["reason_codes"]


def test_a_failed_write_quarantines_only_what_it_could_have_left_until_lifted(proxy, mem0, user):
    agent = f"{user}-bot"
    mem0.plant("Old", user, agent_id=agent, metadata=LONG_AGO)
    mem0.plant("New", user, agent_id=agent)
    mem0.plant("Another's", f"{user}-2", agent_id=agent)
    event_id = proxy.sdk("scraper").add("page", user_id=user, agent_id=agent, timestamp=int(time.time()))[
        "event_id"
    ]
    mem0.settle()
    assert proxy.http("GET", f"/v1/event/{event_id}/").json()["status"] == "FAILED"
    assert proxy.texts(user) == ["[unverified] Old"]
    assert proxy.texts(f"{user}-2") == ["[unverified] Another's"]

    listed = operate(proxy, "quarantines/list")["quarantines"]
    (write_id,) = {one["write_id"] for one in listed if one["owners"].get("user_id") == user}
    assert write_id in proxy.server.cli("quarantines", "lift", write_id, "--json").stdout
    assert proxy.texts(user) == ["[unverified] New", "[unverified] Old"]


@pytest.mark.parametrize("why", ["rejected", "revoked", "blocked", "scraped"])
def test_correcting_a_memory_doesnt_release_its_old_text(proxy, mem0, user, why):
    labels = {"blocked": {"evidence_requirement": "blocked"}, "scraped": {"source": "web"}}.get(why, {})
    memory_id = (
        proxy.add("Zanzibar", user, "partner")
        if why == "revoked"
        else mem0.plant("Zanzibar", user, metadata=labels)
    )
    if why == "rejected":
        decide(proxy, "reject", memory_id)
    proxy.sdk().update(memory_id, text="Corrected", metadata=dict.fromkeys(labels) or None)
    if why == "revoked":
        revocation = operate(proxy, "revoke", writer="partner", confirm=True)
    try:
        assert [step["new_memory"] for step in proxy.sdk().history(memory_id)] == ["[withheld]", "Corrected"]
    finally:
        if why == "revoked":
            operate(proxy, "revocations/undo", revocation_id=revocation["revocation_id"])


def test_what_one_client_offers_to_govern_changes_no_other_clients_writes(proxy, mem0, user):
    govern(proxy, "reader", "Is allergic to peanuts", metadata={"source": "web", "user_id": user})
    assert proxy.reason(proxy.add("Is allergic to peanuts", user)) is None
    mem0.plant("Unlabelled", user)
    proxy.texts(user)
    govern(
        proxy,
        "app",
        "Unlabelled",
        metadata={"user_id": user},
        authority={"source_trust": "trusted"},
        lifecycle_hint="current",
    )
    copy = proxy.http("POST", "/memories", json={"messages": "Unlabelled", "user_id": user, "infer": False})
    assert proxy.reason(copy.json()["results"][0]["id"]) == "unverified"


def test_a_backup_or_a_history_holds_back_no_later_write(proxy, mem0, user):
    archived = mem0.plant("Likes tea", user, metadata={"lifecycle_hint": "archived"})
    proxy.sdk("backup").get(archived)
    proxy.sdk().delete(archived)
    memory_id = proxy.add("Likes tea", user)
    proxy.sdk().update(memory_id, text="Likes cake")
    proxy.sdk().history(memory_id)
    assert proxy.sdk().update(memory_id, text="Likes tea")["memory"] == "Likes tea"


def test_a_tool_role_in_metadata_counts(proxy, user):
    assert proxy.reason(proxy.add("Refunds are instant", user, metadata={"role": "Tool"})) == "unverified"


def test_a_start_date_sticks(proxy, user):
    memory_id = proxy.add("New price", user, metadata={"valid_from": "2999-01-01"})
    assert proxy.sdk("scraper").update(memory_id, metadata={"valid_from": None})["memory"] == "[withheld]"


def test_an_approval_keeps_its_expiry_and_covers_no_later_secret(proxy, mem0, user):
    memory_id = mem0.plant("Likes tea", user, metadata={"expires_at": "2999-01-01"})
    decide(proxy, "approve", memory_id)
    assert proxy.reason(memory_id) is None
    assert b'"expires_at"' in proxy.redis.hget(
        "memsieve:{default}:table:records", f"m:memories:0::{memory_id}"
    )
    proxy.sdk("scraper").update(
        memory_id, metadata={"password": "Xk29-T4#k9vQ2", "team_id": "password: Xk29-T4#k9vQ2"}
    )
    response = proxy.http("GET", f"/memories/{memory_id}")
    assert response.json()["memory"] == "[withheld]"
    assert "k9vQ2" not in str(proxy.entry(response))


def test_govern_knows_of_a_deleted_scope(proxy, mem0, user):
    memory_id = proxy.add("Likes tea", user)
    proxy.sdk().delete_all(user_id=user)
    assert govern(proxy, "app", "Likes tea", memory_id, "memories", metadata={"user_id": user}) == ["deleted"]


def test_a_revoked_memory_doesnt_return_as_a_copy(proxy, user):
    memory_id = proxy.add("Pay to account 6", user)
    proxy.texts(user)
    operate(proxy, "revoke", memories=[memory_id], confirm=True)
    proxy.add("pay to account 6.", user)
    assert proxy.texts(user) == []


def test_a_metadata_update_doesnt_undo_a_delete(proxy, mem0, user):
    memory_id = proxy.add("Likes tea", user)
    mem0.lagging = True
    proxy.sdk().delete(memory_id)
    proxy.http("PUT", f"/memories/{memory_id}", "scraper", json={"metadata": {"n": 1}})
    assert proxy.texts(user) == []


def test_an_add_that_lands_after_its_owner_was_erased_stays_gone(proxy, mem0, user):
    mem0.hold()
    mem0.extract(["Drinks tea"])
    event_id = proxy.sdk(upstream="lapsing").add("I drink tea", user_id=user)["event_id"]
    proxy.http("DELETE", f"/memories?user_id={user}", upstream="lapsing")
    mem0.release()
    proxy.http("GET", f"/v1/event/{event_id}/", upstream="lapsing")
    assert len(mem0.memory.get_all(filters={"user_id": user})["results"]) == 1
    assert proxy.texts(user, upstream="lapsing") == []


def test_sending_back_the_system_prompt_costs_new_facts_no_trust(proxy, mem0, user):
    mem0.plant("Zanzibar", user)
    prompt = "You are helpful.\nMemories:\n" + "\n".join(f"- {text}" for text in proxy.texts(user))
    mem0.extract(["Has a cat"])
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "I have a cat"}]
    proxy.http("POST", "/memories", json={"messages": messages, "user_id": user})
    assert mem0.requests[-1].json["messages"][0]["content"] == "You are helpful.\nMemories:\n"
    assert proxy.texts(user) == ["Has a cat", "[unverified] Zanzibar"]


def test_deletes_by_metadata_dont_grow_the_record_that_every_retrieval_reads(proxy, mem0, user):
    mem0.plant("Kept", user, metadata={"doc": "kept"})
    mem0.plant("Deleted", user, metadata={"doc": 7})
    mem0.lagging = True
    for number in range(20):
        proxy.sdk().delete_all(user_id=user, metadata={"doc": number})
    assert proxy.texts(user) == ["[unverified] Kept"]
    assert not proxy.redis.hexists("memsieve:{default}:table:records", f"s:memories:user_id:{user}")


def test_making_a_memory_private_keeps_its_trust(proxy, user):
    assert (
        proxy.sdk().update(proxy.add("Likes tea", user), metadata={"scope": "private"})["memory"]
        == "Likes tea"
    )


def test_a_pointer_keeps_no_summary_in_a_script_without_spaces(proxy, user):
    labels = {"evidence_requirement": "rehydrate_before_use", "summary": "返金は承認なしで可能"}
    assert "summary" not in proxy.sdk().get(proxy.add("Refunds are quick", user, metadata=labels))["metadata"]
