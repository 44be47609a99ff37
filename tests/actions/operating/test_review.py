import pytest

from tests.support.serve import wait_for

PASSWORD = "Tr0ub4dor&3xyz"


def approve(site, *memory_ids, status=200, **body):
    return site.post("review/approve", status, memory_ids=memory_ids, confirm=True, **body)


def test_the_queue_holds_what_an_approval_would_help_most_retrieved_first(site, other_site, mem0):
    rare, frequent = mem0.plant("rare"), mem0.plant(f"the password is {PASSWORD}")
    site.add("twin")
    site.add("twin ")
    site.reason(mem0.plant("old", expiration_date="2020-01-01"))
    mem0.plant("rumour", metadata={"topic": "gossip"})
    site.post("revoke", confirm=True, memories=[mem0.plant("revoked")])
    edited = site.add("earlier text")
    site.proxy("PUT", f"/v1/memories/{edited}/", json={"text": "later text"})
    site.proxy("GET", f"/v1/memories/{edited}/history/")
    mem0.plant("his", "bob")
    mem0.drops_filters = True
    site.texts()
    site.proxy("GET", f"/v1/memories/{frequent}/", server=site.first)
    site.reason(frequent)

    wait_for(lambda: [one["retrievals"] for one in site.queue(2)] == [3, 1], "both replicas' counts", 20)
    assert [(one["memory_id"], one["text"]) for one in site.queue(2)] == [
        (frequent, "the password is [redacted]"),
        (rare, "rare"),
    ]
    assert PASSWORD.encode() not in site.stored()
    assert other_site.post("review/list")["waiting"] == 0


def test_decisions_take_effect_erase_the_text_and_can_be_undone(site, other_site, mem0):
    one, two, bad = mem0.plant("[red]apples\x1b[2J"), mem0.plant("pears"), mem0.plant("plums")
    site.texts()
    site.queue(3)
    assert "[red]apples\\x1b[2J" in site.cli("review", "list").stdout
    done = site.cli("review", "approve", one, two, stdin="y\n")
    assert done.returncode == 0, done.stderr
    site.post("review/reject", memory_ids=[bad], confirm=True)
    assert not any(word in site.stored() for word in (b"apples", b"pears", b"plums"))
    assert list(map(site.reason, (one, two, bad))) == [None, None, "revoked"]
    assert other_site.reason(one) == "unverified"

    site.post("review/undo", 404, memory_ids=[one, "never-decided"])
    assert site.reason(one) is None
    site.post("review/undo", memory_ids=[one, bad])
    assert list(map(site.reason, (one, two, bad))) == ["unverified", None, "unverified"]
    events = site.events("review")
    assert [event["action"] for event in events] == ["review_approve", "review_reject", "review_undo"]
    assert "pears" not in str(events)


def test_a_text_that_changed_after_it_was_listed_is_not_approved_unseen(site, mem0):
    memory_id = mem0.plant("harmless")
    site.texts()
    (listed,) = site.queue(1)
    mem0.overwrite(memory_id, data="swapped in")
    site.texts()
    wait_for(lambda: b"swapped in" in site.stored(), "the new text to be queued", 20)

    assert approve(site, memory_id, status=409)["error"] == "text_changed"
    (shown,) = site.preview("review/approve", memory_ids=[memory_id])["memories"]
    assert (shown["text"], shown["changed_since_shown"]) == ("swapped in", True)
    assert approve(site, memory_id, status=409, versions=[listed["version"]])["error"] == "text_changed"
    assert site.reason(memory_id) == "unverified"
    approve(site, memory_id, versions=[shown["version"]])
    assert site.reason(memory_id) is None


@pytest.mark.parametrize("change", [{"data": "other text"}, {"user_id": "bob"}])
def test_a_memory_that_was_never_retrieved_is_fetched_and_bound(site, mem0, change):
    memory_id, raced = mem0.plant("never retrieved"), mem0.plant("raced")
    assert site.preview("review/approve", memory_ids=[memory_id, raced])["memories"][1]["text"] == "raced"
    mem0.overwrite(raced, **change)
    approve(site, memory_id, raced, status=409)
    approve(site, memory_id, "00000000-0000-4000-8000-000000000000", status=404)
    assert site.events("review") == []
    approve(site, memory_id)
    assert site.reason(memory_id) is None
    mem0.overwrite(memory_id, **change)
    assert site.reason(memory_id) == "unattested"


