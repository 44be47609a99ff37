"""A stateful fake of Zep: one store, served as version 4, version 3 and the Community Edition.

Its rows follow the SDKs' own models. In place of a language model, each episode gives one fact,
`Noted: TEXT`, between its graph's own node and a new one, and every summary repeats all that it draws on.
Every search ranks rows in the order in which they were made.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

from tests.support.fakes import Fake, Refusal, route
from tests.support.proxied import STORE_KEY
from tests.support.scripted import Answer

G, T = "/api/v4/graphs/{graph}", "/api/v4/threads/{thread}"
G3, T3, S = "/api/v2/graph", "/api/v2/threads/{thread}", "/api/v2/sessions/{thread}"
KINDS = {
    **{kind: kind for kind in ("edges", "nodes", "episodes", "observations", "hyperedges")},
    "edge": "edges",
    "node": "nodes",
    "observation": "observations",
    **dict.fromkeys(("thread-summaries", "thread-summary", "thread_summaries"), "thread_summaries"),
    **dict.fromkeys(("document-summaries", "document-summary"), "document_summaries"),
}
SEARCHED = ("edges", "nodes", "episodes", "observations", "thread_summaries")
V3_NAMES = {"episode_uuids": "episodes", "episode_uuids_truncated": "episodes_truncated"}


def new_id():
    return str(uuid4())


@dataclass(eq=False)
class Graph:
    name: str
    user_uuid: str | None
    uuid: str = field(default_factory=new_id)
    node: dict | None = None


@dataclass(eq=False)
class Thread:
    graph: Graph
    name: str = field(default_factory=new_id)
    uuid: str = field(default_factory=new_id)


class Store:
    def __init__(self):
        self.graphs, self.threads, self.rows = [], [], {kind: [] for kind in KINDS.values()}
        # Deletes are accepted, and the rows stay.
        self.lagging = False

    def graph(self, name=None, *, of_user=True):
        graph = Graph(name or new_id(), new_id() if of_user else None)
        graph.node = self.add("nodes", graph, name="User", summary="", **self._cited([]))
        self.graphs.append(graph)
        return graph

    def thread(self, graph):
        self.threads.append(Thread(graph))
        return self.threads[-1]

    def add(self, kind, graph, **fields):
        owners = {"graph_uuid": graph.uuid} | ({"user_uuid": graph.user_uuid} if graph.user_uuid else {})
        row = {"uuid": new_id(), "created_at": datetime.now(UTC).isoformat(), **owners, **fields}
        self.rows[kind].append(row)
        return row

    def fact(self, graph, text, episodes=(), **fields):
        uuids = [episode["uuid"] for episode in episodes]
        node = self.add("nodes", graph, name="Topic", summary=f"About: {text}", **self._cited(uuids))
        graph.node["summary"] = f"{graph.node['summary']} {text}".strip()
        ends = {"source_node_uuid": graph.node["uuid"], "target_node_uuid": node["uuid"]}
        return self.add("edges", graph, fact=text, name="NOTED", episode_uuids=uuids, **ends, **fields)

    def ingest(self, graph, text, thread=None, **fields):
        """Write behind memsieve's back, and give the episode."""
        spoken = {"thread_uuid": thread.uuid, "thread_id": thread.name, "role": "user"} if thread else {}
        source = "message" if thread else "text"
        episode = self.add("episodes", graph, content=text, source=source, **spoken | fields)
        edge = self.fact(graph, f"Noted: {text}", [episode])
        cited = {"episode_uuids": [episode["uuid"]]}
        self.add("observations", graph, name="Pattern", summary=f"Seen: {text}", **cited)
        self.add(
            "hyperedges", graph, fact=f"Jointly: {text}", edges=[{"uuid": edge["uuid"], "name": "NOTED"}]
        )
        if thread:
            self._summarise("thread_summaries", graph, text, thread_uuid=thread.uuid, thread_id=thread.name)
        if document := fields.get("document_id"):
            self._summarise("document_summaries", graph, text, document_id=document)
        return episode

    def edge_of(self, episode_uuid):
        return next(edge for edge in self.rows["edges"] if episode_uuid in edge["episode_uuids"])

    def select(self, kind, graph=None, filters=None, **equal):
        equal |= {"graph_uuid": graph.uuid} if graph else {}
        rows = [row for row in self.rows[kind] if equal.items() <= row.items()]
        for name, wanted in (filters or {}).items():
            rows = [row for row in rows if not set(wanted).isdisjoint(self._links(row, name))]
        return rows

    def row(self, kind, uuid):
        return _only(self.select(KINDS[kind], uuid=uuid.lower()))

    def remove(self, kind, uuid):
        """As Zep does, it leaves the text of every summary as it was."""
        row = self.row(kind, uuid)
        if not self.lagging:
            self.rows[KINDS[kind]].remove(row)
            for node in self.rows["nodes"]:
                node["episode_uuids"] = [one for one in node["episode_uuids"] if one != row["uuid"]]

    def _links(self, row, name):
        return {
            "connected_node_uuids": lambda: (row["source_node_uuid"], row["target_node_uuid"]),
            "episode_uuids": lambda: row["episode_uuids"],
            "edge_uuids": lambda: [row["uuid"]],
            "mentioned_node_uuids": lambda: [
                row["uuid"],
                *(node["uuid"] for node in self.rows["nodes"] if row["uuid"] in node["episode_uuids"]),
            ],
        }[name]()

    def _cited(self, uuids):
        return {"episode_uuids": list(uuids), "episode_uuids_truncated": False}

    def _summarise(self, kind, graph, text, **keys):
        row = next(iter(self.select(kind, **keys)), None) or self.add(kind, graph, summary="So far:", **keys)
        row["summary"] += f" {text}"


