"""memsieve's own questions to Zep Cloud, as each of its two versions takes them."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlencode

from msgspec import json

from memsieve.upstreams.finding import each
from memsieve.upstreams.listing import Store
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import Place, ShapeError
from memsieve.upstreams.zep.places import V2, V4, segment
from memsieve.upstreams.zep.replies import Spec, items_in
from memsieve.upstreams.zep.rows import (
    DOCUMENT_SUMMARY,
    EDGE,
    EPISODE,
    HYPEREDGE,
    MESSAGE,
    NODE,
    OBSERVATION,
    THREAD_SUMMARY,
    Item,
    Shape,
)

# A summary of more rows than this is withheld, since they can't all be judged in the time of one request.
MOST_SOURCES = 500
_MOST_ONE_BY_ONE = 50

Filters = dict[str, Sequence[str]]


class Listed(NamedTuple):
    items: list[Item]
    # The cursor of the next page.
    next: str | None = None
    complete: bool = True


UNKNOWABLE = Listed([], complete=False)


async def listed(store: Store, request: Request, spec: Spec, place: Place) -> Listed:
    reply = await store.get(request, tolerating=(404,))
    if not reply.ok:
        return UNKNOWABLE
    value = json.decode(reply.body)
    items = items_in(spec, value, place)
    cursor = (
        value.get("next_cursor") if isinstance(value, dict) else dict(reply.headers).get("zep-next-cursor")
    )
    return Listed(items, str(cursor) if cursor else None)


async def whole(page_at: Callable[[str | None], Awaitable[Listed]]) -> Listed:
    items: list[Item] = []
    cursor = None
    for _ in range(MOST_SOURCES):
        page = await page_at(cursor)
        items += page.items
        if (cursor := page.next) is None:
            return Listed(items, complete=page.complete and len(items) <= MOST_SOURCES)
        if len(items) >= MOST_SOURCES:
            break
    return Listed(items, complete=False)


class Cloud(ABC):
    page_rows: ClassVar[int]
    # The word for each shape in a path.
    words: ClassVar[dict[Shape, str]]
    # How many of a thread's last messages its context is about.
    context_messages: ClassVar[int]

    @abstractmethod
    def path_of(self, place: Place, shape: Shape, uuid: str) -> str: ...

    @abstractmethod
    async def page(
        self, store: Store, place: Place, shape: Shape, filters: Filters, cursor: str | None
    ) -> Listed:
        """One page of a graph's rows."""

    @abstractmethod
    async def edges_of_node(self, store: Store, place: Place, uuid: str) -> Listed: ...

    @abstractmethod
    async def episodes_of_node(self, store: Store, place: Place, uuid: str) -> Listed: ...

    @abstractmethod
    async def episodes_of_thread(self, store: Store, place: Place, thread: str) -> Listed: ...

    @abstractmethod
    async def episodes_of_document(self, store: Store, place: Place, document: str) -> Listed: ...

    @abstractmethod
    async def summary_of_thread(self, store: Store, place: Place, thread: str) -> Listed: ...

    @abstractmethod
    async def user_node(self, store: Store, place: Place, user: str) -> Listed: ...

    @abstractmethod
    async def last_messages(self, store: Store, place: Place, thread: str) -> list[Item]:
        """Oldest first. Raises if there is no such thread."""

    @abstractmethod
    def graphs(self, store: Store) -> AsyncIterator[Place]: ...

    async def all(self, store: Store, place: Place, shape: Shape, filters: Filters) -> Listed:
        return await whole(lambda cursor: self.page(store, place, shape, filters, cursor))

    async def one(self, store: Store, place: Place, shape: Shape, uuid: str) -> list[Item]:
        return (await listed(store, Request("GET", self.path_of(place, shape, uuid)), shape, place)).items

    async def drawn_from(self, store: Store, place: Place, shape: Shape, episodes: Sequence[str]) -> Listed:
        """The edges or the nodes that came from these episodes."""
        return await self.all(store, place, shape, {"episode_uuids": episodes})


