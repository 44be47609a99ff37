"""Mem0's hosted API, as `MemoryClient` speaks it, over the library's `Memory`."""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from memsieve.demo.events import Events
from memsieve.demo.filters import OWNERS, matches, names_an_owner
from memsieve.demo.web import Call, HttpError, Json, Routes

# The library takes this for no condition at all.
EVERYONE = {"user_id": "*"}
MOST_ROWS = 1_000_000
# The library knows no apps, and wants one of its own three owners on every memory.
_APP_KEY = "_app_id"
_NO_AGENT = "(none)"


class Page(Struct, kw_only=True):
    page: Annotated[int, Meta(ge=1)] = 1
    page_size: Annotated[int, Meta(ge=1, le=200)] = 100


class Listing(Struct, kw_only=True):
    filters: Json = {}
    fields: list[str] | None = None
    show_expired: bool = False


class Search(Listing, kw_only=True):
    query: str
    top_k: Annotated[int, Meta(ge=1, le=1000)] = 10
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.1


class Add(Struct):
    messages: list[Json]
    filters: Json = {}
    metadata: Json | None = None
    infer: bool = True
    expiration_date: str | None = None
    timestamp: int | None = None


class BatchItem(Struct):
    memory_id: str
    text: str | None = None
    metadata: Json | None = None


class Batch(Struct):
    memories: Annotated[list[BatchItem], Meta(max_length=1000)]


class Feedback(Struct):
    memory_id: str
    feedback: str | None = None
    feedback_reason: str | None = None


