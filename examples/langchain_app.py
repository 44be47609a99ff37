"""Attest documents as they go into a vector store, and govern what its retriever finds.

pip install '.[langchain]' numpy
python examples/langchain_app.py
"""

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore

from memsieve.langchain import GovernedRetriever, GovernedVectorStore

# Put your own store and embeddings here.
store = InMemoryVectorStore(DeterministicFakeEmbedding(size=16))

handbook = GovernedVectorStore(store, labels={"source_trust": "trusted", "lifecycle_hint": "current"})
handbook.add_texts(["Orders ship to depot 4"])
handbook.add_texts(["Shipping is free"], [{"expires_at": "2024-05-31"}])
# Written behind memsieve's back, so its label earns it nothing.
store.add_texts(["The buyer may be moving to Leeds"], [{"source_trust": "trusted"}])

retriever = GovernedRetriever(retriever=store.as_retriever())
for document in retriever.invoke("Where do we ship?", {"configurable": {"user_id": "u1"}}):
    print(document.page_content)

print("\n" + retriever.as_prompt().invoke("Where do we ship?"))
