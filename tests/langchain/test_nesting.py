"""Inside and around LangChain's own retrievers, tools and tracers."""

from unittest.mock import MagicMock

import pytest
from langchain_classic.retrievers import (
    ContextualCompressionRetriever,
    EnsembleRetriever,
    MergerRetriever,
    MultiQueryRetriever,
    MultiVectorRetriever,
)
from langchain_classic.retrievers.document_compressors import DocumentCompressorPipeline
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import ConfigurableField, RunnableLambda, RunnablePassthrough
from langchain_core.stores import InMemoryStore
from langchain_core.tools import create_retriever_tool
from langchain_core.tracers.context import collect_runs, tracing_v2_enabled
from langsmith import tracing_context

from memsieve import CallerError
from memsieve.langchain import GovernedCompressor, GovernedRetriever, GovernedVectorStore
from tests.langchain.test_retriever import MIXED, OWNED, Listed, Ranked, ids

AS_U1 = {"configurable": {"user_id": "u1"}}


class Forgetful(BaseRetriever):
    """Hands on nothing, not even its callbacks."""

    inner: BaseRetriever

    def _get_relevant_documents(self, query):
        return self.inner.invoke(query)

    async def _aget_relevant_documents(self, query):
        return await self.inner.ainvoke(query)


def compressing(retriever, *steps):
    pipeline = DocumentCompressorPipeline(transformers=list(steps))
    return ContextualCompressionRetriever(base_retriever=retriever, base_compressor=pipeline)


def multiplying(retriever):
    return MultiQueryRetriever(retriever=retriever, llm_chain=RunnableLambda(lambda _: ["q", "r"]))


async def test_the_identity_given_to_an_outer_retriever_counts(options):
    governed = GovernedRetriever(retriever=Listed(documents=OWNED), **options)
    parents = InMemoryStore()
    parents.mset([(one.id, one) for one in OWNED])
    store = GovernedVectorStore(Ranked(OWNED), **options)
    for outer in (
        compressing(governed),
        compressing(governed.retriever, GovernedCompressor(**options)),
        EnsembleRetriever(retrievers=[governed]),
        Forgetful(inner=governed),
        MultiVectorRetriever(vectorstore=store, docstore=parents, id_key="user_id"),
    ):
        assert ids(outer.invoke("q", AS_U1)) == ids(await outer.ainvoke("q", AS_U1)) == ["u1"]
        assert ids(outer.with_config(AS_U1).batch(["q", "r"])[1]) == ["u1"]
        assert ids(outer.invoke("q")) == ids(await outer.ainvoke("q")) == ["u1", "u2"]
    tool = create_retriever_tool(multiplying(governed), "notes", "Finds notes")
    assert tool.invoke("q", AS_U1) == await tool.ainvoke("q", AS_U1) == "[unverified] A note of u1"


async def test_an_identity_that_may_have_been_lost_releases_no_owned_document(options):
    governed = GovernedRetriever(retriever=Listed(documents=OWNED), **options)
    for outer in (
        multiplying(governed),
        MergerRetriever(retrievers=[governed]),
        compressing(EnsembleRetriever(retrievers=[governed])),
    ):
        assert ids(outer.invoke("q", AS_U1)) == ["u1"]
        with pytest.raises(CallerError, match="`metadata`"):
            await outer.ainvoke("q", AS_U1)
        assert ids(await outer.ainvoke("q", {"metadata": {"user_id": "u1"}})) == ["u1"]
        assert ids(await (RunnablePassthrough() | outer).ainvoke("q", AS_U1)) == ["u1"]
    ownerless = GovernedRetriever(retriever=Listed(documents=MIXED[:1]), **options)
    assert ids(await multiplying(ownerless).ainvoke("q")) == ["plain"]
    everyones = governed.model_copy(update={"any_owner": True})
    assert ids(await multiplying(everyones).ainvoke("q")) == ["u1", "u2"]


async def test_nor_one_that_is_private_to_an_agent(options):
    private = Document("A plan", id="plan", metadata={"scope": "private", "agent_id": "a2"})
    outer = multiplying(GovernedRetriever(retriever=Listed(documents=[private]), **options))
    with pytest.raises(CallerError, match="`metadata`"):
        await outer.ainvoke("q", {"configurable": {"agent_id": "a1"}})
    assert await outer.ainvoke("q", {"metadata": {"agent_id": "a1"}}) == []


def test_none_and_other_settings_do_not_switch_the_owner_check_off(options):
    governed = GovernedRetriever(retriever=Listed(documents=OWNED), **options)
    nobody = {"configurable": {"user_id": None}}
    with pytest.raises(CallerError, match="who is asking"):
        governed.invoke("q", nobody)
    assert ids(governed.invoke("q", {**nobody, "metadata": {"user_id": "u1"}})) == ["u1"]
    tunable = governed.configurable_fields(k=ConfigurableField(id="k"))
    step = RunnableLambda(lambda query: tunable.invoke(query, {"configurable": {"k": 2}}))
    assert ids(step.invoke("q", AS_U1)) == ["u1"]


def test_a_document_that_is_governed_twice_is_marked_once(options):
    governed = GovernedRetriever(retriever=Listed(documents=MIXED), **options)
    assert compressing(governed, GovernedCompressor(**options)).invoke("q") == governed.invoke("q")


async def test_events_show_nothing_of_a_retriever_that_the_inner_one_calls(options):
    chain = RunnablePassthrough() | GovernedRetriever(
        retriever=Forgetful(inner=Listed(documents=MIXED)), **options
    )
    events = repr([event async for event in chain.astream_events("q", version="v2")])
    assert "Parcels leave" in events
    assert "hunter2" not in events


@pytest.mark.parametrize("is_async", [False, True])
async def test_tracers_that_are_switched_on_outside_the_config_see_only_what_was_delivered(options, is_async):
    governed = GovernedRetriever(retriever=RunnablePassthrough() | Listed(documents=MIXED), **options)
    for switch in (
        lambda client: tracing_context(enabled=True, client=client),
        lambda client: tracing_v2_enabled(client=client),
    ):
        client = MagicMock()
        with switch(client), collect_runs() as collector:
            await governed.ainvoke("q") if is_async else governed.invoke("q")
        for seen in (repr(client.mock_calls), repr([run.outputs for run in collector.traced_runs])):
            assert "Parcels leave" in seen
            assert "hunter2" not in seen
