"""What the fake of Zep holds, as rows of version 4."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

from tests.support.fakes import Refusal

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
        return only(self.select(KINDS[kind], uuid=uuid.lower()))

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


def only(found):
    if not found:
        raise Refusal(404, "not found")
    return found[0]
