"""What the three protocols of the fake share."""

from tests.support.fakes import Fake
from tests.support.zep.store import SEARCHED, V3_NAMES, Store, only

G, T = "/api/v4/graphs/{graph}", "/api/v4/threads/{thread}"
G3, T3, S = "/api/v2/graph", "/api/v2/threads/{thread}", "/api/v2/sessions/{thread}"


def option(request, key, default=None):
    return request.query.get(key, [""])[0] or default


def as_version_3(row):
    """A row of version 4 as version 3 has it."""
    row = {V3_NAMES.get(key, key): value for key, value in row.items()}
    if row.get("name") == "Pattern":
        row["episode_ids"] = row.pop("episodes")
    if "thread_id" in row and "summary" in row:
        row["name"] = row["thread_id"]
    if "role" in row:
        row["role_type"] = row["role"]
    return {key: value for key, value in row.items() if key not in ("graph_uuid", "user_uuid", "thread_uuid")}


def as_message(episode):
    return {
        key: episode[key] for key in ("uuid", "created_at", "content", "role", "metadata") if key in episode
    }


class Shared(Fake):
    store: Store

    def _graph(self, name):
        return only([one for one in self.store.graphs if name in (one.name, one.uuid, one.user_uuid)])

    def _thread(self, name):
        return only([one for one in self.store.threads if name in (one.name, one.uuid)])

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
