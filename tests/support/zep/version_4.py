"""The fake as Zep Cloud's version 4."""

from tests.support.fakes import Refusal, route
from tests.support.scripted import Answer
from tests.support.zep.shared import T3, G, S, Shared, T, as_message, option
from tests.support.zep.store import KINDS, new_id, only


class Version4(Shared):
    def _page(self, request, rows, most=100):
        size, start = int(option(request, "page_size", 50)), int(option(request, "cursor", 0))
        if size > most:
            raise Refusal(400, "page_size is too large")
        rows = rows[::-1] if option(request, "order") == "desc" else rows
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
        return only(self.store.select(KINDS[kind], self._graph(graph), uuid=uuid.lower()))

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
        return self._page(request, list(map(as_message, self._spoken(thread))))

    @route(f"GET {T}/messages/{{uuid}}", f"GET {S}/messages/{{uuid}}")
    def message(self, request, thread, uuid):
        return as_message(only([one for one in self._spoken(thread) if one["uuid"] == uuid]))

    @route(f"PATCH {T}/messages/{{uuid}}", f"PATCH {S}/messages/{{uuid}}", "PATCH /api/v2/messages/{uuid}")
    def patch_message(self, request, uuid, thread=None):
        return as_message(self._patch(request, "episodes", uuid))

    @route(f"GET {T}/episodes")
    def of_thread(self, request, thread):
        return self._page(request, self._spoken(thread))

    @route(f"GET {T}/summary")
    def summary(self, request, thread):
        return only(self.store.select("thread_summaries", thread_uuid=thread))

    @route("GET /api/v4/users/{user}/node")
    def user_node(self, request, user):
        return self._graph(user).node

    @route(f"POST {T}/messages")
    def add_messages(self, request, thread):
        reply = {"messages": list(map(as_message, self._speak(request, thread))), **self._task()}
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
