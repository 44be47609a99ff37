"""A near-free stand-in for Zep Cloud's version 4. Each episode gives one fact, which is the dearest case."""

import itertools
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qs

import msgspec

from benchmarks.harness.canned import application
from benchmarks.harness.texts import FRESH, freshen

_edges: dict[str, list[dict]] = {}
# By the part of their UUID that a fresh scenario leaves alone.
_episodes: dict[str, dict] = {}
_replies: dict[tuple[str, int], bytes] = {}
_numbers = itertools.count()


def add(graph: str, request: dict) -> dict:
    def new_id() -> str:
        name = str(uuid.uuid4())
        return FRESH + name[len(FRESH) :] if FRESH in request["data"] else name

    metadata, edges = request["metadata"], _edges.setdefault(graph, [])
    ended = {"invalid_at": metadata["expires_at"]} if "expires_at" in metadata else {}
    common = {
        "graph_uuid": graph,
        "user_uuid": f"user-of-{graph}",
        "created_at": datetime.now(UTC).isoformat(),
    }
    episode = {"uuid": new_id(), "content": request["data"], "source": "text", "metadata": metadata, **common}
    _episodes[episode["uuid"][len(FRESH) :]] = episode
    edge = {"uuid": new_id(), "fact": request["data"], "name": "MENTIONS", "episode_uuids": [episode["uuid"]]}
    edge |= {"source_node_uuid": new_id(), "target_node_uuid": new_id(), "valid_at": common["created_at"]}
    edges.append({**edge, "score": round(0.9 * 0.999 ** len(edges), 4), **common, **ended})
    return {"episode": episode}


def answer(scope: dict, body: bytes) -> tuple[int, bytes]:
    graph, _, route = scope["path"].removeprefix("/api/v4/graphs/").partition("/")
    if route == "search/edges":
        key = graph, int(parse_qs(scope["query_string"])[b"page_size"][0])
        if key not in _replies:
            _replies[key] = msgspec.json.encode({"items": _edges[graph][: key[1]]})
        return 200, freshen(_replies[key], next(_numbers))
    if route == "episodes/list":
        wanted = msgspec.json.decode(body)["filters"]["mentioned_node_uuids"]
        reply = {"items": [{**_episodes[name[len(FRESH) :]], "uuid": name} for name in wanted]}
    elif route == "episodes":
        reply = add(graph, msgspec.json.decode(body))
    else:
        reply = {"uuid": graph, "user_uuid": f"user-of-{graph}"}
    return 200, msgspec.json.encode(reply)


app = application(answer)
