"""Mem0's adds and updates: what they supply, with memsieve's own marks taken out."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from memsieve.core.callers import name_of
from memsieve.core.errors import CallerError, LimitError
from memsieve.core.markers import before_markers, unmark, without_verdict_keys
from memsieve.core.model import Candidate
from memsieve.core.records import SCOPE_COLUMNS
from memsieve.upstreams.bodies import field_of, json_object
from memsieve.upstreams.filters import implied_names
from memsieve.upstreams.routes import Asked, Offer, Offers

_LARGEST_BATCH = 1000
# Each of these lets the writer choose the date of its rows.
_DATE_KEYS = ("timestamp", "observation_datetime", "observation_date")


def addition(*, hosted: bool) -> Callable[[Asked], Offers]:
    def offers_of(asked: Asked) -> Offers:
        body = json_object(asked)
        owners, metadata = _owners(body, hosted), _clean_metadata(body)
        columns = owners | _dates(body)
        # The hosted API files a memory under one of the entities named. An owner in metadata is none to Mem0.
        one_owner = metadata.keys().isdisjoint(SCOPE_COLUMNS) and not (
            hosted and len(owners.keys() - {"run_id"}) > 1
        )
        metadata = {key: value for key, value in metadata.items() if key not in SCOPE_COLUMNS}
        messages = body.get("messages")
        if isinstance(messages, str):
            messages = body["messages"] = [{"role": "user", "content": messages}]
        if (
            not messages
            or not isinstance(messages, list)
            or not all(isinstance(one, dict) for one in messages)
        ):
            raise CallerError("`messages` must be a list of objects, each with a `role` and a `content`")
        offers = []
        for message in messages:
            # Mem0's own example sends back the system prompt that quotes the memories. They are stored
            # already, and would cost what the user newly said its trust.
            if (
                message.get("role") == "system"
                and body.get("infer") is not False
                and isinstance(message.get("content"), str)
            ):
                message["content"] = before_markers(message["content"])
            text, had_marker = _clean_content(message, "content")
            candidate = Candidate("", text, metadata, {**columns, "role": message.get("role")})
            offers.append(Offer(candidate, had_marker=had_marker))
        return Offers(
            replace(asked.request, body=msgspec.json.encode(body)), offers, one_owner, deferred=hosted
        )

    return offers_of


def update(asked: Asked) -> Offers:
    body = json_object(asked)
    offer = _edit(asked.params["id"], body)
    return Offers(replace(asked.request, body=msgspec.json.encode(body)), [offer])


def batch_update(asked: Asked) -> Offers:
    body = json_object(asked)
    offers = [_edit(memory_id, item) for memory_id, item in batch_items(body)]
    if len({offer.candidate.id for offer in offers}) < len(offers):
        raise CallerError("the batch names a memory more than once")
    return Offers(replace(asked.request, body=msgspec.json.encode(body)), offers)


def batch_items(body: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    items = field_of(body, "memories", list, "a list")
    if not items or not all(
        isinstance(item, dict) and isinstance(item.get("memory_id"), str) for item in items
    ):
        raise CallerError("`memories` must be a list of objects, each with a `memory_id`")
    if len(items) > _LARGEST_BATCH:
        raise LimitError(f"Mem0 takes at most {_LARGEST_BATCH:,} memories in a batch")
    return [(item["memory_id"], item) for item in items]


def _edit(memory_id: str, body: dict[str, Any]) -> Offer:
    metadata, text, had_marker = _clean_metadata(body), field_of(body, "text", str, "text"), False
    if text is not None:
        text, had_marker = unmark(text, overwrites=True)
        body["text"] = text
    return Offer(Candidate(memory_id, text or "", metadata, _dates(body)), text is not None, had_marker)


def _owners(body: dict[str, Any], hosted: bool) -> dict[str, Any]:
    owners = {}
    for column in SCOPE_COLUMNS if hosted else ("run_id", "user_id", "agent_id"):
        names = {
            name_of(body.get(column)),
            *((hosted and implied_names(body.get("filters"), column)) or ()),
        } - {None}
        if len(names) > 1:
            raise CallerError(f"the write names more than one `{column}`")
        if names:
            owners[column] = names.pop()
    return owners


def _dates(body: dict[str, Any]) -> dict[str, Any]:
    chosen = [body[key] for key in _DATE_KEYS if body.get(key) is not None]
    dates = {"created_at": chosen[0]} if chosen else {}
    return dates | {"expiration_date": body["expiration_date"]} if "expiration_date" in body else dates


def _clean_metadata(body: dict[str, Any]) -> dict[str, Any]:
    given = field_of(body, "metadata", dict, "an object") or {}
    metadata = without_verdict_keys(given)
    if metadata:
        body["metadata"] = metadata
    elif given:
        # It was a placeholder's. An empty object might replace the real metadata.
        del body["metadata"]
    return metadata


def _clean_content(holder: dict[str, Any], key: str) -> tuple[str, bool]:
    """A message's words. Content may also be a list of parts, or one part such as an image."""
    content = holder.get(key)
    if isinstance(content, str):
        holder[key], had_marker = unmark(content, overwrites=False)
        return holder[key], had_marker
    parts = content if isinstance(content, list) else [content]
    cleaned = [_clean_content(part, "text") for part in parts if isinstance(part, dict)]
    return "\n".join(text for text, _ in cleaned), any(had_marker for _, had_marker in cleaned)
