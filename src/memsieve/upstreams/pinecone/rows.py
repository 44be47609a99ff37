"""A Pinecone record, in each of its three forms, as a candidate and back. Vectors stay as bytes."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from memsieve.core import jsonio
from memsieve.core.fields import Fields
from memsieve.core.markers import shown_text, verdict_keys, without_copies
from memsieve.core.model import Candidate, Judgement, Kind
from memsieve.upstreams.filters import owner_key
from memsieve.upstreams.pinecone import texts
from memsieve.upstreams.pinecone.indexes import index_scope, namespace_scope
from memsieve.upstreams.routes import ShapeError
from memsieve.upstreams.showing import bare_row, marker_of

Values = dict[str, Any]

_ABSENT = Raw(b"null")
_NO_VALUES = Raw(b"[]")
_STAND_IN_VALUES = Raw(b"[0.0]")
_OWNER_KEYS = ("user_id", "agent_id", "team_id", "app_id", "run_id")
_TIME_KEYS = ("created_at", "updated_at", "expires_at", "expiration_date")
_NUMBERS = re.compile(rb"\[\s*[-\d]")


class Vector(Struct, omit_defaults=True, gc=False):
    id: str
    score: Raw = _ABSENT
    values: Raw = _ABSENT
    sparse: Raw = field(default=_ABSENT, name="sparseValues")
    fields: Values | None = field(default=None, name="metadata")

    def showing(self, fields: Values, *, vectors: bool, projection: Sequence[str] | None) -> Any:
        if vectors:
            return Vector(self.id, self.score, self.values, self.sparse, fields or None)
        # SDK 10 refuses a fetched record that has no values.
        values = _STAND_IN_VALUES if self.score is _ABSENT else _NO_VALUES
        return Vector(self.id, self.score, values, fields=fields or None)


class Hit(Struct, omit_defaults=True, gc=False):
    id: str = field(name="_id")
    score: Raw = field(default=_ABSENT, name="_score")
    fields: Values | None = None

    def showing(self, fields: Values, *, vectors: bool, projection: Sequence[str] | None) -> Any:
        return Hit(self.id, self.score, fields)


class Document(Struct, gc=False):
    id: str
    score: Raw | None
    fields: Values | None
    vectors: dict[str, Raw]

    def showing(self, fields: Values, *, vectors: bool, projection: Sequence[str] | None) -> Any:
        shown: Values = {"_id": self.id} if self.score is None else {"_id": self.id, "_score": self.score}
        return shown | fields | (_projected(self.vectors, projection) if vectors else {})


Record = Vector | Hit | Document


class _Sparse(Struct, forbid_unknown_fields=True):
    indices: Raw
    values: Raw


def split_vectors(flat: dict[str, Raw]) -> tuple[dict[str, Raw], dict[str, Raw]]:
    """A flat record's other fields, and its vectors."""
    vectors = {key: value for key, value in flat.items() if _is_vector(value)}
    return {key: value for key, value in flat.items() if key not in vectors}, vectors


def _is_vector(value: Raw) -> bool:
    view = memoryview(value)
    if view[0] == ord("["):
        data = bytes(view)
        return _NUMBERS.match(data) is not None and b'"' not in data
    if view[0] != ord("{"):
        return False
    try:
        sparse = msgspec.json.decode(value, type=_Sparse)
    except msgspec.ValidationError:
        return False
    return _is_vector(sparse.indices) and _is_vector(sparse.values)


def document_of(flat: dict[str, Raw]) -> Document:
    others, vectors = split_vectors(flat)
    memory_id, score = others.pop("_id", None), others.pop("_score", None)
    if memory_id is None:
        raise ShapeError("a document has no `_id`")
    fields = {key: jsonio.ANY.decode(value) for key, value in others.items()}
    return Document(msgspec.json.decode(memory_id, type=str), score, fields, vectors)


def candidate_of(
    memory_id: str, values: Values, fields: Fields, kind: Kind | None, collection: str
) -> Candidate:
    named = texts.named_texts(values, fields)
    found = named or texts.guessed_texts(values, fields)
    # A field that is only guessed to be text may be a label, or one that a rule or a delete names.
    metadata = {key: value for key, value in values.items() if key not in named}
    # What `show` and a later update need of the row, beside the scopes that a delete can name.
    columns: Values = {"texts": found, "settings": fields}
    columns |= index_scope(collection.partition("/")[0]) | namespace_scope(collection)
    kind = kind or ("fact" if "data" in found and "hash" in metadata else "document")
    return Candidate(
        memory_id, texts.joined(found), metadata, columns, kind, collection, "pinecone", undated=True
    )


def values_of(candidate: Candidate) -> Values:
    return {**candidate.metadata, **candidate.columns["texts"]}


class PineconeLayout:
    def read(
        self, row: Record, fields: Fields, kind: Kind | None, collection: str, nesting: int
    ) -> Candidate:
        values = row.fields or {}
        if jsonio.nests_past(values, nesting):
            raise ShapeError(f"a record's metadata is nested more than {nesting} deep (`limits.nesting`)")
        return candidate_of(row.id, values, fields, kind, collection)

    def show(self, row: Record, judgement: Judgement, projection: Sequence[str] | None) -> Any:
        delivered = judgement.delivered
        if delivered == "full" and projection is None and type(row) is Vector:
            return row
        fields = {} if projection is not None and not projection else _fields(row, judgement)
        # A text can be recovered from its vector.
        vectors = delivered == "full" or delivered == "marked"
        return row.showing(_projected(fields, projection), vectors=vectors, projection=projection)


def _fields(row: Record, judgement: Judgement) -> Values:
    candidate, values = judgement.candidate, row.fields or {}
    found, settings = candidate.columns["texts"], candidate.columns["settings"]
    if judgement.delivered == "full":
        return values
    if judgement.delivered == "marked":
        marker = marker_of(judgement)
        marked = {key: texts.edited(key, value, marker.__add__) for key, value in found.items()}
        shown = values | marked
        shown.pop("text_lemmatized", None)
    else:
        shown = bare_row(values, (*_OWNER_KEYS, owner_key(settings)), _TIME_KEYS)
        if judgement.delivered == "pointer":
            shown |= without_copies(candidate.metadata, candidate.text)
        found = found or {texts.configured_key(settings) or "text": ""}
        shown |= texts.standing_in(found, candidate.id, shown_text(judgement))
    return shown | verdict_keys(judgement)


def _projected(values: Values, projection: Sequence[str] | None) -> Values:
    return values if projection is None else {key: values[key] for key in projection if key in values}
