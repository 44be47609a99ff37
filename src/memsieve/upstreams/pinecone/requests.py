"""Reading a request to the data plane as Pinecone does."""

from typing import Any

from msgspec import Raw

from memsieve.core.errors import CallerError
from memsieve.upstreams.bodies import raw_object, value_of
from memsieve.upstreams.pinecone.indexes import collection_of
from memsieve.upstreams.routes import Asked

# The vector routes are protobuf's JSON, which takes each key in two spellings.
_CAMEL = {
    "top_k": "topK",
    "include_metadata": "includeMetadata",
    "max_candidates": "maxCandidates",
    "set_metadata": "setMetadata",
    "delete_all": "deleteAll",
    "dry_run": "dryRun",
}


def vector_body(asked: Asked) -> tuple[dict[str, Raw], str]:
    """The body of a route that names its namespace there, and its collection."""
    if asked.request.query:
        raise CallerError("this route takes its arguments in the body, and none in the address")
    body = raw_object(asked.request.body or b"{}")
    if not _CAMEL.keys().isdisjoint(body):
        body = {_CAMEL.get(key, key): value for key, value in body.items()}
    return body, collection_of(asked, value_of(asked, body, "namespace", str, "text"))


def filter_in(asked: Asked, body: dict[str, Raw]) -> dict[str, Any] | None:
    return value_of(asked, body, "filter", dict, "an object") or None


def names_in(asked: Asked, body: dict[str, Raw], key: str) -> list[str] | None:
    names: list[str] | None = value_of(asked, body, key, list, "a list of strings")
    if names and not all(isinstance(name, str) for name in names):
        raise CallerError(f"`{key}` must be a list of strings")
    return names
