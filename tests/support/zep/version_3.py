"""The fake as Zep Cloud's version 3."""

from tests.support.fakes import Refusal, route
from tests.support.scripted import Answer
from tests.support.zep.shared import G3, T3, Shared, as_message, as_version_3, option
from tests.support.zep.store import KINDS, only


class Version3(Shared):
    def _owner(self, request):
        return self._graph(request.json.get("user_id") or request.json.get("graph_id"))

    @route("GET /api/v2/projects/info")
    def project_info(self, request):
        return {"project": {}}

    @route("GET /api/v2/users-ordered", f"GET {G3}/list-all")
    def list_owners(self, request):
        graphs = self.store.graphs if option(request, "pageNumber") == "1" else []
        return {
            "users": [{"user_id": one.name} for one in graphs if one.user_uuid],
            "graphs": [{"graph_id": one.name} for one in graphs if not one.user_uuid],
        }

    @route(f"POST {G3}/search")
    def search_v3(self, request):
        body, graph = request.json, self._owner(request)
        results = {kind: list(map(as_version_3, rows)) for kind, rows in self._results(graph).items()}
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
        return Answer(list(map(as_version_3, rows[start:end])), headers=headers)

    @route(f"GET {G3}/episodes/(user|graph)/{{name}}")
    def last_episodes(self, request, name):
        return {"episodes": list(map(as_version_3, self.store.select("episodes", self._graph(name))))}

    @route(f"GET {G3}/{{kind}}/{{uuid}}")
    def get_v3(self, request, kind, uuid):
        return as_version_3(self.store.row(kind, uuid))

    @route(f"PATCH {G3}/{{kind}}/{{uuid}}")
    def patch_v3(self, request, kind, uuid):
        return as_version_3(self._patch(request, kind, uuid))

    @route(f"DELETE {G3}/{{kind}}/{{uuid}}", "DELETE /api/v2/facts/{uuid}")
    def delete_v3(self, request, uuid, kind=None):
        self.store.remove(kind or "edge", uuid)
        return {"message": "deleted"} if kind else "deleted"

    @route(f"GET {G3}/episodes/{{uuid}}/mentions")
    def mentions(self, request, uuid):
        cited = {"episode_uuids": [uuid]}
        return {
            kind: list(map(as_version_3, self.store.select(kind, filters=cited)))
            for kind in ("nodes", "edges")
        }

    @route(f"GET {G3}/node/{{uuid}}/entity-edges")
    def entity_edges(self, request, uuid):
        return list(map(as_version_3, self._around(uuid)))

    @route(f"GET {G3}/node/{{uuid}}/episodes")
    def of_node(self, request, uuid):
        return {
            "episodes": list(
                map(as_version_3, self.store.select("episodes", None, {"mentioned_node_uuids": [uuid]}))
            )
        }

    @route(f"POST {G3}/node/{{uuid}}/neighbors")
    def neighbors_v3(self, request, uuid):
        return [
            {"node": as_version_3(node), "edges": [as_version_3(edge)]}
            for node, edge in self._neighbors(uuid)
        ]

    @route(f"POST {G3}/subgraph")
    def subgraph_v3(self, request):
        return {
            kind: list(map(as_version_3, self.store.select(kind, self._owner(request))))
            for kind in ("nodes", "edges")
        }

    @route(f"GET {G3}/documents/{{document}}/episodes")
    def of_document_v3(self, request, document):
        rows = self.store.select("episodes", self._graph(option(request, "graph_id")), document_id=document)
        return {"episodes": list(map(as_version_3, rows))}

    @route(f"GET {T3}/messages")
    def messages_v3(self, request, thread):
        rows = self._spoken(thread)[-int(option(request, "lastn", 0)) :]
        return {"messages": list(map(as_message, rows)), "user_id": self._thread(thread).graph.name}

    @route(f"GET {T3}/episodes")
    def of_thread_v3(self, request, thread):
        return {"episodes": list(map(as_version_3, self._spoken(thread)))}

    @route(f"GET {T3}/summary")
    def summary_v3(self, request, thread):
        return as_version_3(only(self.store.select("thread_summaries", thread_id=thread)))

    @route("GET /api/v2/users/{user}/node")
    def user_node_v3(self, request, user):
        return {"node": as_version_3(self._graph(user).node)}

    @route(f"POST {T3}/messages", f"POST {T3}/messages-batch")
    def add_messages_v3(self, request, thread):
        reply = {"message_uuids": [one["uuid"] for one in self._speak(request, thread)]}
        context = {"context": self._context(self._thread(thread).graph)}
        return reply | (context if request.json.get("return_context") else {})

    @route(f"POST {G3}")
    def add_episode_v3(self, request):
        return Answer(as_version_3(self._ingest(self._owner(request), request.json)), 202)

    @route(f"POST {G3}-batch")
    def add_episodes(self, request):
        return Answer(
            [as_version_3(self._ingest(self._owner(request), one)) for one in request.json["episodes"]], 202
        )

    @route(f"POST {G3}/add-fact-triple")
    def add_triple(self, request):
        graph = self._owner(request)
        return {
            "edge": as_version_3(self._add_fact(graph, request.json)),
            "source_node": as_version_3(graph.node),
            "task_id": "t",
        }

    @route(f"POST {G3}/nodes")
    def add_nodes_v3(self, request):
        return {
            "nodes": list(map(as_version_3, self._add_nodes(request, self._owner(request)))),
            "task_id": "t",
        }
