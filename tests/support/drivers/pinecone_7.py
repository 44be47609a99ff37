import asyncio
import os

from langchain_core.embeddings import Embeddings
from pinecone import Pinecone, PineconeAsyncio


class Constant(Embeddings):
    def embed_documents(self, texts):
        return [[0.5, 0.25] for _ in texts]

    def embed_query(self, text):
        return [0.5, 0.25]


def drive(url, key, vectors, documents, ids):
    client = Pinecone(api_key=key, host=url)
    index = client.Index(vectors)
    for whole in (True, False):
        index.query(vector=[1.0, 0.0], top_k=9, namespace="n", include_metadata=whole, include_values=whole)
    assert set(index.fetch(ids=ids, namespace="n").vectors) == set(ids)
    list(index.list(namespace="n"))
    index.search(namespace="n", query={"top_k": 9, "inputs": {"text": "q"}}, fields=["text", "title"])
    index.upsert_records("records", [{"_id": "a", "text": "A record"}, {"id": "b", "text": "Another"}])
    index.update(id="a", set_metadata={"shelf": "x"}, namespace="records")
    index.delete(ids=["b"], namespace="records")
    asyncio.run(drive_async(url, key, vectors, ids))
    drive_langchain(url, key, vectors)


async def drive_async(url, key, vectors, ids):
    async with PineconeAsyncio(api_key=key, host=url) as client:
        host = (await client.describe_index(vectors)).host
        async with client.IndexAsyncio(host=host) as index:
            await index.query(vector=[1.0, 0.0], top_k=9, namespace="n", include_metadata=True)
            await index.fetch(ids=ids, namespace="n")


def drive_langchain(url, key, vectors):
    os.environ.update(PINECONE_CONTROLLER_HOST=url, PINECONE_API_KEY=key)
    from langchain_pinecone import PineconeVectorStore

    store = PineconeVectorStore.from_existing_index(vectors, Constant())
    store.similarity_search("q", k=9, namespace="n")
    store.add_texts(["Written by LangChain"], namespace="own")
    for found in (
        store.similarity_search("q", namespace="own"),
        asyncio.run(store.asimilarity_search("q", namespace="own")),
    ):
        assert [one.page_content for one in found] == ["Written by LangChain"]
