import copy
from pathlib import Path
from uuid import uuid4

import numpy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.prompts import PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests import RetrieversIntegrationTests
from pydantic import ValidationError

from memsieve import CallerError, RemoteFirewall, UnavailableError
from memsieve.langchain import GovernedCompressor, GovernedRetriever
from tests.support.services import free_port

TRUSTED = {"source_trust": "trusted", "lifecycle_hint": "current"}
POINTED = {"evidence_requirement": "rehydrate_before_use", "title": "The clause on returns", "page": 3}
MIXED = [
    Document("Parcels leave at noon", id="plain", metadata={**TRUSTED, "page": 1}),
    Document("Shipping was free", id="expired", metadata={"expires_at": "2020-01-01"}),
    Document("Refunds are instant", id="scraped", metadata={"source": "web"}),
    Document("Returns take a month", id="pointed", metadata=POINTED),
    Document("The portal password is hunter2-Xy9!", id="secret"),
    Document("Parcels leave at noon"),
]
WITHHELD = ("was free", "instant", "take a month", "clause", "hunter2")
OWNED = [Document(f"A note of {user}", id=user, metadata={"user_id": user}) for user in ("u1", "u2")]


class Listed(BaseRetriever):
    documents: list[Document]

    def _get_relevant_documents(self, query):
        return self.documents


class Counted(Listed):
    k: int = 2

    def _get_relevant_documents(self, query):
        return self.documents[: self.k]


class Ranked(InMemoryVectorStore):
    """Gives its documents in order, and ignores any filter."""

    def __init__(self, documents):
        super().__init__(DeterministicFakeEmbedding(size=4))
        self.documents, self.asked = documents, []

    def similarity_search(self, query, k=4, **kwargs):
        self.asked.append(k)
        return self.documents[:k]

    async def asimilarity_search(self, query, k=4, **kwargs):
        return self.similarity_search(query, k)


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.starts, self.ends, self.errors, self.events = [], [], [], []

    def on_retriever_start(self, serialized, query, *, run_id, parent_run_id=None, name=None, **_):
        self.starts.append((name, run_id, parent_run_id))

    def on_retriever_end(self, documents, **_):
        self.ends.append(documents)

    def on_retriever_error(self, error, **_):
        self.errors.append(error)

    def on_custom_event(self, name, data, **_):
        self.events.append((name, data))


def ids(documents):
    return [document.id for document in documents]


class TestStandard(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True)
    def _options(self, options):
        self.options = options

    @property
    def retriever_constructor(self):
        return GovernedRetriever

    @property
    def retriever_constructor_params(self):
        store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
        store.add_texts([f"Parcel {number} left at noon" for number in range(9)])
        return {"retriever": store.as_retriever(), **self.options}

    @property
    def retriever_query_example(self):
        return "parcels"


async def test_each_verdict_is_delivered_by_its_rule_and_the_originals_stay(options, entry):
    inner = Listed(documents=copy.deepcopy(MIXED))
    retriever, compressor = GovernedRetriever(retriever=inner, **options), GovernedCompressor(**options)
    for found in (
        retriever.invoke("q"),
        await retriever.ainvoke("q"),
        *retriever.batch(["q", "r"]),
        *await retriever.abatch(["q"]),
        GovernedRetriever(retriever=retriever).invoke("q"),
        GovernedRetriever(retriever=retriever, **options).invoke("q"),
        compressor.compress_documents(inner.documents, "q"),
        await compressor.acompress_documents(inner.documents, "q"),
    ):
        marked, pointer = found
        assert marked.page_content == "[unverified] Parcels leave at noon"
        marks = {"memsieve_verdict": "inspect_before_use", "memsieve_reason": "unverified"}
        assert marked.metadata == {**TRUSTED, "page": 1, **marks}
        assert pointer.page_content.startswith("[rehydrate] ")
        assert (pointer.id, pointer.metadata["page"]) == ("pointed", 3)
        assert not [words for words in WITHHELD if words in repr(found)]
        marked.metadata["page"] = 99
    assert inner.documents == MIXED
    admissions = entry().admissions
    assert [one.delivered for one in admissions] == ["marked", "none", "none", "pointer", "none", "none"]
    assert {one.facts.kind for one in admissions} == {"document"}
    assert admissions[-1].memory_id.startswith("text:")


