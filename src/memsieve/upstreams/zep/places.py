"""Whose graph or thread a request is about. Most of Zep's rows don't say."""

from typing import Any
from urllib.parse import quote

from msgspec import json

from memsieve.core.callers import name_of
from memsieve.core.errors import CallerError
from memsieve.upstreams.bodies import field_of, json_object, query_values
from memsieve.upstreams.finding import each
from memsieve.upstreams.listing import Store
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import NOWHERE, Asked, Place

V2, V4 = "/api/v2", "/api/v4"

# On any other route Zep ignores an owner in the body, and so it proves nothing.
_V3_OWNER_IN_BODY = frozenset(
    f"{V2}/{path}"
    for path in (
        *("users", "threads", "graph", "graph-batch", "graph/search", "graph/subgraph"),
        *("graph/add-fact-triple", "graph/nodes"),
    )
)
_MOST_SESSIONS = 100
_OBJECT = json.Decoder(dict[str, Any])


def segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\\" in name:
        raise CallerError("that is not an id in Zep")
    return quote(name, safe="")


async def described(store: Store, path: str, query: str = "") -> dict[str, Any]:
    """Empty if there is no such thing."""
    reply = await store.get(Request("GET", path, query), tolerating=(404,))
    return _OBJECT.decode(reply.body) if reply.ok else {}


async def of_v4(asked: Asked, names_user: bool) -> Place:
    params, path = asked.params, asked.request.path
    user, graph, thread = params.get("user"), params.get("graph"), params.get("thread")
    if thread is not None:
        found = await _lasting(asked, "threads", thread)
        user, graph = found.get("user_uuid"), found.get("graph_uuid")
    elif graph is not None:
        # A user's UUID may stand for that of the user's graph.
        if found := await _lasting(asked, "graphs", graph):
            user, graph = found.get("user_uuid"), found.get("uuid") or graph
        elif found := await _lasting(asked, "users", graph):
            user, graph = found.get("uuid"), found.get("graph_uuid")
    elif user is not None:
        found = await _lasting(asked, "users", user)
        user, graph = found.get("uuid") or user, found.get("graph_uuid")
    elif path == f"{V4}/threads" and asked.request.method == "POST":
        user = _text(json_object(asked), "user_uuid")
    elif path in (f"{V4}/users", f"{V4}/users/lookup"):
        body = json_object(asked)
        return NOWHERE if body.get("graph_id") or body.get("thread_id") else Place(_text(body, "user_id"))
    alias = (await _lasting(asked, "users", user)).get("user_id") if user and names_user else None
    return Place(user, graph, thread and thread.lower(), alias, by_uuid=True)


async def of_v3(asked: Asked, names_user: bool) -> Place:
    params = asked.params
    if (thread := params.get("thread")) is not None:
        # A thread's id can be another user's after a delete, so the answer isn't kept.
        found = await described(asked.calls, f"{V2}/threads/{segment(thread)}/messages", "lastn=1")
        return Place(name_of(found.get("user_id")), None, thread)
    if "document" in params:
        return Place(None, query_values(asked).get("graph_id") or None)
    if asked.request.method == "POST" and asked.request.path in _V3_OWNER_IN_BODY:
        body = json_object(asked)
        place = Place(_text(body, "user_id"), _text(body, "graph_id"))
        if place.user and place.graph:
            raise CallerError("give `user_id` or `graph_id`, and not both")
        return place
    return Place(params.get("user"), params.get("graph"))


async def of_community(asked: Asked, names_user: bool) -> Place:
    async def user_of(session: str) -> str | None:
        return name_of((await described(asked.calls, f"{V2}/sessions/{segment(session)}")).get("user_id"))

    if (session := asked.params.get("session")) is not None:
        return Place(await user_of(session), None, session)
    if asked.request.method != "POST":
        return Place(asked.params.get("user"))
    body = json_object(asked)
    users = {_text(body, "user_id")} - {None}
    # A search takes in these sessions, whoever they belong to.
    if sessions := field_of(body, "session_ids", list, "a list"):
        if len(sessions) > _MOST_SESSIONS:
            return NOWHERE
        users.update(await each(list(map(str, sessions)), user_of))
    return Place(users.pop()) if len(users) == 1 else NOWHERE


async def _lasting(asked: Asked, kind: str, uuid: str) -> dict[str, str]:
    """The ids of a user, graph or thread, which never change."""
    found: dict[str, str] | None = asked.calls.recent.names.get((kind, uuid))
    if found is None:
        whole = await described(asked.calls, f"{V4}/{kind}/{segment(uuid)}")
        keys = ("uuid", "user_uuid", "graph_uuid", "user_id")
        found = {key: name for key in keys if (name := name_of(whole.get(key))) is not None}
        if found:
            asked.calls.recent.names.put((kind, uuid), found)
    return found


def _text(body: dict[str, Any], key: str) -> str | None:
    return name_of(field_of(body, key, str, "text"))
