"""A near-free stand-in for Mem0's hosted API: a search returns a user's first `top_k` rows."""

import itertools
import uuid
from datetime import UTC, datetime

import msgspec

from benchmarks.harness.canned import application
from benchmarks.harness.texts import FRESH, freshen

_rows: dict[str, list[dict]] = {}
_by_id: dict[str, dict] = {}
_replies: dict[tuple[str, int], bytes] = {}
_numbers = itertools.count()


def add(request: dict) -> bytes:
    rows, results = _rows.setdefault(request["user_id"], []), []
    for message in request["messages"]:
        memory_id, now, score = str(uuid.uuid4()), datetime.now(UTC).isoformat(), 0.9 * 0.999 ** len(rows)
        if FRESH in message["content"]:
            memory_id = FRESH + memory_id[len(FRESH) :]
        _by_id[memory_id] = {
            "id": memory_id,
            "memory": message["content"],
            "user_id": request["user_id"],
            **dict.fromkeys(("agent_id", "app_id", "run_id", "expiration_date")),
            "metadata": request.get("metadata"),
            "categories": ["user_preferences"],
            "created_at": now,
            "updated_at": now,
            "score": round(score, 4),
            "score_breakdown": {"semantic": round(score, 4), "bm25": 0.0, "entity": 0.0},
        }
        rows.append(_by_id[memory_id])
        results.append({"id": memory_id, "data": {"memory": message["content"]}, "event": "ADD"})
    _replies.clear()
    return msgspec.json.encode({"status": "SUCCEEDED", "event_id": str(uuid.uuid4()), "results": results})


def search(request: dict) -> bytes:
    key = user, top_k = request["filters"]["user_id"], request.get("top_k", 10)
    if key not in _replies:
        _replies[key] = msgspec.json.encode({"results": _rows.get(user, [])[:top_k]})
    return freshen(_replies[key], next(_numbers))


def answer(scope: dict, body: bytes) -> tuple[int, bytes]:
    path = scope["path"]
    if handler := {"/v3/memories/search/": search, "/v3/memories/add/": add}.get(path):
        return 200, handler(msgspec.json.decode(body))
    if row := _by_id.get(path.removeprefix("/v1/memories/").removesuffix("/")):
        return 200, msgspec.json.encode(row)
    return 404, b'{"detail":"Not Found"}'


app = application(answer)
