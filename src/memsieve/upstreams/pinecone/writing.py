"""Pinecone's upserts, updates and deletes: what they supply, with memsieve's own marks taken out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from memsieve.core.callers import name_of
from memsieve.core.errors import CallerError, LimitError
from memsieve.core.markers import unmark, without_verdict_keys
from memsieve.core.model import Candidate
from memsieve.core.records import Scope, Sweep
from memsieve.upstreams.bodies import any_value, decoded, raw_object, value_of, with_body
from memsieve.upstreams.filters import implied_owners, user_scope_key
from memsieve.upstreams.pinecone import texts
from memsieve.upstreams.pinecone.indexes import collection_of, index_named, index_scope, namespace_scope
from memsieve.upstreams.pinecone.looking import select
from memsieve.upstreams.pinecone.requests import filter_in, names_in, vector_body
from memsieve.upstreams.pinecone.rows import Values, candidate_of, split_vectors, values_of
from memsieve.upstreams.routes import Asked, Offer, Offers, Removal, Selection

_OBJECTS = msgspec.json.Decoder(list[dict[str, Raw]])
_REMOVE = "_remove_fields"


def upsert_vectors(asked: Asked) -> Offers:
    body, collection = vector_body(asked)
    offers, vectors = [], []
    for vector in _batch(asked, body, "vectors"):
        given = value_of(asked, vector, "metadata", dict, "an object") or {}
        offer, values = _offer(asked, collection, _id_in(asked, vector, "id"), given)
        offers.append(offer)
        vectors.append({**vector, "metadata": values} if given else vector)
    return Offers(with_body(asked, {**body, "vectors": vectors}), offers)


def upsert_records(asked: Asked) -> Offers:
    lines = [line for line in asked.request.body.split(b"\n") if line.strip()]
    offers, records = _flat(asked, _bounded(asked, list(map(raw_object, lines)), "the body"), ("_id", "id"))
    body = b"".join(msgspec.json.encode(record) + b"\n" for record in records)
    return Offers(replace(asked.request, body=body), offers)


def upsert_documents(asked: Asked) -> Offers:
    body = raw_object(asked.request.body)
    offers, documents = _flat(asked, _batch(asked, body, "documents"), ("_id",))
    return Offers(with_body(asked, {**body, "documents": documents}), offers)


def update_vectors(asked: Asked) -> Offers:
    body, collection = vector_body(asked)
    filters = filter_in(asked, body)
    memory_id = "" if filters else _id_in(asked, body, "id")
    if filters and value_of(asked, body, "id", str, "text"):
        raise CallerError("an update names its records by `id` or by `filter`, and not by both")
    given = value_of(asked, body, "setMetadata", dict, "an object") or {}
    offer, values = _offer(asked, collection, memory_id, given, removed=())
    request = with_body(asked, {**body, "setMetadata": values} if given else body)
    if filters is None:
        return Offers(request, [offer])
    selection = _selection(asked, collection, filters, documents=False)
    return Offers(request, [offer], selection=selection, dry_run=_is_set(asked, body, "dryRun"))


def update_documents(asked: Asked) -> Offers:
    body, collection = raw_object(asked.request.body), collection_of(asked)
    if (filters := filter_in(asked, body)) is None:
        offers, documents = _flat(asked, _batch(asked, body, "documents"), ("_id",), updates=True)
        if len({offer.candidate.id for offer in offers}) < len(offers):
            raise CallerError("the update names a document more than once")
        return Offers(with_body(asked, {**body, "documents": documents}), offers)
    if value_of(asked, body, "documents", list, "a list"):
        raise CallerError("an update names its records in `documents` or by `filter`, and not by both")
    given = value_of(asked, body, "set_fields", dict, "an object") or {}
    offer, values = _offer(asked, collection, "", given, removed=names_in(asked, body, "remove_fields") or ())
    request = with_body(asked, {**body, "set_fields": values} if given else body)
    return Offers(request, [offer], selection=_selection(asked, collection, filters, documents=True))


def delete_vectors(asked: Asked) -> Removal:
    return _removal(asked, *vector_body(asked), documents=False)


def delete_documents(asked: Asked) -> Removal:
    return _removal(asked, raw_object(asked.request.body), collection_of(asked), documents=True)


def delete_namespace(asked: Asked) -> Removal:
    return Removal(asked.request, sweep=Sweep(0, namespace_scope(collection_of(asked))))


def delete_index(asked: Asked) -> Removal:
    return Removal(asked.request, sweep=Sweep(0, index_scope(index_named(asked.params["index"]))))


def _removal(asked: Asked, body: dict[str, Raw], collection: str, *, documents: bool) -> Removal:
    memory_ids, filters = names_in(asked, body, "ids"), filter_in(asked, body)
    takes_all = _is_set(asked, body, "delete_all" if documents else "deleteAll")
    if bool(memory_ids) + bool(filters) + takes_all > 1:
        raise CallerError("a delete takes ids, a filter or the whole namespace, and only one of them")
    removal = Removal(with_body(asked, body), memory_ids or (), collection=collection)
    if takes_all:
        return removal._replace(sweep=Sweep(0, namespace_scope(collection)))
    if filters is None:
        return removal
    equal = _equalities(filters)
    return removal._replace(
        selection=_selection(asked, collection, filters, documents=documents),
        sweep=None if equal is None else Sweep(0, namespace_scope(collection) | equal),
    )


def _equalities(filters: dict[str, Any]) -> Scope | None:
    """The filter as a scope, if it only asks for plain values."""
    scope = {}
    for key, condition in filters.items():
        value = condition["$eq"] if isinstance(condition, dict) and condition.keys() == {"$eq"} else condition
        if isinstance(value, dict | list) or (name := name_of(value)) is None:
            return None
        scope[f"metadata.{key}"] = name
    return scope


def _selection(asked: Asked, collection: str, filters: dict[str, Any], *, documents: bool) -> Selection:
    owners = zip(
        (user_scope_key(asked.fields), "agent_id"), implied_owners(filters, asked.fields), strict=True
    )
    scope = {key: next(iter(names)) for key, names in owners if names is not None and len(names) == 1}
    return Selection(scope, partial(select, asked.calls, collection, filters, documents=documents))


def _flat(
    asked: Asked, records: list[dict[str, Raw]], id_keys: Sequence[str], *, updates: bool = False
) -> tuple[list[Offer], list[Values]]:
    """Records whose fields stand beside their id."""
    collection, offers, cleaned = collection_of(asked), [], []
    for record in records:
        id_key = next((key for key in id_keys if key in record), id_keys[0])
        others, vectors = split_vectors(record)
        own = {key: others.pop(key) for key in (id_key, _REMOVE) if key in others}
        given = {key: any_value(asked, value) for key, value in others.items()}
        removed = (names_in(asked, own, _REMOVE) or ()) if updates else None
        offer, values = _offer(asked, collection, _id_in(asked, own, id_key), given, removed)
        offers.append(offer)
        cleaned.append({**own, **values, **vectors})
    return offers, cleaned


def _offer(
    asked: Asked, collection: str, memory_id: str, given: Values, removed: Sequence[str] | None = None
) -> tuple[Offer, Values]:
    """With `removed`, the fields are laid over the record's own."""
    values, had_marker = without_verdict_keys(given), False

    def clean(text: str) -> str:
        nonlocal had_marker
        # An upsert is mostly of a new text, which may mention a placeholder.
        text, was_marked = unmark(text, overwrites=removed is not None)
        had_marker |= was_marked
        return text

    # Where no layout is known, a placeholder is a single word, and so doesn't look like a text.
    led = {key: value for key, value in values.items() if isinstance(value, str) and value.startswith("[")}
    for key, value in (led | texts.texts_in(values, asked.fields)).items():
        values[key] = texts.edited(key, value, clean)

    def merge(row: Candidate) -> Candidate:
        kept = {key: value for key, value in values_of(row).items() if key not in (removed or ())}
        return candidate_of(row.id, kept | values, asked.fields, row.kind, collection)

    candidate = candidate_of(memory_id, values, asked.fields, None, collection)
    return Offer(candidate, bool(texts.named_texts(values, asked.fields)), had_marker, merge), values


def _batch(asked: Asked, body: dict[str, Raw], key: str) -> list[dict[str, Raw]]:
    return _bounded(asked, decoded(body.get(key, b"[]"), _OBJECTS, f"objects in `{key}`"), f"`{key}`")


def _bounded(asked: Asked, records: list[dict[str, Raw]], what: str) -> list[dict[str, Raw]]:
    if not records:
        raise CallerError(f"{what} must hold at least one record")
    if len(records) > asked.limits.candidates:
        raise LimitError(f"{what} holds more than the {asked.limits.candidates:,} of `limits.candidates`")
    return records


def _id_in(asked: Asked, record: dict[str, Raw], key: str) -> str:
    memory_id: str | None = value_of(asked, record, key, str, "text")
    if not memory_id:
        raise CallerError(f"a record has no `{key}`")
    return memory_id


def _is_set(asked: Asked, body: dict[str, Raw], key: str) -> bool:
    return bool(value_of(asked, body, key, bool, "true or false"))
