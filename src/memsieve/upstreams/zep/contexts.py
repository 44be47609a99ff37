"""Zep's rendered contexts, as searches whose rows are judged and then rendered anew.

A thread's context comes with no rows at all, so it is made as Zep's docs say that Zep makes it: the user's
summary, and a search of the user's graph for the thread's last messages.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import json

from memsieve.upstreams.bodies import count_in, json_object, query_values, with_body
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import Asked, Page, Query, Read, ShapeError
from memsieve.upstreams.zep.clouds import CLOUD_V3, CLOUD_V4, Cloud
from memsieve.upstreams.zep.places import V2, V4, segment
from memsieve.upstreams.zep.reading import plain, searching
from memsieve.upstreams.zep.rendering import USER_SUMMARY, render
from memsieve.upstreams.zep.replies import Spec, items_in, refilled
from memsieve.upstreams.zep.rows import (
    EDGE,
    EPISODE,
    NODE,
    OBSERVATION,
    THREAD_SUMMARY,
    Item,
    Shown,
    Values,
    text_of,
)

RESULTS: Spec = {
    "edges": [EDGE],
    "nodes": [NODE],
    "episodes": [EPISODE],
    "observations": [OBSERVATION],
    "thread_summaries": [THREAD_SUMMARY],
}

# Zep refuses a longer query.
_QUERY_CHARS = 400
_MOST_V3_RESULTS = 50
_OBJECT = json.Decoder(dict[str, Any])


def of_graph(asked: Asked) -> Query:
    """Version 4's."""
    body = json_object(asked)
    request = with_body(asked, {**body, "include_results": True})

    async def gather() -> tuple[Reply, Page]:
        reply = await asked.calls.forward(request)
        page = await _page(
            asked, CLOUD_V4, reply, body.get("template_uuid"), body, body.get("include_results")
        )
        return reply, page

    return _query(asked, gather, body.get("query"))


def of_search(asked: Asked) -> Query:
    """Version 3's one search, which gives a context if its scope is `auto`."""
    body = json_object(asked)
    if str(body.get("scope")).lower() != "auto":
        return searching(
            asked,
            body.get("query"),
            count_in(body.get("limit") or 10),
            _MOST_V3_RESULTS,
            lambda count: with_body(asked, body if count is None else {**body, "limit": count}),
        )
    request = with_body(asked, {**body, "return_raw_results": True})

    async def gather() -> tuple[Reply, Page]:
        reply = await asked.calls.forward(request)
        return reply, await _page(
            asked, CLOUD_V3, reply, None, body, body.get("return_raw_results"), summary=False
        )

    return _query(asked, gather, body.get("query"))


def of_thread(name: str, cloud: Cloud) -> Read:
    def query_of(asked: Asked) -> Query:
        place, options = asked.place, query_values(asked)
        template = options.get("template_uuid") or options.get("template_id")

        async def gather() -> tuple[Reply, Page]:
            messages = await cloud.last_messages(asked.calls, place, asked.params["thread"])
            words = "\n".join(text_of(one.shape, one.row) for one in messages)[-_QUERY_CHARS:].strip()
            reply = (
                await asked.calls.get(_search(asked, cloud, words, template)) if words else Reply(200, b"{}")
            )
            return reply, await _page(asked, cloud, reply, template, None, False)

        return _query(asked, gather, None)

    return Read(name, query_of, _never, search=True)


def _search(asked: Asked, cloud: Cloud, words: str, template: str | None) -> Request:
    if cloud is CLOUD_V4:
        body = {"query": words, "include_results": True, **({"template_uuid": template} if template else {})}
        return Request("POST", f"{CLOUD_V4.graph_path(asked.place)}/context", body=json.encode(body))
    if asked.place.user is None:
        raise ShapeError("the thread's messages don't name its user")
    body = {"query": words, "user_id": asked.place.user, "scope": "auto", "return_raw_results": True}
    return Request("POST", f"{V2}/graph/search", body=json.encode(body))


def _query(asked: Asked, gather: Callable[[], Awaitable[tuple[Reply, Page]]], text: Any) -> Query:
    query = plain(asked)
    query.text, query.partial, query.gather = text if isinstance(text, str) else "", True, lambda _: gather()
    return query


def _never(asked: Asked, body: bytes) -> Page:
    raise ShapeError("it is rendered already")


async def _page(
    asked: Asked,
    cloud: Cloud,
    reply: Reply,
    template_id: Any,
    search: Values | None,
    with_results: Any,
    *,
    summary: bool = True,
) -> Page:
    """`search` is the caller's own request, if it made one."""
    place, value = asked.place, _OBJECT.decode(reply.body)
    spec = {"results": RESULTS} if cloud is CLOUD_V4 else RESULTS
    if value.get("context") and spec.keys().isdisjoint(value):
        raise ShapeError("its context comes without the rows that it was made from")
    items = items_in(spec, value, place)
    template = await _template(asked, cloud, str(template_id)) if template_id else None
    users: list[Item] = []
    if summary and place.user is not None:
        users = [
            one
            for one in (await cloud.user_node(asked.calls, place, place.user)).items
            if one.row.get("summary")
        ]
    # The user's node may be among the results too, and is then judged once.
    own = {one.id for one in users}
    twice = [one for one in items if one.id in own]
    rows = items if twice else [*(Item(NODE, one.row, place, (USER_SUMMARY,)) for one in users), *items]

    def rebuild(shown: list[Shown]) -> bytes:
        lines = [
            one._replace(item=Item(NODE, one.item.row, place, (USER_SUMMARY,))) if one.item.id in own else one
            for one in shown
        ]
        context, is_cut = render(lines, template, count_in((search or {}).get("max_characters")))
        if search is None:
            return json.encode({"context": context})
        kept = refilled(spec, value, items, shown)
        kept = kept if with_results else {key: one for key, one in kept.items() if key not in spec}
        return json.encode({**kept, "context": context, **({"truncated": True} if is_cut else {})})

    return Page(rows, rebuild)


async def _template(asked: Asked, cloud: Cloud, name: str) -> str:
    path = f"{V4 if cloud is CLOUD_V4 else V2}/context-templates/{segment(name)}"
    template = _OBJECT.decode((await asked.calls.get(Request("GET", path))).body).get("template")
    if not isinstance(template, str):
        raise ShapeError("the context's template has no text")
    return template
