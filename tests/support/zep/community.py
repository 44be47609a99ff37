"""The fake as Zep's Community Edition."""

from tests.support.fakes import route
from tests.support.scripted import Answer
from tests.support.zep.shared import S, Shared, as_message, option


class Community(Shared):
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
        threads = self.store.threads if option(request, "page_number", "1") == "1" else []
        return {"sessions": list(map(self._session, threads))}

    @route("GET /api/v2/users/{user}/sessions")
    def sessions_of(self, request, user):
        return [[self._session(one) for one in self.store.threads if one.graph.name == user]]

    @route(f"GET {S}/memory")
    def memory(self, request, thread):
        graph = self._thread(thread).graph
        return {
            "messages": list(map(as_message, self._spoken(thread))),
            "relevant_facts": self._facts(graph),
            "facts": [one["fact"] for one in self._facts(graph)],
            "summary": {"uuid": graph.uuid, "content": self._context(graph)},
            "metadata": {"channel": "chat"},
        }

    @route("POST /api/v2/sessions/search")
    def search_sessions(self, request):
        facts = self._facts(self._graph(request.json["user_id"]))[: int(option(request, "limit", 10))]
        return {"results": [{"fact": fact} for fact in facts]}

    @route(f"GET {S}/messages")
    def session_messages(self, request, thread):
        size, rows = int(option(request, "limit", 100)), list(map(as_message, self._spoken(thread)))
        page = rows[(int(option(request, "cursor", 1)) - 1) * size :][:size]
        return {"messages": page, "row_count": len(page), "total_count": len(rows)}

    @route("GET /api/v2/facts/{uuid}")
    def get_fact(self, request, uuid):
        return {"fact": self._fact(self.store.row("edge", uuid))}

    @route(f"POST {S}/memory")
    def add_memory(self, request, thread):
        self._speak(request, thread)
        return Answer({"message": "OK"}, 201)
