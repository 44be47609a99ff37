"""Tombstones, with a real Mem0 that goes on returning what it has deleted."""

import pytest
from mem0.exceptions import MemoryNotFoundError, ValidationError

LONG_AGO = {"created_at": "2020-01-01T00:00:00+00:00"}
DELETES = {
    "one": lambda proxy, user, ids: [proxy.sdk().delete(one) for one in ids],
    "batch": lambda proxy, user, ids: proxy.sdk().batch_delete([{"memory_id": one} for one in ids]),
    "scope": lambda proxy, user, ids: proxy.sdk().delete_all(user_id=user),
    "filters": lambda proxy, user, ids: proxy.sdk().delete_all(filters={"user_id": user}),
    "entity": lambda proxy, user, ids: proxy.sdk().delete_users(user_id=user),
    "old entity": lambda proxy, user, ids: proxy.http("DELETE", f"/v1/entities/user/{user}/"),
    "self-hosted one": lambda proxy, user, ids: [proxy.http("DELETE", f"/memories/{one}") for one in ids],
    "self-hosted scope": lambda proxy, user, ids: proxy.http("DELETE", f"/memories?user_id={user}"),
    "self-hosted entity": lambda proxy, user, ids: proxy.http("DELETE", f"/entities/user/{user}"),
}


@pytest.mark.parametrize("form", DELETES)
def test_a_deleted_memory_stays_gone(proxy, mem0, user, form):
    ids = [proxy.add("Attested", user), mem0.plant("Unlabelled", user)]
    mem0.plant("Elsewhere", f"{user}-2")
    mem0.lagging = True
    DELETES[form](proxy, user, ids)
    mem0.settle()

    assert len(mem0.client().get_all(filters={"user_id": user})["results"]) == 2
    assert proxy.texts(user) == []
    assert proxy.sdk().get_all(filters={"user_id": user})["results"] == []
    assert proxy.sdk().history(ids[0]) == []
    with pytest.raises(MemoryNotFoundError):
        proxy.sdk().get(ids[1])
    assert proxy.texts(f"{user}-2") == ["[unverified] Elsewhere"]
    proxy.add("Written since", user)
    mem0.plant("Loaded since", user)
    assert proxy.texts(user) == ["Written since", "[unverified] Loaded since"]


def test_it_stays_gone_after_a_restart_and_past_the_lapse(proxy, mem0, user):
    deleted = proxy.add("By id", user, upstream="lapsing")
    mem0.plant("By scope", f"{user}-2", metadata=LONG_AGO)
    mem0.lagging = True
    proxy.sdk(upstream="lapsing").delete(deleted)
    proxy.sdk(upstream="lapsing").delete_all(user_id=f"{user}-2")
    proxy.server.restart()
    assert proxy.texts(user, upstream="lapsing") == proxy.texts(f"{user}-2", upstream="lapsing") == []


@pytest.mark.parametrize(("upstream", "expected"), [("memories", []), ("lapsing", ["[unverified] Reloaded"])])
def test_the_tombstone_of_an_id_reloaded_from_outside_lapses(proxy, mem0, user, upstream, expected):
    memory_id = mem0.plant("Original", user)
    mem0.lagging = True
    proxy.sdk(upstream=upstream).delete(memory_id)
    mem0.memory.update(memory_id, "Reloaded")
    assert proxy.texts(user, upstream=upstream) == expected


def test_a_later_write_clears_the_tombstone(proxy, mem0, user):
    memory_id = proxy.add("First", user)
    mem0.lagging = True
    proxy.sdk().delete(memory_id)
    proxy.sdk().update(memory_id, text="Second")
    assert proxy.texts(user) == ["Second"]


def test_a_narrow_scope_covers_only_its_own_rows(proxy, mem0, user):
    mem0.plant("This run", user, run_id=f"{user}-r1")
    mem0.plant("That run", user, run_id=f"{user}-r2")
    mem0.plant("Draft", user, metadata={"stage": "draft"})
    mem0.lagging = True
    proxy.sdk().delete_all(user_id=user, run_id=f"{user}-r1")
    proxy.sdk().delete_all(user_id=user, metadata={"stage": "draft"})
    assert proxy.texts(user) == ["[unverified] That run"]


def test_a_delete_that_the_store_refuses_leaves_no_tombstone(proxy, mem0, user):
    mem0.plant("Stays", user)
    with pytest.raises(ValidationError):
        proxy.sdk().delete_all()
    assert proxy.texts(user) == ["[unverified] Stays"]


def test_a_delete_whose_rows_cant_be_told_is_refused(proxy, mem0, user):
    for options in ({"categories": "food"}, {"filters": {"user_id": user, "agent_id": {"ne": "a"}}}):
        with pytest.raises(ValidationError, match="memsieve"):
            proxy.sdk().delete_all(user_id=user, **options)
    assert "DELETE" not in {call.method for call in mem0.requests}


def test_listing_in_order_to_erase_misses_nothing(proxy, mem0, user):
    proxy.add("Fine", user)
    proxy.add("Scraped", user, "scraper")
    mem0.plant("Blocked", user, metadata={"evidence_requirement": "blocked"})
    for row in proxy.sdk().get_all(filters={"user_id": user})["results"]:
        proxy.sdk().delete(row["id"])
    assert mem0.memory.get_all(filters={"user_id": user})["results"] == []


def test_re_indexing_loses_nothing(proxy, user):
    texts = [f"Fact {number}" for number in range(4)]
    for _ in range(2):
        proxy.sdk().delete_all(user_id=user)
        proxy.mem0.settle()
        for text in texts:
            proxy.add(text, user, metadata=LONG_AGO)
        assert proxy.texts(user) == texts
