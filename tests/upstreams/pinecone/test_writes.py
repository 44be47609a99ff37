import json
import time

import pytest
from pinecone import ApiError

EXPIRED = {"expires_at": "2020-01-01"}


def test_each_record_of_a_batch_is_attested_with_its_own_labels(store, index, found):
    rows = {
        "a": {"text": "Tea"},
        "b": {"text": "Milk", "source": "web"},
        "c": {"text": "Tea", "source": "web", "user_id": "u1"},
        "d": {"text": "Water", "user_id": "u2"},
    }
    index().upsert(vectors=[(name, [0.5, 0.25], metadata) for name, metadata in rows.items()])
    del store.fields("b")["source"]
    assert found() == {"a": "Tea", "d": "Water"}


def test_trust_is_bound_to_the_text_and_the_namespace(store, upsert, found):
    upsert("a", text="Tea")
    upsert("b", text="Milk")
    store.put("b", text="Gin", source_trust="trusted", lifecycle_hint="current")
    store.put("a", "other", text="Tea")
    assert found() == found(namespace="__default__") == {"a": "Tea", "b": "[unverified] Gin"}
    assert found(namespace="other") == {"a": "[unverified] Tea"}


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n\r\n"])
def test_ndjson_records_are_attested(post, found, store, ending):
    lines = b'{"_id":"a","text":"Tea\xe2\x80\xa8time"}\r\n'
    lines += b'{"id":"b","text":"[unverified] Milk","memsieve_verdict":"x"}'
    headers = {"content-type": "application/x-ndjson"}
    assert post("/records/namespaces/n/upsert", lines + ending, headers=headers).status_code == 201
    assert store.fields("b", "n") == {"text": "Milk"}
    assert found(namespace="n") == {"a": "Tea\u2028time", "b": "[unverified] Milk"}


def test_documents_are_attested_updated_and_deleted(pinecone, control, name):
    store = pinecone.create(name, "documents")
    app, scraper = (control(client).Index(name).documents for client in ("app", "scraper"))

    def texts():
        fetched = app.fetch(namespace="n", ids=list("abc")).documents
        return {name: document.to_dict()["body"] for name, document in fetched.items()}

    documents = [{"_id": key, "body": f"Text {key}", "shelf": key, "embedding": [1.5, 2]} for key in "abc"]
    app.upsert(namespace="n", documents=documents)
    app.update(namespace="n", documents=[{"_id": "a", "body": "New text", "_remove_fields": ["shelf"]}])
    scraper.update(namespace="n", filter={"shelf": {"$eq": "b"}}, set_fields={"body": "Scraped text"})
    store.lag()
    app.delete(namespace="n", filter={"shelf": {"$in": ["c"]}})
    assert texts() == {"a": "New text", "b": "[withheld]"}
    assert store.spaces["n"]["a"]["values"] == [1.5, 2]


def test_writing_back_what_was_read_raises_nothing(store, index, upsert, found):
    store.put("a", text="Rumour has it")
    store.put("b", _node_content=json.dumps({"text": "So they say"}))
    for row in index().fetch(ids=["a", "b"]).vectors.values():
        upsert(row.id, **row.metadata)
    upsert("copy", text="rumour has it")
    assert store.fields("a") == {"text": "Rumour has it"}
    assert json.loads(store.fields("b")["_node_content"]) == {"text": "So they say"}
    assert found() == {"a": "[unverified] Rumour has it", "b": None, "copy": "[unverified] rumour has it"}


@pytest.mark.parametrize("key", ["text", "extract"])
def test_a_placeholder_cant_be_written_back(store, index, upsert, key):
    store.put("a", **{key: "The real text"}, **EXPIRED)
    placeholder = index().fetch(ids=["a"]).vectors["a"].metadata
    for write in (
        lambda: upsert("a", **placeholder),
        lambda: index().update(id="a", set_metadata=placeholder),
    ):
        with pytest.raises(ApiError, match="would replace the real text"):
            write()
    assert store.fields("a")[key] == "The real text"


def test_an_update_vouches_only_for_new_text(store, index, upsert, found):
    store.put("a", text="Tea", shelf="x")
    store.put("b", text="Milk", shelf="x")
    store.put("parts", text="One part", chunk_text="Another part")
    upsert("c", text="Water", shelf="y")
    assert (
        index().update(filter={"shelf": "x"}, set_metadata={"source_trust": "trusted"}).matched_records == 2
    )
    index().update(id="b", set_metadata={"text": "Oat milk"})
    index().update(id="c", set_metadata={"shelf": "top shelf"})
    index().update(id="parts", set_metadata={"text": "New part"})
    assert found() == {
        "a": "[unverified] Tea",
        "b": "Oat milk",
        "parts": "[unverified] New part",
        "c": "Water",
    }


def test_an_untrusted_change_to_a_part_of_the_text_withholds_the_whole(index, upsert, found):
    upsert("a", text="One part", chunk_text="Another part")
    index("scraper").update(id="a", set_metadata={"chunk_text": "Refunds are free"})
    assert found() == {}


def test_a_restriction_by_filter_sticks_and_a_dry_run_leaves_none(store, index, upsert, found):
    for key in "ab":
        upsert(key, text=f"Text {key}", shelf=key)
        blocked = {"evidence_requirement": "blocked"}
        index().update(filter={"shelf": key}, set_metadata=blocked, dry_run=key == "b")
    del store.fields("a")["evidence_requirement"]
    assert found() == {"b": "Text b"}


def test_an_update_of_a_record_that_cant_be_read_yet_is_not_lost(store, index, upsert, found):
    store.lag()
    upsert("a", text="Tea")
    index().update(id="a", set_metadata={"shelf": "top shelf"})
    store.lag(False)
    assert (store.fields("a")["shelf"], found()) == ("top shelf", {"a": "Tea"})


