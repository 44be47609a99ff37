from pinecone import Pinecone


def drive(url, key, vectors, documents, ids):
    client = Pinecone(api_key=key, host=url)
    list(client.indexes.list())
    index, everything = client.Index(vectors), {"text": {"$ne": ""}}
    index.update(filter=everything, set_metadata={"shelf": "x"}, namespace="n")
    for whole in (True, False):
        index.query(vector=[1, 0], top_k=9, namespace="n", include_metadata=whole, include_values=whole)
    index.fetch(ids=ids, namespace="n")
    index.fetch_by_metadata(filter=everything, namespace="n")
    list(index.list(namespace="n"))
    index.describe_index_stats()
    documents = client.Index(documents).documents
    by_text = [{"type": "text", "query": "q", "fields": ["text"]}]
    for fields in (["*"], ["text", "title"], None):
        index.search(namespace="n", top_k=9, inputs={"text": "q"}, fields=fields)
        documents.search(namespace="n", score_by=by_text, top_k=9, include_fields=fields)
        documents.fetch(namespace="n", ids=ids, include_fields=fields)
    list(documents.list(namespace="n"))
