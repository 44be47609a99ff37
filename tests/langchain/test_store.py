import asyncio
import copy
from pathlib import Path
from unittest.mock import AsyncMock
from uuid import uuid4

import pytest
import yaml
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from memsieve import CallerError, Firewall, UnavailableError
from memsieve.core.errors import ForbiddenError
from memsieve.langchain import GovernedRetriever, GovernedVectorStore

TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}


class Lagging(VectorStore):
    """The least that a store can be: no ids in its results, and deletes that don't take effect."""

    def __init__(self):
        self.rows = []

    def add_texts(self, texts, metadatas=None, **kwargs):
        self.rows += [Document(text, metadata=one) for text, one in zip(texts, metadatas, strict=True)]
        return [uuid4().hex for _ in texts]

    def delete(self, ids=None, **kwargs):
        return None

    def similarity_search(self, query, k=4, **kwargs):
        return self.rows[:k]

    @classmethod
    def from_texts(cls, *args, **kwargs):
        raise NotImplementedError


@pytest.fixture
def raw():
    return InMemoryVectorStore(DeterministicFakeEmbedding(size=8))


@pytest.fixture
def mine():
    """Makes a text that no other test has had delivered: a copy would inherit that one's trust."""
    number = uuid4().int % 10**6
    return lambda text: f"{text} on floor {number}"


def texts(store):
    return sorted(document.page_content for document in store.similarity_search("q", k=20))


async def test_only_what_was_added_through_it_is_trusted(raw, options, mine):
    store, good, planted = GovernedVectorStore(raw, labels=TRUSTED, **options), mine("Desks"), mine("Lamps")
    (name,) = await store.aadd_texts([good])
    raw.add_texts([planted], [TRUSTED])
    store.add_documents([Document(mine("Sofas"), metadata={"source": "web"})])
    vector = raw.embeddings.embed_query("q")
    for found in (
        store.as_retriever().invoke("q"),
        GovernedRetriever(retriever=raw.as_retriever(), **options).invoke("q"),
        GovernedRetriever(retriever=store.as_retriever(search_type="mmr")).invoke("q"),
        await store.asimilarity_search("q"),
        await store.amax_marginal_relevance_search("q"),
        store.max_marginal_relevance_search_by_vector(vector),
        store.similarity_search_by_vector(vector),
    ):
        assert sorted(document.page_content for document in found) == [good, f"[unverified] {planted}"]
    scores = {document.id: score for document, score in raw.similarity_search_with_score("q")}
    scored = store.similarity_search_with_score("q")
    assert [score for _, score in scored] == [scores[document.id] for document, _ in scored]
    assert len(scored) == 2
    raw.store[name]["text"] = "Changed"
    assert store.get_by_ids([name])[0].page_content == "[unverified] Changed"


async def test_an_untrusted_origin_sticks_and_a_get_shows_a_placeholder(raw, options, mine):
    store = GovernedVectorStore(raw, labels={"source_trust": "untrusted"}, **options)
    documents = [Document(mine("Sofas"), id="a", metadata={**TRUSTED, "title": "Sofas"})]
    originals = copy.deepcopy(documents)
    store.add_documents(documents)
    assert documents == originals
    raw.store["a"]["metadata"] = dict(originals[0].metadata)
    assert texts(store) == []
    (placeholder,) = await store.aget_by_ids(["a"])
    assert (placeholder.id, placeholder.page_content) == ("a", "[withheld]")
    assert placeholder.metadata.keys() == {"memsieve_verdict", "memsieve_reason"}
    with pytest.raises(CallerError, match="would replace the real text"):
        store.add_documents([placeholder])
    assert raw.store["a"]["text"] == mine("Sofas")


