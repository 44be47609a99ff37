"""memsieve's own questions to an index: records by id, by filter, and all of them.

An index holds either vectors or documents, and refuses the other kind's routes.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import Struct, json

from memsieve.core.errors import CallerError
from memsieve.upstreams.finding import each
from memsieve.upstreams.listing import Batch, Source, Store
from memsieve.upstreams.messages import Request
from memsieve.upstreams.pinecone import replies
from memsieve.upstreams.pinecone.indexes import DEFAULT_NAMESPACE, PREFIX, index_named
from memsieve.upstreams.pinecone.rows import Record, Vector

_PAGE_ROWS = 100
# Ids travel in the address, and gateways bound its length.
_IDS_BYTES = 6000
_MOST_SELECTED = 10_000
_UNSUPPORTED = (400, 404, 405, 422, 501)


class _Named(Struct):
    name: str


class _Indexes(Struct):
    indexes: list[_Named] = []


class _Namespaces(Struct):
    namespaces: list[_Named] | dict[str, Any] = []
    pagination: dict[str, str | None] | None = None


class _Cursor(Struct):
    # Collections are read in the order of their indexes, then of their namespaces.
    at: tuple[str, str] = ("", "")
    token: str | None = None
    is_done: bool = False


def _vectors(collection: str, route: str) -> tuple[str, dict[str, Any]]:
    index, _, namespace = collection.partition("/")
    named = {} if namespace in ("", DEFAULT_NAMESPACE) else {"namespace": namespace}
    return f"{PREFIX}{index_named(index)}/vectors/{route}", named


def _documents(collection: str, route: str, **body: Any) -> Request:
    index, _, namespace = collection.partition("/")
    path = f"{PREFIX}{index_named(index)}/namespaces/{quote(namespace or DEFAULT_NAMESPACE, safe='')}"
    given = {key: value for key, value in body.items() if value is not None}
    return Request("POST", f"{path}/documents/{route}", body=json.encode(given))


def _without_vectors(rows: Sequence[Record]) -> list[Record]:
    """Each would keep the whole of its reply in memory."""
    return [Vector(row.id, fields=row.fields) for row in rows]


def _id_groups(memory_ids: Sequence[str]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for memory_id in memory_ids:
        length = len(quote(memory_id, safe="")) + len("&ids=")
        if group and (len(group) == _PAGE_ROWS or size + length > _IDS_BYTES):
            yield group
            group, size = [], 0
        group.append(memory_id)
        size += length
    if group:
        yield group


async def find(store: Store, collection: str, memory_ids: Sequence[str]) -> dict[str, Record]:
    if not collection:
        raise CallerError(
            "a Pinecone record is found by `INDEX/NAMESPACE` and its id, and only the id is known"
        )
    path, named = _vectors(collection, "fetch")

    async def fetch(group: list[str]) -> Sequence[Record]:
        query = urlencode({"ids": group, **named}, doseq=True, quote_via=quote)
        reply = await store.get(Request("GET", path, query), tolerating=_UNSUPPORTED)
        if reply.ok:
            return _without_vectors(replies.fetched(reply.body).rows)
        missing = (404,) if reply.status == 404 else ()
        reply = await store.get(_documents(collection, "fetch", ids=group), tolerating=missing)
        return _without_vectors(replies.fetched_documents(reply.body).rows) if reply.ok else []

    return {row.id: row for rows in await each(list(_id_groups(memory_ids)), fetch) for row in rows}


async def select(
    store: Store, collection: str, filters: Any, *, documents: bool
) -> tuple[list[Record], bool]:
    """The records that match, and whether those are all. A pod-based index can't tell."""
    rows: list[Record] = []
    token = None
    for _ in range(2 * _MOST_SELECTED // _PAGE_ROWS):
        if documents:
            request = _documents(
                collection, "fetch", filter=filters, limit=_PAGE_ROWS, pagination_token=token
            )
        else:
            path, body = _vectors(collection, "fetch_by_metadata")
            body |= {"filter": filters, "limit": _PAGE_ROWS} | ({"paginationToken": token} if token else {})
            request = Request("POST", path, body=json.encode(body))
        reply = await store.get(request, tolerating=_UNSUPPORTED)
        if not reply.ok:
            break
        page = (replies.fetched_documents if documents else replies.fetched)(reply.body)
        rows += _without_vectors(page.rows)
        if (token := page.next) is None or len(rows) >= _MOST_SELECTED:
            return rows, token is None
    return rows, False


async def walk(source: Source, user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
    """Pinecone lists by id alone, so a scan of one user reads every record too."""
    start = _Cursor() if cursor is None else json.decode(cursor, type=_Cursor)
    indexes = json.decode((await source.get(Request("GET", "/indexes"))).body, type=_Indexes).indexes
    for index in sorted(one.name for one in indexes if one.name >= start.at[0]):
        for namespace in await _namespaces(source, index):
            at, collection = (index, namespace), f"{index}/{namespace}"
            if at < start.at or (at == start.at and start.is_done):
                continue
            token, is_done = start.token if at == start.at else None, False
            while not is_done:
                page = await _ids(source, collection, token)
                if page is None:
                    gap = f"{collection[:100]!r} can't be listed, as no pod-based index can"
                    yield Batch((), json.encode(_Cursor(at, None, True)), gaps=[gap])
                    break
                rows = await find(source, collection, [row.id for row in page.rows])
                token, is_done = page.next, page.next in (None, token)
                yield Batch(
                    list(rows.items()), json.encode(_Cursor(at, token, is_done)), collection=collection
                )


async def _namespaces(source: Source, index: str) -> list[str]:
    names: set[str] = set()
    query = ""
    while True:
        reply = await source.get(
            Request("GET", f"{PREFIX}{index}/namespaces", query), tolerating=_UNSUPPORTED
        )
        if not reply.ok:
            reply = await source.get(Request("POST", f"{PREFIX}{index}/describe_index_stats", body=b"{}"))
        page, before = json.decode(reply.body, type=_Namespaces), len(names)
        found = (
            page.namespaces if isinstance(page.namespaces, dict) else [one.name for one in page.namespaces]
        )
        names.update(name or DEFAULT_NAMESPACE for name in found)
        if not (token := (page.pagination or {}).get("next")) or len(names) == before:
            return sorted(names)
        query = urlencode({"paginationToken": token})


async def _ids(source: Source, collection: str, token: str | None) -> replies.Records | None:
    path, named = _vectors(collection, "list")
    query = urlencode({"limit": _PAGE_ROWS, **named, **({"paginationToken": token} if token else {})})
    if (reply := await source.get(Request("GET", path, query), tolerating=_UNSUPPORTED)).ok:
        return replies.listed(reply.body)
    request = _documents(collection, "list", limit=_PAGE_ROWS, pagination_token=token)
    reply = await source.get(request, tolerating=_UNSUPPORTED)
    return replies.listed_documents(reply.body) if reply.ok else None
