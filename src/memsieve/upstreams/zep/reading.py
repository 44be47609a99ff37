"""Zep's reads of rows: what they ask for."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from msgspec import json
from msgspec.structs import replace

from memsieve.upstreams.bodies import count_in, json_object, query_values
from memsieve.upstreams.messages import Reply, Request
from memsieve.upstreams.routes import Asked, Page, Query, Read
from memsieve.upstreams.zep.rendering import render
from memsieve.upstreams.zep.replies import AS_IS, Spec, encoded, items_in, page_of, refilled
from memsieve.upstreams.zep.rows import FACT, MESSAGE, SESSION_SUMMARY, Shape, Shown

_MOST_RESULTS = 50
_V4_PAGE_ROWS = 50
_COMMUNITY_RESULTS = 10
# Leads a cursor of memsieve's own: how many rows were given already, of the page at Zep's cursor.
_OWN_CURSOR = "memsieve."
_MEMORY: Spec = {
    "messages": [MESSAGE],
    "relevant_facts": [FACT],
    "summary": SESSION_SUMMARY,
    "metadata": AS_IS,
}


def read(name: str, spec: Spec) -> Read:
    return Read(name, plain, page_of(spec))


def plain(asked: Asked) -> Query:
    place = asked.place
    return Query(
        lambda _: asked.request,
        users=None if place.user is None else frozenset((place.user,)),
        namespace=place.graph if place.by_uuid else None,
    )


def searching(
    asked: Asked, text: Any, want: int | None, most: int, widened: Callable[[int | None], Request]
) -> Query:
    query = plain(asked)
    query.text, query.want, query.most, query.widened = (
        text if isinstance(text, str) else "",
        want,
        most,
        widened,
    )
    return query


def paged_search(name: str, shape: Shape) -> Read:
    """Version 4's. A refill may end in the middle of one of Zep's pages, where the next page must go on."""
    spec = {"items": [shape]}

    def query_of(asked: Asked) -> Query:
        options = query_values(asked)
        cursor, skip = options.pop("cursor", ""), 0
        if cursor.startswith(_OWN_CURSOR):
            given, _, cursor = cursor.removeprefix(_OWN_CURSOR).partition(".")
            skip = min(count_in(given) or 0, _MOST_RESULTS - 1)
        want, most = count_in(options.get("page_size") or _V4_PAGE_ROWS), _MOST_RESULTS - skip
        if skip:
            want = min(want or most, most)

        def widened(count: int | None) -> Request:
            more = ({"cursor": cursor} if cursor else {}) | (
                {"page_size": str(skip + count)} if count else {}
            )
            return replace(asked.request, query=urlencode(options | more))

        async def gather(count: int | None) -> tuple[Reply, Page]:
            reply = await asked.calls.forward(widened(count))
            value = json.decode(reply.body)
            items = items_in(spec, value, asked.place)

            def rebuild(shown: list[Shown]) -> bytes | None:
                kept = refilled(spec, value, items, shown)
                if len(shown) == want and (used := shown[-1].item.position + 1) < len(items):
                    kept["next_cursor"] = f"{_OWN_CURSOR}{used}.{cursor}"
                return encoded(kept)

            return reply, Page(items[skip:], rebuild)

        query = searching(asked, json_object(asked).get("query"), want, most, widened)
        query.gather = gather
        return query

    return Read(name, query_of, page_of(spec), search=True)


def community_search(asked: Asked) -> Query:
    options = query_values(asked)

    def widened(count: int | None) -> Request:
        return (
            replace(asked.request, query=urlencode(options | {"limit": str(count)}))
            if count
            else asked.request
        )

    want = count_in(options.get("limit") or _COMMUNITY_RESULTS)
    return searching(asked, json_object(asked).get("text"), want, _MOST_RESULTS, widened)


def community_memory(asked: Asked, body: bytes) -> Page:
    """A session's messages, and the facts that a search for the last ones gives."""
    value = json.decode(body)
    items = items_in(_MEMORY, value, asked.place)

    def rebuild(shown: list[Shown]) -> bytes | None:
        # As in any search, a fact that is withheld leaves no placeholder.
        shown = [
            one for one in shown if one.item.shape is not FACT or one.judgement.delivered != "placeholder"
        ]
        facts = [one for one in shown if one.item.shape is FACT]
        kept = refilled(_MEMORY, value, items, shown)
        if kept is not None and value.get("facts") is not None:
            kept["facts"] = [one.row["fact"] for one in facts]
        if kept is not None and value.get("context") is not None:
            kept["context"] = render(facts)[0]
        return encoded(kept)

    return Page(items, rebuild)