def _only(found):
    if not found:
        raise Refusal(404, "not found")
    return found[0]


def _option(request, key, default=None):
    return request.query.get(key, [""])[0] or default


def _older(row):
    """A row of version 4 as version 3 has it."""
    row = {V3_NAMES.get(key, key): value for key, value in row.items()}
    if row.get("name") == "Pattern":
        row["episode_ids"] = row.pop("episodes")
    if "thread_id" in row and "summary" in row:
        row["name"] = row["thread_id"]
    if "role" in row:
        row["role_type"] = row["role"]
    return {key: value for key, value in row.items() if key not in ("graph_uuid", "user_uuid", "thread_uuid")}


def _message(episode):
    return {
        key: episode[key] for key in ("uuid", "created_at", "content", "role", "metadata") if key in episode
    }


class _Shared(Fake):
    store: Store

    def _graph(self, name):
        return _only([one for one in self.store.graphs if name in (one.name, one.uuid, one.user_uuid)])

    def _thread(self, name):
        return _only([one for one in self.store.threads if name in (one.name, one.uuid)])

    def _spoken(self, thread):
        return self.store.select("episodes", thread_uuid=self._thread(thread).uuid)

    def _speak(self, request, thread):
        thread, added = self._thread(thread), []
        for one in request.json["messages"]:
            fields = {"role": one.get("role_type") or one["role"], "metadata": one.get("metadata") or {}}
            added.append(self.store.ingest(thread.graph, one["content"], thread, **fields))
        return added

    def _context(self, graph):
        return " ".join(edge["fact"] for edge in self.store.select("edges", graph))

    def _results(self, graph):
        return {kind: self.store.select(kind, graph) for kind in SEARCHED}

    def _around(self, uuid):
        return self.store.select("edges", filters={"connected_node_uuids": [uuid]})

    def _neighbors(self, uuid):
        return [(self.store.row("node", edge["target_node_uuid"]), edge) for edge in self._around(uuid)]

    def _patch(self, request, kind, uuid):
        row = self.store.row(kind, uuid)
        for key, value in request.json.items():
            row[key] = {**row.get(key, {}), **value} if isinstance(value, dict) else value
        return row

    def _ingest(self, graph, given):
        kept = {
            key: given[key] for key in ("metadata", "document_id", "source_description") if given.get(key)
        }
        return self.store.ingest(graph, given["data"], **kept)

    def _add_fact(self, graph, given):
        episode = self.store.add(
            "episodes", graph, content=given["fact"], metadata=given.get("metadata") or {}
        )
        return self.store.fact(graph, given["fact"], [episode])

    def _add_nodes(self, request, graph):
        cited = {"episode_uuids": [], "episode_uuids_truncated": False}
        return [
            self.store.add("nodes", graph, **{"summary": ""} | one, **cited) for one in request.json["nodes"]
        ]


