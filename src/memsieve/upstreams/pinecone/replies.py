"""Where the records are in each of Pinecone's replies. Whatever else a reply holds is left out."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import UNSET, Raw, Struct, UnsetType, json
from msgspec.structs import replace

from memsieve.upstreams.pinecone.rows import Document, Hit, Record, Vector, document_of
from memsieve.upstreams.routes import Page, ShapeError

T = TypeVar("T")

Flat = dict[str, Raw]


class _Pagination(Struct, omit_defaults=True):
    next: str | None = None


class _Envelope(Struct, kw_only=True):
    namespace: str | UnsetType | None = UNSET
    usage: dict[str, float | int | None] | UnsetType | None = UNSET
    pagination: _Pagination | UnsetType | None = UNSET


class _Matches(_Envelope, Generic[T]):
    matches: T | UnsetType = UNSET
    # The answer to the `queries` of old, which is always empty for any other request.
    results: tuple[()] | UnsetType | None = UNSET


class _Vectors(_Envelope, Generic[T]):
    vectors: T | UnsetType = UNSET


class _Documents(_Envelope, Generic[T]):
    documents: T | UnsetType = UNSET


class _Hits(Struct):
    hits: list[Hit] = []


class _Searched(_Envelope):
    result: _Hits


class _Id(Struct):
    id: str


class Records(NamedTuple):
    page: Page
    # The token of the next page.
    next: str | None

    @property
    def rows(self) -> Sequence[Record]:
        return self.page.rows


Parse = Callable[[bytes], Records]


def _parser(
    kind: Any, key: str, rows_in: Callable[[Any], Sequence[Record]], holder_of: Callable[[list[Any]], Any]
) -> Parse:
    decoder = json.Decoder(kind)

    def parse(body: bytes) -> Records:
        envelope = decoder.decode(body)
        held = getattr(envelope, key)
        # Protobuf's JSON may leave out an empty list, but then the rest of the envelope is there.
        if held is UNSET and envelope.namespace is UNSET and envelope.usage is UNSET:
            raise ShapeError(f"it has no `{key}`")
        page = Page(
            [] if held is UNSET else rows_in(held),
            lambda shown: json.encode(replace(envelope, **{key: holder_of(shown)})),
        )
        return Records(page, envelope.pagination.next or None if envelope.pagination else None)

    return parse


def _as_is(rows: list[Any]) -> list[Any]:
    return rows


def _documents_by_id(held: dict[str, Flat]) -> list[Document]:
    return [document_of({"_id": Raw(json.encode(name)), **flat}) for name, flat in held.items()]


def _documents(held: list[Flat]) -> list[Document]:
    return list(map(document_of, held))


matches = _parser(_Matches[list[Vector]], "matches", _as_is, _as_is)
hits = _parser(_Searched, "result", lambda result: result.hits, _Hits)
fetched = _parser(
    _Vectors[dict[str, Vector]],
    "vectors",
    lambda held: list(held.values()),
    lambda shown: {row.id: row for row in shown},
)
listed = _parser(
    _Vectors[list[_Id]],
    "vectors",
    lambda held: [Vector(one.id) for one in held],
    lambda shown: [_Id(row.id) for row in shown],
)
matched_documents = _parser(_Matches[list[Flat]], "matches", _documents, _as_is)
fetched_documents = _parser(
    _Documents[dict[str, Flat]],
    "documents",
    _documents_by_id,
    lambda shown: {row["_id"]: row for row in shown},
)
listed_documents = _parser(_Documents[list[Flat]], "documents", _documents, _as_is)