class CloudV4(Cloud):
    page_rows = 100
    words: ClassVar = {
        EPISODE: "episodes",
        EDGE: "edges",
        NODE: "nodes",
        OBSERVATION: "observations",
        HYPEREDGE: "hyperedges",
        THREAD_SUMMARY: "thread-summaries",
        DOCUMENT_SUMMARY: "document-summaries",
    }
    context_messages = 4

    def path_of(self, place: Place, shape: Shape, uuid: str) -> str:
        return f"{self.graph_path(place)}/{self.words[shape]}/{segment(uuid)}"

    def graph_path(self, place: Place) -> str:
        if (graph := place.graph or place.user) is None:
            raise ShapeError("it doesn't say which graph it is about")
        return f"{V4}/graphs/{segment(graph)}"

    async def page(
        self, store: Store, place: Place, shape: Shape, filters: Filters, cursor: str | None
    ) -> Listed:
        body = json.encode({"filters": filters} if filters else {})
        request = Request("POST", self.path_of(place, shape, "list"), self._query(cursor), body=body)
        return await listed(store, request, {"items": [shape]}, place)

    async def edges_of_node(self, store: Store, place: Place, uuid: str) -> Listed:
        return await self.all(store, place, EDGE, {"connected_node_uuids": [uuid]})

    async def episodes_of_node(self, store: Store, place: Place, uuid: str) -> Listed:
        return await self.all(store, place, EPISODE, {"mentioned_node_uuids": [uuid]})

    async def episodes_of_thread(self, store: Store, place: Place, thread: str) -> Listed:
        return await self._episodes_at(store, place, f"{V4}/threads/{segment(thread)}")

    async def episodes_of_document(self, store: Store, place: Place, document: str) -> Listed:
        return await self._episodes_at(
            store, place, f"{self.graph_path(place)}/documents/{segment(document)}"
        )

    async def summary_of_thread(self, store: Store, place: Place, thread: str) -> Listed:
        return await listed(
            store, Request("GET", f"{V4}/threads/{segment(thread)}/summary"), THREAD_SUMMARY, place
        )

    async def user_node(self, store: Store, place: Place, user: str) -> Listed:
        return await listed(store, Request("GET", f"{V4}/users/{segment(user)}/node"), NODE, place)

    async def last_messages(self, store: Store, place: Place, thread: str) -> list[Item]:
        query = f"page_size={self.context_messages}&order=desc"
        reply = await store.get(Request("GET", f"{V4}/threads/{segment(thread)}/messages", query))
        return items_in({"items": [MESSAGE]}, json.decode(reply.body), place)[::-1]

    async def graphs(self, store: Store) -> AsyncIterator[Place]:
        for kind in ("users", "graphs"):
            cursor = None
            while True:
                reply = await store.get(Request("POST", f"{V4}/{kind}/list", self._query(cursor), body=b"{}"))
                page = json.decode(reply.body, type=dict[str, Any])
                for one in page.get("items") or ():
                    keys = ("uuid", "graph_uuid") if kind == "users" else ("user_uuid", "uuid")
                    yield Place(one.get(keys[0]), one.get(keys[1]), by_uuid=True)
                if page.get("next_cursor") in (None, "", cursor):
                    break
                cursor = page["next_cursor"]

    async def _episodes_at(self, store: Store, place: Place, path: str) -> Listed:
        spec = {"items": [EPISODE]}
        return await whole(
            lambda at: listed(store, Request("GET", f"{path}/episodes", self._query(at)), spec, place)
        )

    def _query(self, cursor: str | None) -> str:
        return urlencode({"page_size": self.page_rows, **({"cursor": cursor} if cursor else {})})