class _Version4(_Shared):
    def _page(self, request, rows, most=100):
        size, start = int(_option(request, "page_size", 50)), int(_option(request, "cursor", 0))
        if size > most:
            raise Refusal(400, "page_size is too large")
        rows = rows[::-1] if _option(request, "order") == "desc" else rows
        more = {"next_cursor": str(start + size)} if start + size < len(rows) else {}
        return {"items": rows[start : start + size], "total_size": len(rows), **more}

    def _task(self):
        return {"task": {"uuid": new_id(), "status": "pending"}}

    def _described(self, graph, as_user):
        if as_user:
            return {"uuid": graph.user_uuid, "user_id": graph.name, "graph_uuid": graph.uuid}
        return {"uuid": graph.uuid, "user_uuid": graph.user_uuid}

    @route("GET /api/v4/project")
    def project(self, request):
        return {"uuid": new_id()}

    @route("GET /api/v4/(?P<kind>users|graphs)/{name}")
    def describe(self, request, kind, name):
        return self._described(self._graph(name), kind == "users")

    @route("POST /api/v4/(?P<kind>users|graphs)/list")
    def list_graphs(self, request, kind):
        graphs = [one for one in self.store.graphs if bool(one.user_uuid) == (kind == "users")]
        return self._page(request, [self._described(one, kind == "users") for one in graphs])

    @route(f"GET {T}")
    def describe_thread(self, request, thread):
        thread = self._thread(thread)
        return {"uuid": thread.uuid, "graph_uuid": thread.graph.uuid, "user_uuid": thread.graph.user_uuid}

    @route(f"POST {G}/search/{{kind}}")
    def search(self, request, graph, kind):
        return self._page(request, self.store.select(KINDS[kind], self._graph(graph)), most=50)

    @route(f"POST {G}/{{kind}}/list")
    def list_rows(self, request, graph, kind):
        filters = request.json.get("filters") if request.body else None
        return self._page(request, self.store.select(KINDS[kind], self._graph(graph), filters))

    @route(f"GET {G}/{{kind}}/{{uuid}}")
    def get(self, request, graph, kind, uuid):
        return _only(self.store.select(KINDS[kind], self._graph(graph), uuid=uuid.lower()))

    @route(f"PATCH {G}/{{kind}}/{{uuid}}")
    def patch(self, request, graph, kind, uuid):
        return self._patch(request, kind, uuid)

    @route(f"DELETE {G}/{{kind}}/{{uuid}}")
    def delete(self, request, graph, kind, uuid):
        self.store.remove(kind, uuid)
        return Answer(self._task(), 202)

    @route("DELETE /api/v[24]/(users|graphs?|threads)/{name}", f"DELETE {S}/memory")
    def delete_scope(self, request, name=None, thread=None):
        assert self.store.lagging, "the fake only accepts the delete of a scope"
        return {"message": "deleted"}

    @route(f"POST {G}/nodes/{{uuid}}/neighbors")
    def neighbors(self, request, graph, uuid):
        return self._page(request, [{"node": node, "edges": [edge]} for node, edge in self._neighbors(uuid)])

    @route(f"POST {G}/subgraph")
    def subgraph(self, request, graph):
        return {kind: self.store.select(kind, self._graph(graph)) for kind in ("nodes", "edges")}

    @route(f"GET {G}/documents/{{document}}/episodes")
    def of_document(self, request, graph, document):
        return self._page(request, self.store.select("episodes", self._graph(graph), document_id=document))

    @route(f"POST {G}/context")
    def graph_context(self, request, graph):
        results = (
            {"results": self._results(self._graph(graph))} if request.json.get("include_results") else {}
        )
        return {"context": self._context(self._graph(graph)), "truncated": False, **results}

    @route(f"GET {T}/context", f"GET {T3}/context")
    def thread_context(self, request, thread):
        return {"context": self._context(self._thread(thread).graph)}

    @route("GET /api/v[24]/context-templates/{name}")
    def template(self, request, name):
        return {"uuid": name, "template": "Known:\n%{edges limit=1}\nUser: %{user_summary}%{unheard_of}"}

    @route(f"GET {T}/messages")
    def messages(self, request, thread):
        return self._page(request, list(map(_message, self._spoken(thread))))

    @route(f"GET {T}/messages/{{uuid}}", f"GET {S}/messages/{{uuid}}")
    def message(self, request, thread, uuid):
        return _message(_only([one for one in self._spoken(thread) if one["uuid"] == uuid]))

    @route(f"PATCH {T}/messages/{{uuid}}", f"PATCH {S}/messages/{{uuid}}", "PATCH /api/v2/messages/{uuid}")
    def patch_message(self, request, uuid, thread=None):
        return _message(self._patch(request, "episodes", uuid))

    @route(f"GET {T}/episodes")
    def of_thread(self, request, thread):
        return self._page(request, self._spoken(thread))

    @route(f"GET {T}/summary")
    def summary(self, request, thread):
        return _only(self.store.select("thread_summaries", thread_uuid=thread))

    @route("GET /api/v4/users/{user}/node")
    def user_node(self, request, user):
        return self._graph(user).node

    @route(f"POST {T}/messages")
    def add_messages(self, request, thread):
        reply = {"messages": list(map(_message, self._speak(request, thread))), **self._task()}
        return reply | (self.thread_context(request, thread) if request.json.get("return_context") else {})

    @route(f"POST {G}/episodes")
    def add_episode(self, request, graph):
        return {"episode": self._ingest(self._graph(graph), request.json), **self._task()}

    @route(f"POST {G}/edges")
    def add_edges(self, request, graph):
        return {
            "edges": [self._add_fact(self._graph(graph), one) for one in request.json["edges"]],
            **self._task(),
        }

    @route(f"POST {G}/nodes")
    def add_nodes(self, request, graph):
        return {"nodes": self._add_nodes(request, self._graph(graph)), **self._task()}

    @route(f"POST {G}/hyperedges")
    def add_hyperedge(self, request, graph):
        edges = [{"uuid": self._add_fact(self._graph(graph), request.json)["uuid"], "name": "NOTED"}]
        row = self.store.add("hyperedges", self._graph(graph), fact=request.json["fact"], edges=edges)
        return {"hyperedge": row, **self._task()}

    @route("GET /api/v[24]/tasks/{name}")
    def task(self, request, name):
        quoted = " ".join(one["content"] for one in self.store.rows["episodes"])
        return {"status": "failed", "params": {"data": quoted}, "error": {"code": "x", "message": quoted}}