class HostedApi:
    def __init__(self, memory: Any, events: Events) -> None:
        self.memory, self.events = memory, events
        # The messages that each memory came from.
        self.inputs: dict[str, list[Json]] = {}

    def routes(self) -> Routes:
        return {
            "GET /v1/ping/": self.ping,
            "POST /v3/memories/add/": self.add,
            "POST /v3/memories/search/": lambda call: {"results": self.search(call.body_as(Search))},
            "POST /v3/memories/": self.list_page,
            "GET /v1/memories/{}/": lambda _, memory_id: self.item(memory_id),
            "PUT /v1/memories/{}/": self.update,
            "GET /v1/memories/{}/history/": lambda _, memory_id: self.history(memory_id),
            "DELETE /v1/memories/{}/": self.delete,
            "DELETE /v1/memories/": lambda call: self.delete_scope(
                {**owners_in(call.query), "metadata": msgspec.json.decode(call.query.get("metadata", "{}"))}
            ),
            "PUT /v1/batch/": self.update_batch,
            "DELETE /v1/batch/": self.delete_batch,
            "GET /v1/entities/": self.entities,
            "DELETE /v2/entities/{}/{}/": lambda _, kind, name: self.delete_scope({f"{kind}_id": name}),
            "POST /v1/feedback/": self.feedback,
            "GET /v1/events/": lambda call: paged(call, [*reversed(self.events.by_id.values())]),
            "GET /v1/event/{}/": self.event,
        }

    def ping(self, call: Call) -> Json:
        return {"status": "ok", "org_id": "local", "project_id": "local", "user_email": "demo@example.com"}

    def add(self, call: Call) -> Json:
        request = call.body_as(Add)
        owners = owners_in({**request.filters, **call.json})
        if not owners:
            raise ValueError(f"one of {', '.join(OWNERS)} is required")
        event = self.events.create("ADD", call.json)
        if request.infer:
            self.events.run_later(event, lambda: self._store(request, owners))
            return {"message": "Queued for processing", "status": "PENDING", "event_id": event["id"]}
        self.events.run(event, lambda: self._store(request, owners))
        if event["error"]:
            raise ValueError(event["error"])
        results = [{key: row[key] for key in ("id", "data", "event")} for row in event["results"]]
        return {"message": "Stored", "status": "SUCCEEDED", "event_id": event["id"], "results": results}

    def search(self, request: Search) -> list[Json]:
        rows = self.memory.search(
            request.query,
            filters=EVERYONE,
            top_k=MOST_ROWS,
            threshold=request.threshold,
            show_expired=request.show_expired,
        )["results"]
        items = []
        for row in self.select(rows, request.filters)[: request.top_k]:
            item, score = _as_item(row, "run_id"), round(row["score"], 4)
            items.append({**item, "score": score, "score_breakdown": _breakdown(score)})
        return _project(items, request.fields)

    def listing(self, request: Listing) -> list[Json]:
        rows = self.select(self.rows(request.show_expired), request.filters)
        return _project([_as_item(row) for row in rows], request.fields)

    def list_page(self, call: Call) -> Json:
        return paged(call, self.listing(call.body_as(Listing)))

    def select(self, rows: list[Json], filters: Json) -> list[Json]:
        if not names_an_owner(filters):
            raise ValueError(f"filters must name one of {', '.join(OWNERS)}")
        return _matching(rows, filters)

    def rows(self, show_expired: bool = True) -> list[Json]:
        rows = self.memory.get_all(filters=EVERYONE, top_k=MOST_ROWS, show_expired=show_expired)["results"]
        return sorted(rows, key=lambda row: (row["created_at"] or "", row["id"]), reverse=True)

    def item(self, memory_id: str) -> Json:
        row = self.memory.get(memory_id)
        if row is None:
            raise HttpError(404, error="Memory not found!")
        return _as_item(row)

    def history(self, memory_id: str) -> list[Json]:
        item = _as_item(self.memory.get(memory_id) or {})
        shared = {key: item[key] for key in ("user_id", "agent_id", "app_id", "session_id", "metadata")}
        shared.update(input=self.inputs.get(memory_id, []), categories=[])
        kept = ("id", "memory_id", "old_memory", "new_memory", "event", "created_at", "updated_at")
        return [{key: step[key] for key in kept} | shared for step in self.memory.history(memory_id)]

    def update(self, call: Call, memory_id: str) -> Json:
        self.item(memory_id)
        self.memory.update(memory_id, **changes_in(call))
        return self.item(memory_id)

    def delete(self, call: Call, memory_id: str) -> Json:
        self.item(memory_id)
        return dict(self.memory.delete(memory_id))

    def delete_scope(self, owners: Json) -> Json:
        if not owners or not names_an_owner(owners):
            raise ValueError(f"one of {', '.join(OWNERS)} is required")
        for row in _matching(self.rows(), owners):
            self.memory.delete(row["id"])
        event = self.events.create("DELETE_ALL", owners)
        self.events.run(event, list)
        return {"message": "Delete in progress", "event_id": event["id"]}

    def update_batch(self, call: Call) -> Json:
        changes = self._batch(call)
        for change in changes:
            self.memory.update(change.memory_id, text=change.text, metadata=change.metadata)
        return {"message": f"Successfully updated {len(changes)} memories"}

    def delete_batch(self, call: Call) -> Json:
        ids = {change.memory_id for change in self._batch(call)}
        for memory_id in ids:
            self.memory.delete(memory_id)
        return {"message": f"Successfully deleted {len(ids)} memories"}

    def entities(self, call: Call) -> Json:
        entities = [
            {**entity, "name": entity["id"], "owner": "local", "metadata": {}}
            for entity in entities_of(self.rows())
        ]
        kinds = [entity["type"] for entity in entities]
        totals = {f"total_{kind}s": kinds.count(kind) for kind in ("user", "agent", "app", "run")}
        return paged(call, entities) | totals

    def feedback(self, call: Call) -> Json:
        given = call.body_as(Feedback)
        self.item(given.memory_id)
        return {"id": str(uuid.uuid4()), "feedback": given.feedback, "feedback_reason": given.feedback_reason}

    def event(self, call: Call, event_id: str) -> Json:
        if event_id not in self.events.by_id:
            raise HttpError(404, error="Event not found")
        return dict(self.events.by_id[event_id])

    def _batch(self, call: Call) -> list[BatchItem]:
        changes = call.body_as(Batch).memories
        if missing := [change.memory_id for change in changes if self.memory.get(change.memory_id) is None]:
            raise HttpError(400, error=f"No such memories: {', '.join(missing)}")
        return changes

    def _store(self, request: Add, owners: Json) -> list[Json]:
        scope, metadata = dict(owners), dict(request.metadata or {})
        if "app_id" in scope:
            metadata[_APP_KEY] = scope.pop("app_id")
        scope = scope or {"agent_id": _NO_AGENT}
        if request.timestamp is not None:
            metadata["created_at"] = datetime.fromtimestamp(request.timestamp, UTC).isoformat()
        options = {"metadata": metadata, "expiration_date": request.expiration_date, **scope}
        if request.infer:
            rows = self.memory.add(request.messages, **options)["results"]
        else:
            # The hosted API drops an exact repeat; the library would keep it.
            fresh = (message for message in request.messages if not self._has(message.get("content"), scope))
            rows = [row for one in fresh for row in self.memory.add(one, infer=False, **options)["results"]]
        self.inputs.update({row["id"]: request.messages for row in rows})
        return [
            {"id": row["id"], "data": {"memory": row["memory"]}, "event": "ADD", **owners} for row in rows
        ]

    def _has(self, text: Any, scope: Json) -> bool:
        digest = hashlib.md5(str(text).encode(), usedforsecurity=False).hexdigest()
        return bool(self.memory.get_all(filters={"hash": digest, **scope}, top_k=1)["results"])


