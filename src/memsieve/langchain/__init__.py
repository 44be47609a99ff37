"""memsieve in LangChain: a retriever, a vector store and a document compressor."""

from memsieve.library.extras import needs_extra

with needs_extra("langchain", "langchain_core"):
    from memsieve.langchain.compressor import GovernedCompressor
    from memsieve.langchain.retriever import GovernedRetriever
    from memsieve.langchain.store import GovernedVectorStore

__all__ = ["GovernedCompressor", "GovernedRetriever", "GovernedVectorStore"]