class _Version3(_Shared):
    def _owner(self, request):
        return self._graph(request.json.get("user_id") or request.json.get("graph_id"))

    @route("GET /api/v2/projects/info")
    def project_info(self, request):
        return {"project": {}}

    @route("GET /api/v2/users-ordered", f"GET {G3}/list-all")
    def list_owners(self, request):
        graphs = self.store.graphs if _option(request, "pageNumber") == "1" else []
        return {
            "users": [{"user_id": one.name} for one in graphs if one.user_uuid],
            "graphs": [{"graph_id": one.name} for one in graphs if not one.user_uuid],
        }

    @route(f"POST {G3}/search")
    def search_v3(self, request):
        body, graph = request.json, self._owner(request)
        results = {kind: list(map(_older, rows)) for kind, rows in self._results(graph).items()}
        if (scope := body.get("scope") or "edges") == "auto":
            return {"context": self._context(graph), **(results if body.get("return_raw_results") else {})}
        if body.get("limit", 10) > 50:
            raise Refusal(400, "limit is too large")
        return {scope: results[scope][: body.get("limit", 10)]}

    @route(f"POST {G3}/{{kind}}/(user|graph)/{{name}}")
    def list_v3(self, request, kind, name):
        body = request.json if request.body else {}
        mentioned = {key: body[key] for key in ("mentioned_node_uuids",) if key in body}
        rows = self.store.select(KINDS[kind], self._graph(name), body.get("filters") or mentioned)
        start = int(body.get("cursor") or 0)
        end = start + min(body.get("limit") or 50, 50)
        headers = {"Zep-Next-Cursor": end} if end < len(rows) else {}
        return Answer(list(map(_older, rows[start:end])), headers=headers)

    @route(f"GET {G3}/episodes/(user|graph)/{{name}}")
    def last_episodes(self, request, name):
        return {"episodes": list(map(_older, self.store.select("episodes", self._graph(name))))}

    @route(f"GET {G3}/{{kind}}/{{uuid}}")
    def get_v3(self, request, kind, uuid):
        return _older(self.store.row(kind, uuid))

    @route(f"PATCH {G3}/{{kind}}/{{uuid}}")
    def patch_v3(self, request, kind, uuid):
        return _older(self._patch(request, kind, uuid))

    @route(f"DELETE {G3}/{{kind}}/{{uuid}}", "DELETE /api/v2/facts/{uuid}")
    def delete_v3(self, request, uuid, kind=None):
        self.store.remove(kind or "edge", uuid)
        return {"message": "deleted"} if kind else "deleted"

    @route(f"GET {G3}/episodes/{{uuid}}/mentions")
    def mentions(self, request, uuid):
        cited = {"episode_uuids": [uuid]}
        return {
            kind: list(map(_older, self.store.select(kind, filters=cited))) for kind in ("nodes", "edges")
        }

    @route(f"GET {G3}/node/{{uuid}}/entity-edges")
    def entity_edges(self, request, uuid):
        return list(map(_older, self._around(uuid)))

    @route(f"GET {G3}/node/{{uuid}}/episodes")
    def of_node(self, request, uuid):
        return {
            "episodes": list(
                map(_older, self.store.select("episodes", None, {"mentioned_node_uuids": [uuid]}))
            )
        }

    @route(f"POST {G3}/node/{{uuid}}/neighbors")
    def neighbors_v3(self, request, uuid):
        return [{"node": _older(node), "edges": [_older(edge)]} for node, edge in self._neighbors(uuid)]

    @route(f"POST {G3}/subgraph")
    def subgraph_v3(self, request):
        return {
            kind: list(map(_older, self.store.select(kind, self._owner(request))))
            for kind in ("nodes", "edges")
        }

    @route(f"GET {G3}/documents/{{document}}/episodes")
    def of_document_v3(self, request, document):
        rows = self.store.select("episodes", self._graph(_option(request, "graph_id")), document_id=document)
        return {"episodes": list(map(_older, rows))}

    @route(f"GET {T3}/messages")
    def messages_v3(self, request, thread):
        rows = self._spoken(thread)[-int(_option(request, "lastn", 0)) :]
        return {"messages": list(map(_message, rows)), "user_id": self._thread(thread).graph.name}

    @route(f"GET {T3}/episodes")
    def of_thread_v3(self, request, thread):
        return {"episodes": list(map(_older, self._spoken(thread)))}

    @route(f"GET {T3}/summary")
    def summary_v3(self, request, thread):
        return _older(_only(self.store.select("thread_summaries", thread_id=thread)))

    @route("GET /api/v2/users/{user}/node")
    def user_node_v3(self, request, user):
        return {"node": _older(self._graph(user).node)}

    @route(f"POST {T3}/messages", f"POST {T3}/messages-batch")
    def add_messages_v3(self, request, thread):
        reply = {"message_uuids": [one["uuid"] for one in self._speak(request, thread)]}
        context = {"context": self._context(self._thread(thread).graph)}
        return reply | (context if request.json.get("return_context") else {})

    @route(f"POST {G3}")
    def add_episode_v3(self, request):
        return Answer(_older(self._ingest(self._owner(request), request.json)), 202)

    @route(f"POST {G3}-batch")
    def add_episodes(self, request):
        return Answer(
            [_older(self._ingest(self._owner(request), one)) for one in request.json["episodes"]], 202
        )

    @route(f"POST {G3}/add-fact-triple")
    def add_triple(self, request):
        graph = self._owner(request)
        return {
            "edge": _older(self._add_fact(graph, request.json)),
            "source_node": _older(graph.node),
            "task_id": "t",
        }

    @route(f"POST {G3}/nodes")
    def add_nodes_v3(self, request):
        return {"nodes": list(map(_older, self._add_nodes(request, self._owner(request)))), "task_id": "t"}


