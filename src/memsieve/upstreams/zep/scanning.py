"""Listing all of a Zep store, and finding a row of which only the UUID is known."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec import Struct, json

from memsieve.upstreams.finding import each
from memsieve.upstreams.listing import Batch, Source
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import NOWHERE, Calls, Place
from memsieve.upstreams.zep.clouds import CLOUD_V3, Cloud, listed, numbered
from memsieve.upstreams.zep.places import V2, segment
from memsieve.upstreams.zep.replies import items_in
from memsieve.upstreams.zep.rows import DOCUMENT_SUMMARY, FACT, MESSAGE, THREAD_SUMMARY, Item

_PAGE_ROWS = 100
_SUMMARIES = (THREAD_SUMMARY, DOCUMENT_SUMMARY)


class _Cursor(Struct):
    # Graphs are read in the order of their names, and each of them shape by shape.
    at: tuple[str, str, int] = ("", "", -1)
    page: str | None = None


async def walk(cloud: Cloud, source: Source, user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
    """Messages are episodes too, and are listed as such."""
    start = _Cursor() if cursor is None else json.decode(cursor, type=_Cursor)
    places = {
        (place.user or "", place.graph or ""): place
        async for place in cloud.graphs(source)
        if user in (None, place.user)
    }
    for name, place in sorted(places.items()):
        for number, shape in enumerate(cloud.words):
            at = (*name, number)
            if at < start.at or (at == start.at and start.page is None):
                continue
            token = start.page if at == start.at else None
            while True:
                page = await cloud.page(source, place, shape, {}, token)
                token = None if page.next == token else page.next
                gaps = [] if page.complete else [f"Zep doesn't list any {shape.name} of some graphs"]
                yield Batch(
                    [(item.id, item) for item in page.items], json.encode(_Cursor(at, token)), gaps=gaps
                )
                if token is None:
                    break


async def walk_community(source: Source, user: str | None, cursor: bytes | None) -> AsyncIterator[Batch]:
    after = "" if cursor is None else json.decode(cursor, type=str)
    entries = numbered(
        source, f"{V2}/sessions-ordered", "sessions", "session_id", "page_number={}&page_size=100"
    )
    users = {one["session_id"]: one.get("user_id") async for one in entries}
    for session in sorted(name for name in users if name > after and user in (None, users[name])):
        path, number, is_last = f"{V2}/sessions/{segment(session)}/messages", 0, False
        while not is_last:
            number += 1
            reply = await source.get(Request("GET", path, f"limit={_PAGE_ROWS}&cursor={number}"))
            value = json.decode(reply.body, type=dict[str, Any])
            items = items_in({"messages": [MESSAGE]}, value, Place(users[session], None, session))
            is_last = not items or number * _PAGE_ROWS >= int(value.get("total_count") or 0)
            after = session if is_last else after
            yield Batch([(item.id, item) for item in items], json.encode(after))
    yield Batch(
        (),
        json.encode(after),
        gaps=["the Community Edition can't list its facts, so only messages were read"],
    )


async def find(cloud: Cloud, calls: Calls, collection: str, memory_ids: Sequence[str]) -> dict[str, Item]:
    """An operator's look-up. Where a row has no address of its own, every graph is tried."""
    found: dict[str, Item] = {}

    async def look_in(place: Place, *, by_address: bool, by_list: bool) -> None:
        for shape in cloud.words:
            missing = [uuid for uuid in memory_ids if uuid not in found]
            if missing and shape in _SUMMARIES and by_list:
                items = (await cloud.all(calls, place, shape, {})).items
                found.update((item.id, item) for item in items if item.id in missing)
            for uuid in missing if by_address and shape not in _SUMMARIES else ():
                found.update((uuid, item) for item in await cloud.one(calls, place, shape, uuid))

    if cloud is CLOUD_V3:
        await look_in(NOWHERE, by_address=True, by_list=False)
    if len(found) < len(memory_ids):
        async for place in cloud.graphs(calls):
            await look_in(place, by_address=cloud is not CLOUD_V3, by_list=True)
            if len(found) == len(memory_ids):
                break
    return found


async def find_community(calls: Calls, collection: str, memory_ids: Sequence[str]) -> dict[str, Item]:
    async def one(uuid: str) -> list[Item]:
        found = await listed(calls, Request("GET", f"{V2}/facts/{segment(uuid)}"), {"fact": FACT}, NOWHERE)
        if found.items:
            return found.items
        paging = "page_number={}&page_size=100"
        async for entry in numbered(calls, f"{V2}/sessions-ordered", "sessions", "session_id", paging):
            place = Place(entry.get("user_id"), None, entry["session_id"])
            path = f"{V2}/sessions/{segment(entry['session_id'])}/messages/{segment(uuid)}"
            if items := (await listed(calls, Request("GET", path), MESSAGE, place)).items:
                return items
        return []

    found = zip(memory_ids, await each(memory_ids, one), strict=True)
    return {uuid: items[0] for uuid, items in found if items}
