"""Every route of Pinecone's REST API, from version 2025-04 to 2026-07."""

from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.pinecone import indexes, looking, reading, replies, writing
from memsieve.upstreams.pinecone.reading import listing, page_of
from memsieve.upstreams.pinecone.rows import PineconeLayout
from memsieve.upstreams.routes import (
    ADMINISTRATION,
    BLENDED,
    UNSEEN,
    Api,
    Delete,
    Harmless,
    Read,
    Refused,
    StoreKind,
    Update,
    Upsert,
    refusing,
)

_INDEX = indexes.PREFIX + "{index}"
_RECORDS = _INDEX + "/records/namespaces/{namespace}"
_NAMESPACE = _INDEX + "/namespaces/{namespace}"
_DOCUMENTS = _NAMESPACE + "/documents"
_MISSING = Reply(404, b'{"error":{"code":"NOT_FOUND","message":"Record not found"},"status":404}')

_DATA_PLANE = (
    Read(f"POST {_INDEX}/query", reading.query, page_of(replies.matches), search=True),
    Read(f"POST {_RECORDS}/search", reading.search_records, page_of(replies.hits), search=True),
    Read(
        f"POST {_DOCUMENTS}/search", reading.search_documents, page_of(replies.matched_documents), search=True
    ),
    Read(f"GET {_INDEX}/vectors/fetch", reading.fetch, page_of(replies.fetched)),
    Read(f"POST {_INDEX}/vectors/fetch_by_metadata", reading.fetch_by_metadata, page_of(replies.fetched)),
    Read(f"POST {_DOCUMENTS}/fetch", reading.fetch_documents, page_of(replies.fetched_documents)),
    Read(f"GET {_INDEX}/vectors/list", listing(replies.listed), page_of(replies.listed), ids_only=True),
    Read(
        f"POST {_DOCUMENTS}/list",
        listing(replies.listed_documents),
        page_of(replies.listed_documents),
        ids_only=True,
    ),
    Upsert(f"POST {_INDEX}/vectors/upsert", writing.upsert_vectors),
    Upsert(f"POST {_RECORDS}/upsert", writing.upsert_records),
    Upsert(f"POST {_DOCUMENTS}/upsert", writing.upsert_documents),
    Update(f"POST {_INDEX}/vectors/update", writing.update_vectors),
    Update(f"POST {_DOCUMENTS}/update", writing.update_documents),
    Delete(f"POST {_INDEX}/vectors/delete", writing.delete_vectors),
    Delete(f"POST {_DOCUMENTS}/delete", writing.delete_documents),
    Delete(f"DELETE {_NAMESPACE}", writing.delete_namespace),
    Harmless(f"POST {_INDEX}/describe_index_stats", spans_owners=True),
    Harmless(f"GET {_INDEX}/describe_index_stats", spans_owners=True),
    Harmless(f"GET {_INDEX}/namespaces", spans_owners=True),
    Harmless(f"GET {_NAMESPACE}", spans_owners=True),
    Harmless(f"POST {_INDEX}/namespaces", "write"),
    Harmless(f"GET {_INDEX}/bulk/imports", spans_owners=True),
    Harmless(f"GET {_INDEX}/bulk/imports/{{id}}", spans_owners=True),
    Refused(f"POST {_INDEX}/bulk/imports", UNSEEN),
    Refused(f"DELETE {_INDEX}/bulk/imports/{{id}}", ADMINISTRATION),
)

_CONTROL_PLANE = (
    # Without these two, no SDK finds its index, whatever it may then do there.
    Harmless("GET /indexes", None, rewrite=indexes.all_indexes),
    Harmless("GET /indexes/{index}", None, rewrite=indexes.one_index),
    Harmless(
        "POST /indexes", "write", spans_owners=True, rewrite=indexes.one_index, objection=indexes.as_copy
    ),
    Harmless("POST /indexes/create-for-model", "write", spans_owners=True, rewrite=indexes.one_index),
    Harmless("PATCH /indexes/{index}", "write", spans_owners=True, rewrite=indexes.one_index),
    Delete("DELETE /indexes/{index}", writing.delete_index),
    *(Harmless(name, None) for name in ("POST /embed", "POST /rerank", "GET /models", "GET /models/{model}")),
    Refused("POST /backups/{id}/create-index", UNSEEN),
    *(
        route
        for path in (
            *("/indexes/{index}/backups", "/indexes/{index}/backup-schedules", "/backups/*"),
            *("/backup-schedules/*", "/restore-jobs/*", "/collections/*", "/admin/*", "/oauth/*"),
        )
        for route in refusing(path, ADMINISTRATION)
    ),
    # An assistant has a host of its own, which its description would give away.
    *refusing("/assistant/*", BLENDED),
)

REST = Api(
    title="Pinecone's REST API",
    routes=(*_DATA_PLANE, *_CONTROL_PLANE),
    layout=PineconeLayout(),
    credential=lambda key: ("api-key", key),
    find=looking.find,
    missing=_MISSING,
    missing_for_write=_MISSING,
    probe=Request("GET", "/indexes"),
    walk=looking.walk,
    own_headers={"x-pinecone-api-version": "2026-07"},
    lags=True,
    updates_blindly=True,
    atomic=True,
)

PINECONE = StoreKind(
    apis=(REST,),
    error_body=lambda status, code, message: {
        "error": {"code": code.upper(), "message": message},
        "status": status,
    },
    message_keys=frozenset(
        [
            *("error", "status", "code", "message", "usage"),
            *("upsertedCount", "upserted_count", "matchedRecords", "matched_records"),
        ]
    ),
    headers=frozenset(("x-pinecone-api-version",)),
    key_headers=frozenset(("api-key", "authorization", "x-project-id")),
    directory=indexes.DIRECTORY,
)
