"""The protocol of Mem0's self-hosted REST server, over the library's `Memory`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert, structs, to_builtins

from memsieve.demo.hosted import EVERYONE, MOST_ROWS, changes_in, entities_of
from memsieve.demo.web import Call, HttpError, Json, Routes

_COLUMNS = ("user_id", "agent_id", "run_id", "hash", "expiration_date", "created_at", "updated_at")


class Scope(Struct, kw_only=True):
    user_id: str | None = None
    agent_id: str | None = None
    run_id: str | None = None

    def owners(self) -> Json:
        return {key: getattr(self, key) for key in Scope.__struct_fields__ if getattr(self, key)}


class Message(Struct):
    role: str
    content: str


class Add(Scope, kw_only=True):
    messages: list[Message]
    metadata: Json | None = None
    expiration_date: str | None = None
    infer: bool | None = None


class Listing(Scope, kw_only=True):
    top_k: Annotated[int, Meta(ge=0, le=1000)] | None = None
    show_expired: bool = False


class Search(Scope, kw_only=True):
    query: str
    filters: Json | None = None
    top_k: int | None = None
    threshold: float | None = None
    explain: bool | None = None
    show_expired: bool | None = None


class SelfHostedApi:
    def __init__(self, memory: Any) -> None:
        self.memory = memory

    def routes(self) -> Routes:
        return {
            "POST /memories": self.add,
            "POST /search": self.search,
            "GET /memories": self.listing,
            "GET /memories/{}": lambda _, memory_id: self.memory.get(memory_id),
            "GET /memories/{}/history": lambda _, memory_id: self.memory.history(memory_id),
            "PUT /memories/{}": lambda call, name: self.memory.update(self._known(name), **changes_in(call)),
            "DELETE /memories/{}": self.delete,
            "DELETE /memories": lambda call: self.delete_scope(call.query_as(Scope).owners()),
            "GET /entities": self.entities,
            "DELETE /entities/{}/{}": self.delete_entity,
            "POST /reset": self.reset,
        }

    def add(self, call: Call) -> Any:
        request = call.body_as(Add)
        if not request.owners():
            raise ValueError("one of user_id, agent_id and run_id is required")
        return self.memory.add(**_given(to_builtins(request)))

    def search(self, call: Call) -> Any:
        request = call.body_as(Search)
        options = {key: value for key, value in structs.asdict(request).items() if not key.endswith("_id")}
        options["filters"] = self.read_filters({**(request.filters or {}), **request.owners()})
        return self.memory.search(**_given(options))

    def listing(self, call: Call) -> Any:
        request = call.query_as(Listing)
        if not request.owners():
            points, _ = self.memory.vector_store.list(top_k=1000 if request.top_k is None else request.top_k)
            return {"results": [_raw_item(point.id, point.payload) for point in points]}
        options = _given({"top_k": request.top_k, "show_expired": request.show_expired})
        return self.memory.get_all(filters=self.read_filters(request.owners()), **options)

    def read_filters(self, filters: Json) -> Json:
        return filters

    def delete(self, call: Call, memory_id: str) -> Json:
        self.memory.delete(self._known(memory_id))
        return {"message": "Memory deleted successfully"}

    def delete_scope(self, owners: Json) -> Json:
        self.memory.delete_all(**owners)
        return {"message": "All relevant memories deleted"}

    def entities(self, call: Call) -> list[Json]:
        rows = self.memory.get_all(filters=EVERYONE, top_k=MOST_ROWS, show_expired=True)["results"]
        return entities_of(rows)

    def delete_entity(self, call: Call, kind: str, name: str) -> Json:
        return self.delete_scope({f"{convert(kind, Literal['user', 'agent', 'run'])}_id": name})

    def reset(self, call: Call) -> Json:
        self.memory.reset()
        return {"message": "All memories reset"}

    def _known(self, memory_id: str) -> str:
        if self.memory.get(memory_id) is None:
            raise HttpError(404, detail=f"Memory with id {memory_id} not found")
        return memory_id


def _given(options: Json) -> Json:
    return {key: value for key, value in options.items() if value is not None}


def _raw_item(memory_id: str, payload: Json) -> Json:
    """The listing of a whole store skips the library, so its metadata has a second copy of the text."""
    metadata = {key: value for key, value in payload.items() if key not in ("data", *_COLUMNS)}
    columns = {key: payload.get(key) for key in _COLUMNS}
    return {"id": memory_id, "memory": payload.get("data"), **columns, "metadata": metadata}