class CloudV3(Cloud):
    """Its routes by UUID name no graph, and then nothing can be listed."""

    page_rows = 50
    words: ClassVar = {
        EPISODE: "episodes",
        EDGE: "edge",
        NODE: "node",
        OBSERVATION: "observation",
        THREAD_SUMMARY: "thread-summary",
        DOCUMENT_SUMMARY: "document-summary",
    }
    context_messages = 2

    def path_of(self, place: Place, shape: Shape, uuid: str) -> str:
        return f"{V2}/graph/{self.words[shape]}/{segment(uuid)}"

    async def page(
        self, store: Store, place: Place, shape: Shape, filters: Filters, cursor: str | None
    ) -> Listed:
        kind, name = ("user", place.user) if place.user else ("graph", place.graph)
        if name is None:
            return UNKNOWABLE
        if shape is DOCUMENT_SUMMARY and kind == "user":
            return Listed([])
        body: dict[str, Any] = {"limit": self.page_rows, **({"cursor": cursor} if cursor else {})}
        body |= {"filters": filters} if filters and shape is not EPISODE else filters
        request = Request(
            "POST", f"{self.path_of(place, shape, kind)}/{segment(name)}", body=json.encode(body)
        )
        return await listed(store, request, [shape], place)

    async def drawn_from(self, store: Store, place: Place, shape: Shape, episodes: Sequence[str]) -> Listed:
        if place.user or place.graph:
            return await super().drawn_from(store, place, shape, episodes)
        if len(episodes) > _MOST_ONE_BY_ONE:
            return UNKNOWABLE
        spec = {"edges": [EDGE], "nodes": [NODE]}
        found = await each(
            episodes, lambda uuid: self._get(store, place, f"graph/episodes/{segment(uuid)}/mentions", spec)
        )
        items = [item for one in found for item in one.items if item.shape is shape]
        return Listed(items, complete=all(one.complete for one in found))

    async def edges_of_node(self, store: Store, place: Place, uuid: str) -> Listed:
        return await self._get(store, place, f"graph/node/{segment(uuid)}/entity-edges", [EDGE])

    async def episodes_of_node(self, store: Store, place: Place, uuid: str) -> Listed:
        return await self._get(store, place, f"graph/node/{segment(uuid)}/episodes", {"episodes": [EPISODE]})

    async def episodes_of_thread(self, store: Store, place: Place, thread: str) -> Listed:
        return await self._get(store, place, f"threads/{segment(thread)}/episodes", {"episodes": [EPISODE]})

    async def episodes_of_document(self, store: Store, place: Place, document: str) -> Listed:
        path, query = (
            f"graph/documents/{segment(document)}/episodes",
            urlencode({"graph_id": place.graph or ""}),
        )
        return await self._get(store, place, path, {"episodes": [EPISODE]}, query)

    async def summary_of_thread(self, store: Store, place: Place, thread: str) -> Listed:
        return await self._get(store, place, f"threads/{segment(thread)}/summary", THREAD_SUMMARY)

    async def user_node(self, store: Store, place: Place, user: str) -> Listed:
        return await self._get(store, place, f"users/{segment(user)}/node", {"node": NODE})

    async def last_messages(self, store: Store, place: Place, thread: str) -> list[Item]:
        path = f"{V2}/threads/{segment(thread)}/messages"
        reply = await store.get(Request("GET", path, f"lastn={self.context_messages}"))
        return items_in({"messages": [MESSAGE]}, json.decode(reply.body), place)

    async def graphs(self, store: Store) -> AsyncIterator[Place]:
        async for user in numbered(store, f"{V2}/users-ordered", "users", "user_id"):
            yield Place(user["user_id"])
        async for graph in numbered(store, f"{V2}/graph/list-all", "graphs", "graph_id"):
            yield Place(None, graph["graph_id"])

    async def _get(self, store: Store, place: Place, path: str, spec: Spec, query: str = "") -> Listed:
        found = await listed(store, Request("GET", f"{V2}/{path}", query), spec, place)
        return found if len(found.items) <= MOST_SOURCES and found.next is None else UNKNOWABLE


async def numbered(
    store: Store, path: str, key: str, id_key: str, paging: str = "pageNumber={}&pageSize=100"
) -> AsyncIterator[dict[str, Any]]:
    """Every entry of a list whose pages have numbers."""
    seen: set[str] = set()
    number, has_news = 0, True
    while has_news:
        number, has_news = number + 1, False
        reply = await store.get(Request("GET", path, paging.format(number)))
        for entry in json.decode(reply.body, type=dict[str, Any]).get(key) or ():
            if not isinstance(entry, dict) or not isinstance(entry.get(id_key), str):
                raise ShapeError(f"one of its `{key}` has no `{id_key}`")
            if entry[id_key] not in seen:
                seen.add(entry[id_key])
                has_news = True
                yield entry


CLOUD_V3, CLOUD_V4 = CloudV3(), CloudV4()
