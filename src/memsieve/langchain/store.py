"""A vector store around any other: its writes are attested, its deletes remembered, its reads governed."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.runnables import ensure_config
from langchain_core.vectorstores import VectorStore

from memsieve.actions.documents.changes import Attested
from memsieve.actions.documents.filtering import Filtered
from memsieve.actions.documents.model import DEFAULT_COLLECTION
from memsieve.core.errors import CallerError, UnavailableError
from memsieve.core.markers import without_verdict_keys
from memsieve.langchain.documents import delivered, offered
from memsieve.langchain.options import Options
from memsieve.langchain.refill import Search
from memsieve.langchain.retriever import DEFAULT_K, GovernedRetriever

Scored = list[tuple[Document, float]]

# Documents in one request, which keeps it far below the server's limits.
_BATCH = 250


class GovernedVectorStore(VectorStore):
    """`labels` are the writer's word for the documents that are added. `options` are the retriever's."""

    def __init__(self, store: VectorStore, *, labels: dict[str, str] | None = None, **options: Any) -> None:
        if not isinstance(store, VectorStore):
            raise TypeError(f"GovernedVectorStore wraps a VectorStore, not {type(store).__name__}")
        if options.get("upstream") is not None:
            raise CallerError("an upstream's writes are attested by its proxy; point the store at that")
        self._store = store
        self._labels = labels
        self._options = Options(**options)
        self._firewall = self._options.firewall
        self._collection = self._options.collection or DEFAULT_COLLECTION

    @classmethod
    def from_texts(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("wrap an empty store, then call `add_texts` or `add_documents`")

    @property
    def embeddings(self) -> Embeddings | None:
        return self._store.embeddings

    def as_retriever(self, **kwargs: Any) -> GovernedRetriever:  # type: ignore[override]
        return GovernedRetriever(retriever=self._store.as_retriever(**kwargs), **dict(self._options))

    def add_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        given = _with_ids(list(documents), kwargs.get("ids"))
        checks = [self._firewall.attest(**request) for request in self._attests("before", given)]
        ids = self._store.add_documents(_corrected(given, checks), **kwargs)
        with _made_already():
            for request in self._attests("after", _as_stored(given, ids)):
                self._firewall.attest(**request)
        return ids

    async def aadd_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        given = _with_ids(list(documents), kwargs.get("ids"))
        checks = [await self._firewall.aattest(**request) for request in self._attests("before", given)]
        ids = await self._store.aadd_documents(_corrected(given, checks), **kwargs)
        with _made_already():
            for request in self._attests("after", _as_stored(given, ids)):
                await self._firewall.aattest(**request)
        return ids

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool | None:
        if not (ids := _named(ids, kwargs)):
            return None
        for request in self._forgets("before", ids):
            self._firewall.forget(**request)
        # Most stores answer `None` when they have deleted.
        if (done := self._store.delete(ids, **kwargs)) is not False:
            with _made_already():
                for request in self._forgets("after", ids):
                    self._firewall.forget(**request)
        return done

    async def adelete(self, ids: list[str] | None = None, **kwargs: Any) -> bool | None:
        if not (ids := _named(ids, kwargs)):
            return None
        for request in self._forgets("before", ids):
            await self._firewall.aforget(**request)
        if (done := await self._store.adelete(ids, **kwargs)) is not False:
            with _made_already():
                for request in self._forgets("after", ids):
                    await self._firewall.aforget(**request)
        return done

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found, answer = self._search("", None, {}, "listing").run(lambda _: self._store.get_by_ids(ids))
        return delivered(found, answer.documents)

    async def aget_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        search = self._search("", None, {}, "listing")
        found, answer = await search.arun(lambda _: self._store.aget_by_ids(ids))
        return delivered(found, answer.documents)

    def similarity_search(self, query: str, k: int = DEFAULT_K, **kwargs: Any) -> list[Document]:
        return self._read(self._store.similarity_search, query, k, kwargs)

    async def asimilarity_search(self, query: str, k: int = DEFAULT_K, **kwargs: Any) -> list[Document]:
        return await self._aread(self._store.asimilarity_search, query, k, kwargs)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = DEFAULT_K, **kwargs: Any
    ) -> list[Document]:
        return self._read(self._store.similarity_search_by_vector, embedding, k, kwargs)

    def max_marginal_relevance_search(
        self, query: str, k: int = DEFAULT_K, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        kwargs.update(fetch_k=fetch_k, lambda_mult=lambda_mult)
        return self._read(self._store.max_marginal_relevance_search, query, k, kwargs)

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = DEFAULT_K,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        kwargs.update(fetch_k=fetch_k, lambda_mult=lambda_mult)
        return self._read(self._store.max_marginal_relevance_search_by_vector, embedding, k, kwargs)

    def similarity_search_with_score(self, query: str, k: int = DEFAULT_K, **kwargs: Any) -> Scored:
        return self._read_scored(self._store.similarity_search_with_score, query, k, kwargs)

    def similarity_search_with_relevance_scores(
        self, query: str, k: int = DEFAULT_K, **kwargs: Any
    ) -> Scored:
        return self._read_scored(self._store.similarity_search_with_relevance_scores, query, k, kwargs)

    async def asimilarity_search_by_vector(
        self, embedding: list[float], k: int = DEFAULT_K, **kwargs: Any
    ) -> list[Document]:
        return await self._aread(self._store.asimilarity_search_by_vector, embedding, k, kwargs)

    async def amax_marginal_relevance_search(
        self, query: str, k: int = DEFAULT_K, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        kwargs.update(fetch_k=fetch_k, lambda_mult=lambda_mult)
        return await self._aread(self._store.amax_marginal_relevance_search, query, k, kwargs)

    async def amax_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = DEFAULT_K,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        kwargs.update(fetch_k=fetch_k, lambda_mult=lambda_mult)
        return await self._aread(self._store.amax_marginal_relevance_search_by_vector, embedding, k, kwargs)

    async def asimilarity_search_with_score(self, query: str, k: int = DEFAULT_K, **kwargs: Any) -> Scored:
        return await self._aread_scored(self._store.asimilarity_search_with_score, query, k, kwargs)

    async def asimilarity_search_with_relevance_scores(
        self, query: str, k: int = DEFAULT_K, **kwargs: Any
    ) -> Scored:
        return await self._aread_scored(
            self._store.asimilarity_search_with_relevance_scores, query, k, kwargs
        )

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return self._store._select_relevance_score_fn()

    def _read(
        self, method: Callable[..., list[Document]], query: object, k: int, kwargs: dict[str, Any]
    ) -> list[Document]:
        found, answer = self._search(query, k, kwargs).run(lambda count: method(query, k=count, **kwargs))
        return delivered(found, answer.documents)

    def _read_scored(
        self, method: Callable[..., Scored], query: str, k: int, kwargs: dict[str, Any]
    ) -> Scored:
        scored: Scored = []

        def find(count: int | None) -> list[Document]:
            scored[:] = method(query, k=count, **kwargs)
            return [document for document, _ in scored]

        return _with_scores(*self._search(query, k, kwargs).run(find), scored)

    async def _aread(
        self, method: Callable[..., Awaitable[list[Document]]], query: object, k: int, kwargs: dict[str, Any]
    ) -> list[Document]:
        search = self._search(query, k, kwargs)
        found, answer = await search.arun(lambda count: method(query, k=count, **kwargs))
        return delivered(found, answer.documents)

    async def _aread_scored(
        self, method: Callable[..., Awaitable[Scored]], query: str, k: int, kwargs: dict[str, Any]
    ) -> Scored:
        scored: Scored = []

        async def find(count: int | None) -> list[Document]:
            scored[:] = await method(query, k=count, **kwargs)
            return [document for document, _ in scored]

        return _with_scores(*await self._search(query, k, kwargs).arun(find), scored)

    def _search(self, query: object, k: int | None, kwargs: dict[str, Any], form: str = "search") -> Search:
        fields = self._options.request_fields(ensure_config(), store_filter=kwargs.get("filter"))
        fields.update(form=form, query_text=query if isinstance(query, str) else "")
        return Search(self._firewall, fields, k, widens=True)

    def _attests(self, stage: str, documents: list[Document]) -> Iterator[dict[str, Any]]:
        fields = {**self._change(stage), "authority": self._labels}
        for start in range(0, len(documents), _BATCH):
            yield {**fields, "documents": offered(documents[start : start + _BATCH])}

    def _forgets(self, stage: str, ids: list[str]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(ids), _BATCH):
            some = [str(one) for one in ids[start : start + _BATCH]]
            yield {**self._change(stage), "ids": some}

    def _change(self, stage: str) -> dict[str, Any]:
        user_id = self._options.user_in(ensure_config())
        return {"stage": stage, "collection": self._collection, "user_id": user_id}


def _with_scores(found: Sequence[Document], answer: Filtered, scored: Scored) -> Scored:
    scores = [scored[one.position][1] for one in answer.documents]
    return list(zip(delivered(found, answer.documents), scores, strict=True))


@contextmanager
def _made_already() -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        raise UnavailableError(
            f"the store made this change, but memsieve couldn't record it: {error.message}",
            code="change_unrecorded",
        ) from None


def _with_ids(documents: list[Document], ids: Sequence[object] | None) -> list[Document]:
    if not ids:
        return documents
    if len(ids) != len(documents):
        raise CallerError(f"{len(ids)} ids were given for {len(documents)} documents")
    return [
        document.model_copy(update={"id": document.id if one is None else str(one)})
        for document, one in zip(documents, ids, strict=True)
    ]


def _as_stored(documents: list[Document], ids: Sequence[object] | None) -> list[Document]:
    """Where the store's ids can't be matched to the documents, these are known by their texts."""
    return _with_ids(documents, ids) if ids and len(ids) == len(documents) else documents


def _corrected(documents: list[Document], checks: Sequence[Attested]) -> list[Document]:
    copies = [one.model_copy(update={"metadata": without_verdict_keys(one.metadata)}) for one in documents]
    for batch, check in enumerate(checks):
        for correction in check.corrections:
            copy = copies[batch * _BATCH + correction.position]
            copy.metadata.update(correction.labels)
            if correction.text is not None:
                copy.page_content = correction.text
    return copies


def _named(ids: Sequence[str] | None, kwargs: dict[str, Any]) -> list[str]:
    if ids is None or isinstance(ids, str) or kwargs.keys() & {"filter", "where", "expr", "delete_all"}:
        raise CallerError("delete by a list of ids: memsieve can't tell which documents anything else takes")
    return list(ids)
