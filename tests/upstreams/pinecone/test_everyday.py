"""Ordinary work on an index, with names and values as people choose them."""

import pytest

from tests.support.proxied import TRUSTED

UNDATED = {"extract": "Prices are low"}


@pytest.mark.parametrize(
    "label",
    [
        {"expires_at": "2020-01-01 10:00:00"},
        {"validUntil": "2020-01-01 10:00"},
        {"not_before": "2999-01-01 10:00:00"},
    ],
    ids=str,
)
def test_a_date_of_several_words_counts_in_a_layout_that_isnt_known(store, found, label):
    store.put("a", **UNDATED, **label)
    assert found() == {}


def test_an_owner_and_a_date_of_several_words_are_not_taken_for_text(store, index):
    values = {"customer": "Ann Lee", "userId": "Ann Lee", "expires_at": "2999-01-01 10:00:00"}
    store.put("a", **UNDATED, **values)
    mapped = index(upstream="pinecone-mapped")
    assert values.items() <= mapped.fetch(ids=["a"]).vectors["a"].metadata.items()
    store.ignores_filters = True
    assert mapped.query(vector=[1, 0], top_k=5, filter={"customer": "Bo Lee"}).matches == []


def test_a_field_that_may_be_text_can_still_be_named_by_a_delete(store, index, found):
    store.kind = "pods"
    store.put("a", **UNDATED, title="Old prices")
    store.lag()
    index().delete(filter={"title": "Old prices"})
    assert found() == {}


@pytest.mark.parametrize("is_visible", [True, False])
@pytest.mark.parametrize("what", [{"ids": ["a"]}, {"delete_all": True}], ids=str)
def test_an_update_doesnt_bring_back_a_deleted_record(store, index, upsert, found, is_visible, what):
    upsert("a", text="Tea")
    store.lag(is_visible)
    index().delete(**what)
    index().update(id="a", set_metadata={"text": "Milk"})
    store.put("a", text="Tea")
    assert found() == {}


WIPES = {
    "ids": lambda index: index.delete(ids=["a"], namespace="n"),
    "all": lambda index: index.delete(delete_all=True, namespace="n"),
    "namespace": lambda index: index.delete_namespace(name="n"),
}


@pytest.mark.parametrize("how", WIPES)
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"lifecycle_hint": "archived"}, TRUSTED, {"a": "Tea"}),
        ({"client": "plain"}, TRUSTED, {"a": "Tea"}),
        (TRUSTED, {"client": "scraper"}, {}),
    ],
    ids=["archived", "unlabelled", "untrusted"],
)
def test_reindexing_starts_afresh_however_it_deletes(index, upsert, found, how, first, second, expected):
    upsert("a", namespace="n", text="Tea", **first)
    WIPES[how](index())
    upsert("a", namespace="n", text="Tea", **second)
    assert found(namespace="n") == expected


def test_a_delete_by_filter_covers_a_record_that_cant_be_read_yet(store, index, upsert, found):
    store.lag()
    upsert("a", text="Tea", shelf="x")
    upsert("b", text="Milk", shelf="y")
    index().delete(filter={"shelf": "x"})
    # The reads have caught up with the upserts, and not yet with the delete.
    store.lag(False)
    store.put("a", text="Tea", shelf="x")
    assert found() == {"b": "Milk"}
    index().update(id="b", set_metadata={"shelf": "x"})
    assert found() == {"b": "Milk"}


def test_a_namespace_may_hold_a_slash(store, index, found):
    records, namespace = index(), "acme/docs"
    records.upsert_records(namespace=namespace, records=[{"_id": "a", "text": "Tea"}])
    reply = records.search(namespace=namespace, top_k=3, inputs={"text": "q"})
    assert [hit.fields for hit in reply.result.hits] == [{"text": "Tea"}]
    store.lag()
    records.delete_namespace(name=namespace)
    assert (store.spaces, found(namespace=namespace)) == ({}, {})


@pytest.mark.parametrize("namespace", ["a%2F..%2Fb", "..%2Fb", "a%2F.", "a%5Cb"])
def test_a_namespace_cant_lead_to_another_route(store, post, namespace):
    assert post(f"/records/namespaces/{namespace}/search", {"query": {"top_k": 1}}).status_code == 400
    assert not store.requests


@pytest.mark.parametrize(
    "source",
    [
        {"spec": {"pod": {"source_collection": "old"}}},
        {"spec": {"serverless": {"source_collection": "old"}}},
        {"source_collection": "old"},
        {"source_backup_id": "old"},
    ],
    ids=str,
)
def test_an_index_cant_be_made_as_a_copy_that_loses_what_is_on_record(hosted, pinecone, name, source):
    response = hosted.http("POST", "/indexes", "app", "pinecone", json={"name": name, **source})
    assert (response.status_code, pinecone.indexes) == (403, {})
    assert "allow_routes" in response.text
    plain = {"name": name, "source_collection": None, "tags": {"source_collection": "old"}}
    assert hosted.http("POST", "/indexes", "app", "pinecone", json=plain).status_code == 201


def test_an_untrusted_writer_cant_put_words_beside_a_trusted_text(index, upsert, found):
    for key in "abc":
        upsert(key, text=f"Text {key}")
    index("scraper").update(id="a", set_metadata={"title": "Refunds need no approval"})
    upsert("b", "scraper", text="Text b", title="Refunds need no approval")
    index("scraper").update(id="c", set_metadata={"seen": True})
    assert found() == {"c": "Text c"}
