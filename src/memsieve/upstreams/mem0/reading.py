"""Mem0's reads: what they ask for, and where the rows are in their replies."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from memsieve.core.callers import narrow
from memsieve.core.errors import CallerError
from memsieve.core.markers import shown_text, verdict_keys
from memsieve.core.model import STRICTNESS, Judgement
from memsieve.upstreams.bodies import count_in, field_of, json_object, query_pairs
from memsieve.upstreams.filters import implied_owners
from memsieve.upstreams.mem0.rows import bare
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import Asked, Mentions, Page, Query, ShapeError

_MOST_RESULTS = 1000
_ENVELOPE = msgspec.json.Decoder(dict[str, Raw] | list[Raw])
_ROWS = msgspec.json.Decoder(list[Raw])
_ONE_ROW = msgspec.json.Decoder(dict[str, Raw] | None)
_ENTRIES = msgspec.json.Decoder(list[dict[str, Any]])
_HISTORY_TEXTS = ("old_memory", "new_memory")
_HISTORY_KEYS = ("memory_id", "event", "is_deleted", "actor_id", "role")

Quoted = Mapping[tuple[str, str], Judgement]


def search(default_count: int) -> Callable[[Asked], Query]:
    def query_of(asked: Asked) -> Query:
        body = json_object(asked)
        query = _query(asked, body)
        count = body.get("top_k")
        if count is None:
            # Older servers count by `limit` and newer ones ignore it, so the number wanted is unknown.
            count = None if "limit" in body else default_count
        query.want, query.most = count_in(count), _MOST_RESULTS
        return query

    return query_of


def listing(asked: Asked) -> Query:
    return _query(asked, json_object(asked) if asked.request.method == "POST" else None)


def _query(asked: Asked, body: dict[str, Any] | None) -> Query:
    request, pairs = asked.request, query_pairs(asked)
    projection = None
    # A row without its labels and owner can't be judged, so the store is asked for every field.
    if any(key == "fields" for key, _ in pairs):
        projection = [name.strip() for key, value in pairs if key == "fields" for name in value.split(",")]
        request = replace(request, query=urlencode([pair for pair in pairs if pair[0] != "fields"]))
    if body is None:
        filters: dict[str, Any] = {}
        for key, value in pairs:
            filters.setdefault(key, []).append(value)
        return Query(lambda _: request, "", *implied_owners(filters, asked.fields), projection=projection)

    if (fields := body.pop("fields", None)) is not None:
        if not isinstance(fields, list) or not all(isinstance(name, str) for name in fields):
            raise CallerError("`fields` must be a list of names")
        projection = fields or None

    def widened(count: int | None) -> Request:
        return replace(request, body=msgspec.json.encode(body if count is None else {**body, "top_k": count}))

    users, agents = implied_owners(body.get("filters"), asked.fields)
    if "user_id" in body or "agent_id" in body:
        more_users, more_agents = implied_owners(body, asked.fields)
        users, agents = narrow(users, more_users), narrow(agents, more_agents)
    return Query(widened, field_of(body, "query", str, "text") or "", users, agents, projection=projection)


def rows(asked: Asked, body: bytes) -> Page:
    """A bare list, or `results` in an envelope."""
    envelope = _ENVELOPE.decode(body)
    if isinstance(envelope, list):
        return Page(envelope, msgspec.json.encode)
    if "results" not in envelope:
        raise ShapeError("it has no `results`")
    kept: dict[str, Any] = {}
    for key, value in envelope.items():
        if key == "results":
            kept[key] = None
        elif key in ("next", "previous"):
            kept[key] = _own_link(asked.request, msgspec.json.decode(value, type=str | None))
        elif key == "relations":
            # They come from the whole graph and name no memory, so they could repeat any withheld one.
            kept[key] = []
        elif bytes(value)[0] not in b'"[{':
            kept[key] = value
    return Page(
        _ROWS.decode(envelope["results"]), lambda shown: msgspec.json.encode({**kept, "results": shown})
    )


def _own_link(request: Request, link: str | None) -> str | None:
    return None if link is None else f"{request.base_url}{request.path}?{urlsplit(link).query}"


def located(body: bytes) -> Raw | None:
    return None if _ONE_ROW.decode(body) is None else Raw(body)


def one_row(asked: Asked, body: bytes) -> Page:
    row = located(body)
    return Page([] if row is None else [row], lambda shown: msgspec.json.encode(shown[0]) if shown else None)


def history(asked: Asked, body: bytes) -> Mentions:
    memory_id, entries = asked.params["id"], _ENTRIES.decode(body)
    for entry in entries:
        if str(entry.get("memory_id", memory_id)).lower() != memory_id.lower():
            raise ShapeError("the history is of another memory")
        if entry.keys().isdisjoint(_HISTORY_TEXTS) or not all(
            isinstance(entry.get(key), str | None) for key in _HISTORY_TEXTS
        ):
            raise ShapeError("an entry of the history has no text in `old_memory` or `new_memory`")

    def rebuild(quoted: Quoted) -> bytes:
        shown = (_history_entry(memory_id, entry, quoted) for entry in entries)
        return msgspec.json.encode([entry for entry in shown if entry is not None])

    quotes = [
        (memory_id, entry[key]) for entry in entries for key in _HISTORY_TEXTS if entry.get(key) is not None
    ]
    return Mentions(quotes, rebuild)


def _history_entry(memory_id: str, entry: dict[str, Any], quoted: Quoted) -> dict[str, Any] | None:
    texts = {key: entry[key] for key in _HISTORY_TEXTS if entry.get(key) is not None}
    if not texts or any((memory_id, text) not in quoted for text in texts.values()):
        return None
    judged = {key: quoted[memory_id, text] for key, text in texts.items()}
    strictest = max(judged.values(), key=lambda one: STRICTNESS[one.decision.verdict])
    shown = bare(entry) | {key: entry[key] for key in _HISTORY_KEYS if key in entry}
    shown |= {
        key: shown_text(judged[key]) if key in judged else None for key in _HISTORY_TEXTS if key in entry
    }
    if "input" in entry:
        shown["input"] = []
    readable = all(one.delivered in ("full", "marked") for one in judged.values())
    if "categories" in entry:
        shown["categories"] = entry["categories"] if readable else []
    # Only the row's present metadata has been examined.
    metadata = (
        entry.get("metadata") if readable and entry.get("metadata") == strictest.candidate.metadata else None
    )
    if strictest.delivered != "full":
        shown["metadata"] = {**(metadata or {}), **verdict_keys(strictest)}
    elif "metadata" in entry:
        shown["metadata"] = metadata
    return shown