class _Community(_Shared):
    """It also sends the fields that the SDK has, and that the server's last release leaves out."""

    def _facts(self, graph):
        return [self._fact(edge) for edge in self.store.select("edges", graph)]

    def _fact(self, edge):
        return {key: edge[key] for key in ("uuid", "created_at", "fact")}

    def _session(self, thread):
        facts = [one["fact"] for one in self._facts(thread.graph)]
        return {"session_id": thread.name, "user_id": thread.graph.name, "facts": facts}

    @route(f"GET {S}", f"PATCH {S}")
    def session(self, request, thread):
        return self._session(self._thread(thread))

    @route("GET /api/v2/sessions-ordered")
    def sessions(self, request):
        threads = self.store.threads if _option(request, "page_number", "1") == "1" else []
        return {"sessions": list(map(self._session, threads))}

    @route("GET /api/v2/users/{user}/sessions")
    def sessions_of(self, request, user):
        return [[self._session(one) for one in self.store.threads if one.graph.name == user]]

    @route(f"GET {S}/memory")
    def memory(self, request, thread):
        graph = self._thread(thread).graph
        return {
            "messages": list(map(_message, self._spoken(thread))),
            "relevant_facts": self._facts(graph),
            "facts": [one["fact"] for one in self._facts(graph)],
            "summary": {"uuid": graph.uuid, "content": self._context(graph)},
            "metadata": {"channel": "chat"},
        }

    @route("POST /api/v2/sessions/search")
    def search_sessions(self, request):
        facts = self._facts(self._graph(request.json["user_id"]))[: int(_option(request, "limit", 10))]
        return {"results": [{"fact": fact} for fact in facts]}

    @route(f"GET {S}/messages")
    def session_messages(self, request, thread):
        size, rows = int(_option(request, "limit", 100)), list(map(_message, self._spoken(thread)))
        page = rows[(int(_option(request, "cursor", 1)) - 1) * size :][:size]
        return {"messages": page, "row_count": len(page), "total_count": len(rows)}

    @route("GET /api/v2/facts/{uuid}")
    def get_fact(self, request, uuid):
        return {"fact": self._fact(self.store.row("edge", uuid))}

    @route(f"POST {S}/memory")
    def add_memory(self, request, thread):
        self._speak(request, thread)
        return Answer({"message": "OK"}, 201)


class Zep(_Version4, _Version3, _Community):
    def __init__(self):
        self.store = Store()
        super().__init__()

    def reset(self):
        self.store = Store()
        self.failing.clear()
        self.clear()

    def authenticate(self, request):
        if request.headers.get("authorization") != f"Api-Key {STORE_KEY}":
            raise Refusal(401, "unauthorized")

    def error_body(self, request, refusal):
        if request.path.startswith("/api/v4"):
            return {"error": {"code": "error", "message": refusal.message}}
        return {"message": refusal.message}
