"""Pinecone's reads. Each is judged on whole records, however little of them it asks for."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw

from memsieve.core.errors import CallerError
from memsieve.upstreams.bodies import any_value, count_in, query_pairs, raw_object, value_of, with_body
from memsieve.upstreams.filters import implied_owners
from memsieve.upstreams.messages import TOO_LARGE, Reply, Request
from memsieve.upstreams.pinecone import replies
from memsieve.upstreams.pinecone.indexes import collection_of
from memsieve.upstreams.pinecone.looking import find
from memsieve.upstreams.pinecone.requests import filter_in, names_in, vector_body
from memsieve.upstreams.routes import Asked, Page, Query

_MOST_RESULTS = 10_000
_MOST_BYTES = 4_000_000
# The fewest documents that one of Pinecone's rerankers takes.
_MOST_RERANKED = 100

Asking = Callable[[int | None], Request]


def page_of(parse: replies.Parse) -> Callable[[Asked, bytes], Page]:
    return lambda asked, body: parse(body).page


def query(asked: Asked) -> Query:
    body, collection = vector_body(asked)
    if value_of(asked, body, "queries", list, "a list"):
        raise CallerError("`queries` is deprecated, and isn't governed; send one `vector` or `id` at a time")

    def asking(**more: Any) -> Asking:
        return lambda count: with_body(asked, body | more | ({} if count is None else {"topK": count}))

    is_whole = "includeMetadata" in body and any_value(asked, body["includeMetadata"]) in (True, "true")
    read = _read(asked, collection, body, asking(includeMetadata=True), None if is_whole else ())
    most = min(_count(asked, body, "maxCandidates") or _MOST_RESULTS, _MOST_RESULTS)
    return _search(asked, read, _count(asked, body, "topK"), most, asking(), replies.matches)


def search_records(asked: Asked) -> Query:
    body = raw_object(asked.request.body)
    inner = raw_object(body.get("query", b"{}"))
    rerank = value_of(asked, body, "rerank", dict, "an object")
    top_k = want = _count(asked, inner, "top_k")
    if rerank and top_k:
        want = min(top_k, count_in(rerank.get("top_n")) or top_k)

    def asking(sent: dict[str, Any]) -> Asking:
        def request(count: int | None) -> Request:
            if count is None:
                return with_body(asked, sent)
            more = {"rerank": {**rerank, "top_n": count}} if rerank else {}
            return with_body(asked, {**sent, "query": {**inner, "top_k": max(count, top_k or 0)}, **more})

        return request

    names = names_in(asked, body, "fields")
    whole = {key: value for key, value in body.items() if key != "fields"}
    read = _read(
        asked, collection_of(asked), inner, asking(whole), None if not names or "*" in names else names
    )
    text = (value_of(asked, inner, "inputs", dict, "an object") or {}).get("text")
    read.text = text if isinstance(text, str) else ""
    most = max(top_k or 0, _MOST_RERANKED) if rerank else _MOST_RESULTS
    return _search(asked, read, want, most, asking(body), replies.hits)


def search_documents(asked: Asked) -> Query:
    body = raw_object(asked.request.body)

    def asking(**more: Any) -> Asking:
        return lambda count: with_body(asked, body | more | ({} if count is None else {"top_k": count}))

    names = names_in(asked, body, "include_fields") or []
    whole = asking(include_fields=["*"])
    read = _read(asked, collection_of(asked), body, whole, None if "*" in names else names)
    return _search(
        asked, read, _count(asked, body, "top_k"), _MOST_RESULTS, asking(), replies.matched_documents
    )


def fetch(asked: Asked) -> Query:
    namespaces = {value for key, value in query_pairs(asked) if key == "namespace"}
    if len(namespaces) > 1:
        raise CallerError("`namespace` is given more than once")
    return Query(lambda _: asked.request, collection=collection_of(asked, next(iter(namespaces), None)))


def fetch_by_metadata(asked: Asked) -> Query:
    body, collection = vector_body(asked)
    return _read(asked, collection, body, lambda _: with_body(asked, body), None)


def fetch_documents(asked: Asked) -> Query:
    body = raw_object(asked.request.body)
    names = names_in(asked, body, "include_fields")
    whole = {key: value for key, value in body.items() if key != "include_fields"}
    projection = None if not names or "*" in names else names
    return _read(asked, collection_of(asked), body, lambda _: with_body(asked, whole), projection)


def listing(parse: replies.Parse) -> Callable[[Asked], Query]:
    """A list gives ids alone, but not another's or a deleted one, so its records are fetched."""

    def query_of(asked: Asked) -> Query:
        read = fetch(asked)

        async def gather(_: int | None) -> tuple[Reply, Page]:
            reply = await asked.calls.forward(asked.request)
            return reply, await _made_whole(asked, read.collection, parse(reply.body).page)

        read.projection, read.gather = (), gather
        return read

    return query_of


def _read(
    asked: Asked, collection: str, holder: dict[str, Raw], whole: Asking, projection: Sequence[str] | None
) -> Query:
    users, agents = implied_owners(filter_in(asked, holder), asked.fields)
    partial = projection is not None
    return Query(whole, "", users, agents, projection=projection, collection=collection, partial=partial)


def _search(
    asked: Asked, read: Query, want: int | None, most: int, as_asked: Asking, parse: replies.Parse
) -> Query:
    async def gather(count: int | None) -> tuple[Reply, Page]:
        reply = await asked.calls.forward(read.widened(count), tolerating=TOO_LARGE)
        if reply.ok:
            return reply, parse(reply.body).page
        # Whole records may not fit in one result, though what the caller asked for does.
        reply = await asked.calls.forward(as_asked(count))
        return reply, await _made_whole(asked, read.collection, parse(reply.body).page)

    read.want, read.most, read.most_bytes = want, most, _MOST_BYTES
    read.gather = gather if read.partial else None
    return read


async def _made_whole(asked: Asked, collection: str, page: Page) -> Page:
    """A record that can no longer be fetched can't be judged, and is left out."""
    whole = await find(asked.calls, collection, [row.id for row in page.rows])
    rows = [row for row in page.rows if row.id in whole]
    for row in rows:
        row.fields = whole[row.id].fields
    return Page(rows, page.rebuild)


def _count(asked: Asked, body: dict[str, Raw], key: str) -> int | None:
    return count_in(any_value(asked, body[key])) if key in body else None