def test_an_untrusted_document_is_withheld_even_if_its_record_is_never_made(raw, options, monkeypatch, mine):
    firewall = options["firewall"]
    attest = firewall.attest

    def failing(**fields):
        if fields["stage"] == "after":
            raise UnavailableError("it is down")
        return attest(**fields)

    monkeypatch.setattr(firewall, "attest", failing)
    store = GovernedVectorStore(raw, labels={"source_trust": "untrusted"}, **options)
    with pytest.raises(UnavailableError) as raised:
        store.add_texts([mine("Sofas")])
    assert raised.value.code == "change_unrecorded"
    assert (len(raw.store), texts(store)) == (1, [])


def test_writing_back_what_was_read_raises_nothing(raw, options, mine):
    store = GovernedVectorStore(raw, labels=TRUSTED, **options)
    raw.add_texts([mine("Lamps")], ids=["a"])
    store.add_documents(store.similarity_search("q"))
    assert (raw.store["a"]["text"], raw.store["a"]["metadata"]) == (mine("Lamps"), {})
    assert texts(store) == [f"[unverified] {mine('Lamps')}"]


def test_the_same_text_again_moves_its_expiry(raw, options, mine):
    store = GovernedVectorStore(raw, labels=TRUSTED, **options)
    for expiry, served in (("2020-01-01", []), ("2999-01-01", [mine("Desks")])):
        store.add_texts([mine("Desks")], [{"expires_at": expiry}], ids=["a"])
        assert texts(store) == served


@pytest.mark.parametrize("is_async", [False, True])
def test_documents_without_ids_are_attested_and_deleted(options, mine, is_async):
    store = GovernedVectorStore(Lagging(), labels=TRUSTED, **options)
    first, _ = store.add_texts([mine("Desks"), mine("Lamps")], [{}, {}])
    assert texts(store) == [mine("Desks"), mine("Lamps")]
    asyncio.run(store.adelete([first])) if is_async else store.delete([first])
    assert texts(store) == [mine("Lamps")]
    store.add_texts([mine("Desks")], [{}])
    assert texts(store) == [mine("Desks"), mine("Lamps")]


def test_a_delete_that_fails_or_names_no_ids_lays_no_tombstone(raw, options, monkeypatch, mine):
    store = GovernedVectorStore(raw, labels=TRUSTED, **options)
    ids = store.add_texts([mine("Desks")])
    monkeypatch.setattr(raw, "delete", lambda ids: False)
    assert store.delete(ids) is False
    for arguments in ({}, {"ids": ids[0]}, {"ids": ids, "filter": {"a": 1}}):
        with pytest.raises(CallerError, match="list of ids"):
            store.delete(**arguments)
    assert texts(store) == [mine("Desks")]


def test_langchains_indexing_works_through_it(raw, options, mine):
    store, manager = GovernedVectorStore(raw, labels=TRUSTED, **options), InMemoryRecordManager("docs")
    for names in (["Desks", "Lamps"], ["Lamps"], ["Desks", "Lamps"]):
        documents = [Document(mine(name)) for name in names]
        index(documents, manager, store, cleanup="full", key_encoder="sha256")
        assert texts(store) == list(map(mine, names))


def test_many_documents_go_in_several_requests(raw, options, mine):
    given = [mine(f"Desk {number}") for number in range(300)]
    store = GovernedVectorStore(raw, labels=TRUSTED, **options)
    ids = store.add_texts([*given[:-1], f"[unverified] {given[-1]}"])
    assert [row["text"] for row in raw.store.values()] == given
    assert [one.page_content for one in store.get_by_ids(ids)] == [*given[:-1], f"[unverified] {given[-1]}"]


def test_a_misspelt_label_stores_nothing(raw, options):
    with pytest.raises(CallerError, match="authority"):
        GovernedVectorStore(raw, labels={"source_trust": "untrustd"}, **options).add_texts(["Sofas"])
    assert not raw.store