def owners_in(values: Json) -> Json:
    return {key: values[key] for key in OWNERS if values.get(key)}


def changes_in(call: Call) -> Json:
    body = call.body_as(dict)
    return {key: body[key] for key in ("text", "metadata", "expiration_date") if key in body}


def entities_of(rows: list[Json]) -> list[Json]:
    groups: dict[tuple[str, str], list[Json]] = {}
    for row in rows:
        for key, name in owners_in(_as_item(row, "run_id")).items():
            groups.setdefault((key.removesuffix("_id"), name), []).append(row)
    return [
        {
            "id": name,
            "type": kind,
            "total_memories": len(owned),
            "created_at": min(row["created_at"] for row in owned),
            "updated_at": max(row["updated_at"] for row in owned),
        }
        for (kind, name), owned in sorted(groups.items())
    ]


def paged(call: Call, items: list[Json]) -> Json:
    wanted = call.query_as(Page)
    end = wanted.page * wanted.page_size
    if wanted.page > 1 and end - wanted.page_size >= len(items):
        raise HttpError(404, detail="Invalid page.")

    def link(page: int) -> str:
        return f"http://{call.headers['host']}{call.path}?{urlencode({**call.query, 'page': page})}"

    return {
        "count": len(items),
        "next": link(wanted.page + 1) if end < len(items) else None,
        "previous": link(wanted.page - 1) if wanted.page > 1 else None,
        "results": items[end - wanted.page_size : end],
    }


def _as_item(row: Json, run_key: str = "session_id") -> Json:
    metadata = dict(row.get("metadata") or {})
    app_id = metadata.pop(_APP_KEY, None)
    return {
        **{key: row.get(key) for key in ("id", "memory", "user_id")},
        "agent_id": None if row.get("agent_id") == _NO_AGENT else row.get("agent_id"),
        "app_id": app_id,
        run_key: row.get("run_id"),
        "metadata": metadata or None,
        "categories": [],
        **{key: row.get(key) for key in ("created_at", "updated_at", "expiration_date")},
    }


def _matching(rows: list[Json], filters: Json) -> list[Json]:
    return [row for row in rows if matches(_as_item(row, "run_id"), filters)]


def _breakdown(score: float) -> Json:
    return {"semantic": score, "bm25": 0.0, "entity": 0.0}


def _project(items: list[Json], fields: list[str] | None) -> list[Json]:
    return [{key: item[key] for key in fields if key in item} for item in items] if fields else items