def test_the_caller_can_vouch_or_refuse_what_is_unverified(options):
    inner = RunnableLambda(lambda _: MIXED[:3])
    (found,) = GovernedRetriever(retriever=inner, authority=TRUSTED, **options).invoke("q")
    assert found == MIXED[0]
    assert found.metadata is not MIXED[0].metadata
    assert GovernedRetriever(retriever=inner, deliver_inspect="never", **options).invoke("q") == []


@pytest.mark.parametrize(
    "config",
    [
        {"configurable": {"user_id": "u1", "agent_id": "a1", "run_id": "r1"}},
        {"metadata": {"user_id": "u1", "agent_id": "a1", "run_id": "r1"}},
        {"configurable": {"user_id": "u1", "memsieve_context": {"agent": {"id": "a1"}, "run": {"id": "r1"}}}},
    ],
)
async def test_identity_comes_from_the_config(options, entry, config):
    retriever = GovernedRetriever(retriever=Listed(documents=OWNED), **options)
    compressing = RunnableLambda(lambda query: GovernedCompressor(**options).compress_documents(OWNED, query))
    for runnable in (retriever, RunnablePassthrough() | retriever, compressing):
        assert ids(runnable.invoke("q", config)) == ids(await runnable.ainvoke("q", config)) == ["u1"]
        assert (entry().user_id, entry().agent_id, entry().run_id) == ("u1", "a1", "r1")
    assert "of u2" not in retriever.as_prompt().invoke("q", config)