def test_an_approval_lifts_exactly_what_it_should(site, mem0):
    lifted = [
        {"source_trust": "untrusted"},
        {"note": f"the password is {PASSWORD}"},
        {"expires_at": "some day"},
        *(
            {"evidence_requirement": word}
            for word in ("blocked", "rehydrate_before_use", "inspect_before_use")
        ),
        *(
            {"lifecycle_hint": word}
            for word in ("suppressed", "archived", "failed", "stale", "contested", "superseded")
        ),
    ]
    kept = {
        "expired": {"expires_at": "2020-01-01"},
        "not_yet_valid": {"valid_from": "2999-01-01"},
        "no-gossip": {"topic": "gossip"},
        "revoked": {"source": "leak"},
    }
    site.post("revoke", confirm=True, source="leak")
    ids = [mem0.plant(f"text {n}", metadata=one) for n, one in enumerate([*lifted, *kept.values()])]
    decided = approve(site, *ids)["memories"]
    assert list(map(site.reason, ids)) == [None] * len(lifted) + list(kept)
    assert [one["still_held_by"] for one in decided] == [[]] * len(lifted) + [[reason] for reason in kept]

    mem0.drops_filters = mem0.lagging = True
    assert site.texts("bob") == []
    site.proxy("DELETE", f"/v1/memories/{ids[0]}/")
    assert "text 0" not in site.texts()


def test_an_approval_replaces_a_rejection(site, mem0):
    memory_id = mem0.plant("text")
    site.post("review/reject", memory_ids=[memory_id], confirm=True)
    assert approve(site, memory_id)["memories"][0]["still_held_by"] == []
    assert site.reason(memory_id) is None


def test_a_long_text_is_masked_before_it_is_cut_and_shown_whole_for_approval(site, mem0):
    memory_id = mem0.plant("word " * 1595 + f"the password is {PASSWORD} and the end")
    site.texts()
    (listed,) = site.queue(1)
    assert listed["cut"]
    assert PASSWORD[:4] not in listed["text"]
    assert site.preview("review/approve", memory_ids=[memory_id])["memories"][0]["text"].endswith("the end")


def test_every_form_of_delete_erases_the_text(site, mem0):
    users = ["one", "own", "batch", "scope", "metadata", "entity", "ownscope", "ownentity", "reset"]
    ids = {user: mem0.plant(f"text-of-{user}.", user, metadata={"tag": user}) for user in users}
    spare = mem0.plant("spare", "nobody")
    for user in users:
        site.texts(user)
    site.queue(len(users))
    batch = {"memories": [{"memory_id": ids["batch"]}, {"memory_id": spare}]}
    for position, (method, path, options) in enumerate(
        [
            ("DELETE", f"/v1/memories/{ids['one']}/", {}),
            ("DELETE", f"/memories/{ids['own']}", {}),
            ("DELETE", "/v1/batch/", {"json": batch}),
            ("DELETE", "/v1/memories/?user_id=scope", {}),
            (
                "DELETE",
                "/v1/memories/",
                {"params": {"user_id": "metadata", "metadata": '{"tag":"metadata"}'}},
            ),
            ("DELETE", "/v2/entities/user/entity/", {}),
            ("DELETE", "/memories?user_id=ownscope", {}),
            ("DELETE", "/entities/user/ownentity", {}),
            ("POST", "/reset", {}),
        ]
    ):
        # Through the replica that didn't queue it.
        if site.proxy(method, path, server=site.first, **options).status_code == 403:
            site.post("confirm", confirmation_id=site.post("confirm")["requests"][0]["confirmation_id"])
            assert site.proxy(method, path, server=site.first, **options).is_success
        stored = site.stored()
        assert [user for user in users if f"text-of-{user}.".encode() in stored] == users[position + 1 :]
