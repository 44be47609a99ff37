"""What Mem0 says of an add: in its reply, or later in the event that the reply names."""

from typing import Any

import msgspec

from memsieve.core.markers import PLACEHOLDER, shown_text
from memsieve.upstreams.mem0.reading import Quoted
from memsieve.upstreams.routes import Asked, Mentions, Offers, Outcome, ShapeError

_REPLY = msgspec.json.Decoder(dict[str, Any] | list[dict[str, Any]])
_EVENT = msgspec.json.Decoder(dict[str, Any])
_UNFINISHED = ("PENDING", "RUNNING", "PROCESSING")
_FAILED = ("FAILED", "CANCELLED")
_ACKNOWLEDGEMENT_KEYS = ("message", "status", "event_id")
_EVENT_KEYS = (
    *("id", "event_type", "status", "graph_status", "latency"),
    *("created_at", "updated_at", "started_at", "completed_at"),
)


async def of_add(asked: Asked, offers: Offers, body: bytes) -> tuple[Outcome, bytes]:
    reply = _REPLY.decode(body)
    envelope = {"results": reply} if isinstance(reply, list) else reply
    if "results" not in envelope and "event_id" not in envelope:
        raise ShapeError("it has neither `results` nor an `event_id`")
    items = _results(envelope)
    # The older API gives its tickets as items.
    notices = [envelope, *(item for item in items if "id" not in item)]
    has_rows = any("id" in item for item in items)
    tickets = [
        str(notice["event_id"])
        for notice in notices
        if notice.get("event_id") and (notice.get("status") in _UNFINISHED or not has_rows)
    ]
    if any("event_id" not in notice for notice in notices[1:]):
        raise ShapeError("a result has no `id`")
    outcome = _outcome([item for item in items if "id" in item], envelope)._replace(tickets=tickets)

    # What was added is the writer's own. Any other result quotes an older memory.
    shown = [
        _acknowledgement(item)
        if "id" not in item
        else item
        if _is_added(item)
        else _with_text(item, PLACEHOLDER)
        for item in items
    ]
    if isinstance(reply, list):
        return outcome, msgspec.json.encode(shown)
    kept: dict[str, Any] = _acknowledgement(reply) | {
        key: [] for key in ("results", "relations") if key in reply
    }
    return outcome, msgspec.json.encode(kept | {"results": shown} if shown else kept)


def of_event(body: bytes) -> Outcome:
    event = _EVENT.decode(body)
    if event.get("status") in _UNFINISHED:
        return Outcome(tickets=[str(event.get("id"))])
    if event.get("status") not in ("SUCCEEDED", *_FAILED):
        raise ShapeError("the event's `status` is unknown")
    # With no list of results, nothing says which rows are the write's.
    outcome = _outcome(_results(event), event)
    return outcome if isinstance(event.get("results"), list) else outcome._replace(failed=True)


def event(asked: Asked, body: bytes) -> Mentions:
    """An event's state, with its results judged. Its payload is the raw conversation, which can't be."""
    found = _EVENT.decode(body)
    if "status" not in found:
        raise ShapeError("the event has no `status`")
    quotes = [
        (item, (str(item["id"]), text)) for item in _results(found) if "id" in item and (text := _text(item))
    ]

    def rebuild(quoted: Quoted) -> bytes:
        results = [_with_text(item, shown_text(quoted[quote])) for item, quote in quotes if quote in quoted]
        kept = {key: found[key] for key in _EVENT_KEYS if key in found}
        error = (
            {"error": found["error"]}
            if isinstance(found.get("error"), str | None) and "error" in found
            else {}
        )
        return msgspec.json.encode({**kept, **error, "payload": {}, "metadata": None, "results": results})

    return Mentions([quote for _, quote in quotes], rebuild)


def _results(envelope: dict[str, Any]) -> list[dict[str, Any]]:
    return msgspec.convert(envelope.get("results") or [], list[dict[str, Any]])


def _outcome(items: list[dict[str, Any]], envelope: dict[str, Any]) -> Outcome:
    added, changed, removed = [], [], []
    for item in items:
        text = _text(item)
        if "id" not in item or (text is None and _is_added(item)):
            raise ShapeError("a result has no `id` or no text")
        memory_id = str(item["id"])
        if text is not None and _is_added(item):
            added.append((memory_id, text))
        elif item["event"] == "DELETE":
            removed.append(memory_id)
        elif item["event"] not in ("NONE", "NOOP"):
            changed.append(memory_id)
    return Outcome(added, changed, removed, failed=envelope.get("status") in _FAILED)


def _is_added(item: dict[str, Any]) -> bool:
    return item.get("event") in ("ADD", None)


def _text(item: dict[str, Any]) -> str | None:
    data = item.get("data")
    text = data.get("memory") if isinstance(data, dict) else data or item.get("memory")
    return text if isinstance(text, str) else None


def _with_text(item: dict[str, Any], text: str) -> dict[str, Any]:
    kept = {key: item[key] for key in ("id", "event", "user_id") if key in item}
    return kept | {"data": {"memory": text}} if "data" in item else kept | {"memory": text}


def _acknowledgement(notice: dict[str, Any]) -> dict[str, Any]:
    return {key: notice[key] for key in _ACKNOWLEDGEMENT_KEYS if key in notice}