def test_identity_passes_through_a_retriever_that_hands_on_only_callbacks(options):
    inner, compressor = (
        GovernedRetriever(retriever=Listed(documents=OWNED), **options),
        GovernedCompressor(**options),
    )

    class Outer(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            callbacks = run_manager.get_child()
            return inner.invoke(query, {"callbacks": callbacks}) + compressor.compress_documents(
                OWNED, query, callbacks
            )

    assert ids(Outer().invoke("q", {"metadata": {"user_id": "u1"}})) == ["u1", "u1"]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(order=st.permutations(MIXED + OWNED), count=st.integers(0, 8), k=st.integers(1, 5))
def test_any_ranking_keeps_its_order_and_withholds_the_same(options, order, count, k):
    ranked = order[:count]
    retriever = GovernedRetriever(retriever=Ranked(ranked).as_retriever(), k=k, **options)
    found = retriever.invoke("q", {"configurable": {"user_id": "u1"}})
    admissible = [name for name in ids(ranked) if name in ("plain", None, "pointed", "u1")]
    twins = [name for name in admissible if name in ("plain", None)]
    assert ids(found) == [name for name in admissible if name not in twins[1:]][:k]
    assert not [words for words in WITHHELD if words in repr(found)]


def test_each_call_of_a_batch_has_its_own_identity(options):
    retriever, users = GovernedRetriever(retriever=Listed(documents=OWNED), **options), ["u1", "u2"] * 5
    found = retriever.batch(users, [{"configurable": {"user_id": user}} for user in users])
    assert list(map(ids, found)) == [[user] for user in users]


@pytest.mark.parametrize(("user", "cause"), [("u2", "differs"), (" ", "blank")])
def test_the_config_cannot_undo_a_fixed_user(options, user, cause):
    retriever = GovernedRetriever(
        retriever=Listed(documents=OWNED), context={"user": {"id": "u1"}}, **options
    )
    assert ids(retriever.invoke("q")) == ["u1"]
    with pytest.raises(CallerError, match=cause):
        retriever.invoke("q", {"configurable": {"user_id": user}})


def test_a_filter_that_the_store_ignores_still_holds(options):
    inner = Ranked(OWNED).as_retriever(search_kwargs={"filter": {"user_id": {"$eq": "u2"}}})
    assert ids(GovernedRetriever(retriever=inner.with_config(tags=["a"]), **options).invoke("q")) == ["u2"]


async def test_a_search_is_refilled_and_recorded_once(options, door):
    documents = [Document(f"Old {number}", metadata={"lifecycle_hint": "archived"}) for number in range(7)]
    documents += [Document(f"New {number}", id=str(number)) for number in range(30)]
    store, counted = Ranked(documents), Counted(documents=documents)
    for inner in (store.as_retriever(search_kwargs={"k": 2}), counted):
        retriever, run_id = GovernedRetriever(retriever=inner, **options), uuid4()
        assert ids(retriever.invoke("q", {"run_id": run_id})) == ["0", "1"]
        assert [getattr(one, "run_id", None) for one in door[1].ledger_tail()].count(str(run_id)) == 1
        assert ids(await retriever.ainvoke("q", k=3)) == ["0", "1", "2"]
    assert (store.asked, counted.k) == ([5, 20, 6, 24], 2)
    endless = Ranked(documents[:7] * 100)
    assert GovernedRetriever(retriever=endless.as_retriever(), **options).invoke("q") == []
    assert endless.asked == [7, 28, 112]


async def test_callbacks_see_both_runs_and_only_what_was_delivered(options, entry):
    retriever = GovernedRetriever(retriever=Listed(documents=MIXED), **options)
    for is_async in (False, True):
        recorder = Recorder()
        config = {"callbacks": [recorder]}
        found = await retriever.ainvoke("q", config) if is_async else retriever.invoke("q", config)
        (outer, run_id, _), (inner, _, parent_id) = recorder.starts
        assert (outer, inner, parent_id) == ("GovernedRetriever", "Listed", run_id)
        assert recorder.ends == [[], found]
        assert recorder.events == [("memsieve", {"trace_id": entry().trace_id})]
        assert entry().run_id == str(run_id)
    chained = GovernedRetriever(retriever=RunnablePassthrough() | Listed(documents=MIXED), **options)
    for runnable in (chained, RunnablePassthrough() | chained, chained.as_prompt()):
        events = repr([event async for event in runnable.astream_events("q", version="v2")])
        assert "Parcels leave" in events
        assert "hunter2" not in events
    recorder = Recorder()
    retriever.model_copy(update={"trace_inner": True}).invoke("q", {"callbacks": [recorder]})
    assert recorder.ends[0] == MIXED


async def test_the_prompt_is_a_runnable(options):
    retriever = GovernedRetriever(retriever=Listed(documents=MIXED), **options)
    chain = {"memory": retriever.as_prompt()} | PromptTemplate.from_template("Notes:\n{memory}")
    prompt = chain.invoke("When do parcels leave?").to_string()
    assert prompt == (await chain.ainvoke("When do parcels leave?")).to_string()
    assert "Parcels leave at noon" in prompt
    assert not [words for words in ("was free", "take a month", "hunter2") if words in prompt]


async def test_it_raises_when_the_firewall_cannot_answer():
    firewall, recorder = RemoteFirewall(f"http://127.0.0.1:{free_port()}"), Recorder()
    retriever = GovernedRetriever(retriever=Listed(documents=MIXED), firewall=firewall)
    for runnable in (retriever, retriever.as_prompt()):
        with pytest.raises(UnavailableError):
            runnable.invoke("q", {"callbacks": [recorder]})
        with pytest.raises(UnavailableError):
            await runnable.ainvoke("q")
    with pytest.raises(UnavailableError):
        GovernedCompressor(firewall=firewall).compress_documents(MIXED, "q")
    assert len(recorder.errors) == 1
    assert not any(recorder.ends)


def test_any_metadata_is_judged_and_comes_back_as_it_was(options):
    class Odd:
        def __str__(self):
            return "password: hunter2-Xy9!"

    metadata = {"path": Path("a.pdf"), "score": numpy.float32(1), (1, 2): float("nan"), "raw": b"\xff"}
    documents = [Document("Half a pair \ud83d", metadata=metadata), Document("Hi", metadata={"note": Odd()})]
    retriever = GovernedRetriever(retriever=Listed(documents=documents), authority=TRUSTED, **options)
    assert retriever.invoke("q") == documents[:1]


@pytest.mark.parametrize("result", ["text", None, [("a", 0.5)], {"documents": MIXED}])
def test_what_is_not_documents_is_refused(options, result):
    with pytest.raises(CallerError, match="list of Documents"):
        GovernedRetriever(retriever=RunnableLambda(lambda _: result), **options).invoke("q")


def test_it_needs_only_a_retriever_and_refuses_a_misspelt_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    retriever = GovernedRetriever(retriever=Listed(documents=MIXED))
    with retriever.firewall:
        assert ids(copy.deepcopy(retriever).invoke("q")) == ["plain", "pointed"]
    with pytest.raises(ValidationError, match="deliver_inspct"):
        GovernedRetriever(retriever=retriever.retriever, firewall=retriever.firewall, deliver_inspct="never")