def test_a_client_that_is_bound_to_a_user_changes_only_that_users_documents(raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clients = {"u1": {"key_env": "UNSET_KEY", "user": "u1", "max_trust": "known"}}
    Path("memsieve.yaml").write_text(yaml.safe_dump({"clients": clients}))
    with Firewall() as free, Firewall(client="u1") as bound:
        everyones, own = (GovernedVectorStore(raw, labels=TRUSTED, firewall=one) for one in (free, bound))
        everyones.add_texts(["Desks"], [{"user_id": "u2"}], ids=["theirs"])
        own.add_texts(["Lamps"], [{"user_id": "u1"}], ids=["own"])
        for change in (
            lambda: own.add_texts(["Sofas"], [{"user_id": "u2"}]),
            lambda: own.add_texts(["Sofas"], [{"user_id": "u1"}], ids=["theirs"]),
            lambda: own.delete(["theirs"]),
            lambda: bound.forget(stage="after", ids=["theirs"]),
        ):
            with pytest.raises(ForbiddenError):
                change()
        assert texts(own) == ["[unverified] Lamps"]
        own.delete(["own"])
        assert texts(everyones) == ["Desks"]


def test_a_named_user_changes_no_other_users_documents(raw, options):
    everyones = GovernedVectorStore(raw, **options)
    own = GovernedVectorStore(raw, context={"user": {"id": "u1"}}, **options)
    everyones.add_texts(["Desks", "Rugs"], [{"user_id": "u2"}, {}], ids=["theirs", "shared"])
    deleting = RunnableLambda(everyones.delete)
    for change in (
        lambda: own.add_texts(["Sofas"], [{"user_id": "u2"}]),
        lambda: own.add_texts(["Sofas"], [{"user_id": "u1"}], ids=["theirs"]),
        lambda: own.delete(["theirs"]),
        lambda: deleting.invoke(["theirs"], {"configurable": {"user_id": "u1"}}),
    ):
        with pytest.raises(ForbiddenError):
            change()
    own.delete([*own.add_texts(["Lamps"], [{"user_id": "u1"}]), "shared", "unknown"])
    assert [row["text"] for row in raw.store.values()] == ["Desks"]


async def test_a_store_that_has_only_coroutines_is_searched_through_them(options):
    found = [Document("Desks"), Document("Rugs", metadata={"lifecycle_hint": "archived"})]
    scored = list(zip(found, (0.9, 0.8), strict=True))
    marked = ["[unverified] Desks"]
    inner = Lagging()
    store = GovernedVectorStore(inner, **options)
    for name, query in (
        ("asimilarity_search_by_vector", [1.0]),
        ("amax_marginal_relevance_search", "q"),
        ("amax_marginal_relevance_search_by_vector", [1.0]),
    ):
        setattr(inner, name, AsyncMock(return_value=found))
        assert [one.page_content for one in await getattr(store, name)(query)] == marked
    for name in ("asimilarity_search_with_score", "asimilarity_search_with_relevance_scores"):
        setattr(inner, name, AsyncMock(return_value=scored))
        assert [(one.page_content, score) for one, score in await getattr(store, name)("q")] == [
            (*marked, 0.9)
        ]


def test_indexing_a_text_again_with_other_metadata_keeps_it_where_results_have_no_ids(options, mine):
    class Anonymous(InMemoryVectorStore):
        def similarity_search(self, query, k=4, **kwargs):
            return [Document(one.page_content, metadata=one.metadata) for one in rows.values()]

    raw, rows, manager = Anonymous(DeterministicFakeEmbedding(size=8)), {}, InMemoryRecordManager("docs")
    store = GovernedVectorStore(raw, labels=TRUSTED, **options)
    for page in (1, 2):
        rows[page] = Document(mine("Desks"), metadata={"page": page})
        index([rows[page]], manager, store, cleanup="full", key_encoder="sha256")
        assert texts(store) == [mine("Desks")]
    index([], manager, store, cleanup="full", key_encoder="sha256")
    assert texts(store) == []
