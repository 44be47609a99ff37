"""What Zep derived each row from: a fact from episodes, and a summary from episodes and their facts."""

from collections.abc import Sequence
from typing import Any

from memsieve.core.model import Candidate
from memsieve.upstreams.finding import chunks, each
from memsieve.upstreams.routes import Calls, Place, ShapeError, Sources
from memsieve.upstreams.zep.clouds import MOST_SOURCES, UNKNOWABLE, Cloud, Listed
from memsieve.upstreams.zep.rows import (
    DOCUMENT_SUMMARY,
    EDGE,
    EPISODE,
    HYPEREDGE,
    MESSAGE,
    NODE,
    OBSERVATION,
    SESSION_SUMMARY,
    THREAD_SUMMARY,
    Item,
    item_of,
)

_UNTRACEABLE = Sources((), blended=True, complete=False)


async def trace(cloud: Cloud, calls: Calls, candidates: Sequence[Candidate]) -> list[Sources | None]:
    items = list(map(item_of, candidates))
    traced: list[Sources | None] = [None] * len(items)
    cited: dict[Place, dict[int, list[str]]] = {}
    blends = []
    for position, item in enumerate(items):
        if item.shape is EDGE:
            if uuids := episode_ids(item):
                cited.setdefault(item.place, {})[position] = uuids
        elif item.shape is not EPISODE and item.shape is not MESSAGE:
            blends.append(position)
    for place, by_position in cited.items():
        wanted = list({uuid: None for uuids in by_position.values() for uuid in uuids})
        episodes = await _episodes(cloud, calls, place, wanted)
        for position, uuids in by_position.items():
            traced[position] = Sources([episodes[uuid] for uuid in uuids])

    async def trace_blend(position: int) -> None:
        # A summary that has changed may have new sources.
        item = items[position]
        key = item.place, item.id, candidates[position].text
        if (sources := calls.recent.rows.get(key)) is None:
            calls.recent.rows.put(key, sources := await _sources(cloud, calls, item))
        traced[position] = sources

    await each(blends, trace_blend)
    return traced


async def trace_community(calls: Calls, candidates: Sequence[Candidate]) -> list[Sources | None]:
    """Nothing links a fact to its message, or a summary to the facts that it may repeat."""
    return [_UNTRACEABLE if item_of(one).shape is SESSION_SUMMARY else None for one in candidates]


async def echoes(cloud: Cloud, calls: Calls, item: Item) -> list[str]:
    """The rows that Zep doesn't write anew when this one is deleted, and that no longer name it."""
    place, others = item.place, []
    edges = [item] if item.shape is EDGE else []
    if item.shape is EPISODE:
        others = (await cloud.drawn_from(calls, place, NODE, [item.id])).items
        if item.thread is not None:
            others += (await cloud.summary_of_thread(calls, place, item.thread)).items
    elif item.shape is NODE:
        others = edges = _touching(await cloud.edges_of_node(calls, place, item.id), item.id).items
    elif item.shape is HYPEREDGE:
        others = edges = (await _members(cloud, calls, item)).items
    ends = [edge.row.get(key) for edge in edges for key in ("source_node_uuid", "target_node_uuid")]
    return [*(one.id for one in others), *(uuid for uuid in ends if isinstance(uuid, str))]


def episode_ids(item: Item) -> list[str]:
    row = item.row
    return _ids(row.get("episode_uuids") or row.get("episodes") or row.get("episode_ids") or [])


def _ids(uuids: Any) -> list[str]:
    if type(uuids) is not list or not all(type(uuid) is str and uuid for uuid in uuids):
        raise ShapeError("a row's sources are not a list of UUIDs")
    return uuids


async def _episodes(cloud: Cloud, calls: Calls, place: Place, uuids: Sequence[str]) -> dict[str, Item]:
    recent = calls.recent.rows
    found = {uuid: item for uuid in uuids if (item := recent.get((place, uuid))) is not None}
    if len(found) == len(uuids):
        return found

    async def fetch(group: Sequence[str]) -> None:
        page = await cloud.page(calls, place, EPISODE, {"mentioned_node_uuids": group}, None)
        fetched = {item.id: item for item in page.items}
        for uuid in group:
            items = [fetched[uuid]] if uuid in fetched else await cloud.one(calls, place, EPISODE, uuid)
            # What is on record of an episode still counts once Zep no longer has it.
            found[uuid] = items[0] if items else Item(EPISODE, {"uuid": uuid, "content": ""}, place)
            recent.put((place, uuid), found[uuid])

    can_list = place.user or place.graph
    await each(
        chunks([uuid for uuid in uuids if uuid not in found], cloud.page_rows if can_list else 1), fetch
    )
    return found


async def _sources(cloud: Cloud, calls: Calls, item: Item) -> Sources:
    shape, row, place = item.shape, item.row, item.place
    if shape is HYPEREDGE:
        members = await _members(cloud, calls, item)
        return Sources(members.items, complete=members.complete)
    if shape is NODE and (row.get("episode_uuids_truncated") or row.get("episodes_truncated")):
        episodes = _at_least_one(await cloud.episodes_of_node(calls, place, item.id))
    elif shape is NODE or shape is OBSERVATION:
        if len(uuids := episode_ids(item)) > MOST_SOURCES or (shape is OBSERVATION and not uuids):
            return _UNTRACEABLE
        episodes = Listed(list((await _episodes(cloud, calls, place, list(dict.fromkeys(uuids)))).values()))
    # A search of version 3 gives a thread's summary under the thread's name.
    elif shape is THREAD_SUMMARY and isinstance(thread := item.thread or row.get("name"), str):
        episodes = _at_least_one(await cloud.episodes_of_thread(calls, place, thread))
    elif (
        shape is DOCUMENT_SUMMARY
        and isinstance(document := row.get("document_id"), str)
        and "/" not in document
    ):
        episodes = _at_least_one(await cloud.episodes_of_document(calls, place, document))
    else:
        return _UNTRACEABLE
    if not episodes.complete:
        return _UNTRACEABLE
    if shape is NODE:
        edges = [_touching(await cloud.edges_of_node(calls, place, item.id), item.id)]
    else:
        groups = chunks([one.id for one in episodes.items], cloud.page_rows)
        edges = [await cloud.drawn_from(calls, place, EDGE, group) for group in groups]
    if not all(one.complete for one in edges):
        return _UNTRACEABLE
    return Sources([*episodes.items, *(edge for one in edges for edge in one.items)], blended=True)


async def _members(cloud: Cloud, calls: Calls, hyperedge: Item) -> Listed:
    edges = hyperedge.row.get("edges") or []
    uuids = _ids([edge.get("uuid") if isinstance(edge, dict) else None for edge in edges])
    return await cloud.all(calls, hyperedge.place, EDGE, {"edge_uuids": uuids}) if uuids else Listed([])


def _touching(edges: Listed, node: str) -> Listed:
    ends = ("source_node_uuid", "target_node_uuid")
    return edges._replace(items=[edge for edge in edges.items if node in map(edge.row.get, ends)])


def _at_least_one(episodes: Listed) -> Listed:
    """A summary came from something."""
    return episodes if episodes.items else UNKNOWABLE
