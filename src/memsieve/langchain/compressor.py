"""Governing as a step of a compression pipeline."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.runnables import ensure_config

from memsieve.langchain.documents import delivered, offered
from memsieve.langchain.options import Options, run_of


class GovernedCompressor(Options, BaseDocumentCompressor):
    """Put it first: trust is bound to the text as it was stored, which other compressors change."""

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        documents = list(documents)
        answer = self.firewall.filter(**self._request(documents, query, callbacks))
        return delivered(documents, answer.documents)

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        documents = list(documents)
        answer = await self.firewall.afilter(**self._request(documents, query, callbacks))
        return delivered(documents, answer.documents)

    def _request(self, documents: list[Document], query: str, callbacks: Callbacks) -> dict[str, Any]:
        # A compressor is given no config: there is that of a chain around it, and its callbacks' metadata.
        config = ensure_config({"callbacks": callbacks})
        fields = self.request_fields(config, run_of(config))
        return {**fields, "query_text": query, "documents": offered(documents)}