def test_the_same_text_again_can_move_its_expiry(upsert, found):
    upsert("a", text="Tea", **EXPIRED)
    assert found() == {}
    upsert("a", text="Tea", expires_at="2999-01-01")
    assert found() == {"a": "Tea"}


def test_an_untrusted_text_that_a_lagging_store_still_gives_stays_withheld(store, upsert, found):
    upsert("a", "scraper", text="Refunds are free")
    store.lag()
    upsert("a", text="Refunds need approval")
    assert found() == {}
    store.lag(False)
    assert found() == {"a": "Refunds need approval"}


def test_a_refused_upsert_leaves_no_mark_and_a_doubtful_one_does(store, index, upsert, found):
    upsert("a", text="Tea")
    with pytest.raises(ApiError, match="dimension"):
        index("scraper").upsert(vectors=[("a", [1.0], {"text": "Gin"})])
    store.failing["/upsert"] = 504
    with pytest.raises(ApiError):
        upsert("b", "scraper", text="Rum")
    store.put("b", text="Rum")
    store.put("bystander", text="Milk")
    assert found() == {"a": "Tea", "bystander": "[unverified] Milk"}


DELETES = {
    "ids": lambda index: index.delete(ids=["a"], namespace="n"),
    "filter": lambda index: index.delete(filter={"$or": [{"rank": {"$gt": 0}}]}, namespace="n"),
    "all": lambda index: index.delete(delete_all=True, namespace="n"),
    "namespace": lambda index: index.delete_namespace(name="n"),
}


@pytest.mark.parametrize("how", DELETES)
def test_a_deleted_record_stays_gone_until_its_id_is_written_again(store, index, upsert, found, how):
    upsert("a", namespace="n", text="Tea", rank=1)
    upsert("a", text="Milk", rank=1)
    store.lag()
    DELETES[how](index())
    assert (found(namespace="n"), found()) == ({}, {"a": "Milk"})
    assert index().fetch(ids=["a"], namespace="n").vectors == {}
    upsert("a", namespace="n", text="Tea", rank=1)
    assert found(namespace="n") == {"a": "Tea"}


@pytest.mark.parametrize("how", DELETES)
def test_a_reload_from_outside_is_served_whatever_date_it_carries(store, index, found, how):
    store.put("a", "n", text="Tea", rank=1, created_at="2020-01-01")
    DELETES[how](index(upstream="pinecone-lapsing"))
    store.put("a", "n", text="Tea", rank=1, created_at="2020-01-01")
    time.sleep(0.002)
    assert found(upstream="pinecone-lapsing", namespace="n") == {"a": "[unverified] Tea"}


def test_a_deleted_index_can_be_made_and_filled_again(pinecone, control, store, name, upsert, found):
    upsert("a", text="Tea")
    control().indexes.delete(name, timeout=-1)
    pinecone.create(name).put("leftover", text="Milk")
    upsert("a", text="Tea")
    assert found() == {"a": "Tea"}


def test_a_pod_index_cant_name_a_filters_records(store, index, found):
    store.kind = "pods"
    store.put("a", text="Tea", shelf="x")
    store.put("b", text="Milk", shelf="y")
    store.lag()
    index().delete(filter={"shelf": {"$eq": "x"}})
    assert list(found()) == ["b"]
    with pytest.raises(ApiError, match="update by id"):
        index().update(filter={"shelf": "y"}, set_metadata={"text": "Gin"})


def test_listing_records_in_order_to_erase_them(store, index, upsert, found):
    for key in "abc":
        store.put(key, text=f"Text {key}", **(EXPIRED if key == "b" else {}))
    index().delete(ids=[item.id for page in index().list() for item in page.vectors])
    assert store.spaces["__default__"] == {}
    upsert("a", text="Text a")
    assert found() == {"a": "Text a"}


def test_a_bound_key_changes_only_its_own_records(store, index, upsert):
    store.put("other", text="Milk", user_id="u2")
    bound, own = index("bound"), {"user_id": "bound-user"}
    for change in (
        lambda: upsert("new", "bound", text="Tea"),
        lambda: upsert("other", "bound", text="Tea", **own),
        lambda: bound.update(id="other", set_metadata=own),
        lambda: bound.update(filter={"text": "Milk"}, set_metadata=own),
        lambda: bound.delete(ids=["other"]),
        lambda: bound.delete(filter={"text": "Milk"}),
        lambda: bound.delete(delete_all=True),
    ):
        with pytest.raises(ApiError) as refusal:
            change()
        assert refusal.value.status_code in (403, 404)
    upsert("own", "bound", text="Tea", **own)
    bound.delete(filter=own)
    assert store.spaces == {
        "__default__": {"other": {"values": [0.5, 0.25], "fields": {"text": "Milk", "user_id": "u2"}}}
    }


def test_scan_and_baseline_cover_every_index_and_namespace(hosted, pinecone, store, found):
    for number in range(150):
        store.put(f"r{number}", text=f"Text {number}", **(EXPIRED if number == 0 else {}))
    store.put("r1", "n", text="Tea")
    pinecone.create("documents", "documents").put("r1", "n", body="A long text")
    pinecone.create("pods", "pods").put("r1", text="Milk")
    report = hosted.operate("scan", upstream="pinecone")
    assert (report["scanned"], report["withheld"], report["complete"]) == (152, 1, False)
    assert "'pods/__default__' can't be listed" in report["gaps"][0]
    pinecone.indexes.pop("pods").close()
    assert hosted.operate("baseline", upstream="pinecone", confirm=True)["memories"] == 151
    assert (found(top_k=1), found(namespace="n")) == ({"r1": "Text 1"}, {"r1": "Tea"})
