from zep_cloud import Zep


def drive(url, key, user, graph, thread, rows):
    zep = Zep(api_key=key, base_url=f"{url}/api/v4")
    api = zep.graph
    zep.thread.get_context(thread)
    zep.thread.add_messages(thread, messages=[{"role": "user", "content": "Hello"}], return_context=True)
    api.get_context(graph, query="q", include_results=True)
    for kind in ("edges", "episodes", "nodes", "observations", "thread_summaries"):
        list(getattr(api, f"search_{kind}")(graph, query="q"))
    for kind in ("edge", "episode", "node", "observation", "hyperedge", "thread_summary", "document_summary"):
        list(getattr(api, kind).list(graph))
    for kind in ("edge", "episode", "node", "observation", "hyperedge"):
        for uuid in rows[f"{kind}s"]:
            getattr(api, kind).get(graph, uuid)
    for uuid in rows["nodes"]:
        list(api.node.list_neighbors(graph, uuid))
        api.node.update(graph, uuid, attributes={"seen": True})
    for uuid in rows["edges"]:
        api.edge.update(graph, uuid, attributes={"seen": True})
    for uuid in rows["hyperedges"][:1]:
        api.hyperedge.update(graph, uuid, fact="Mended")
    for uuid in rows["episodes"]:
        api.episode.update(graph, uuid, metadata={"seen": True})
        zep.thread.message.get(thread, uuid)
        zep.thread.message.update(thread, uuid, metadata={"seen": True})
    api.get_subgraph(graph, seed_node_uuids=rows["nodes"])
    api.node.add(graph, nodes=[{"name": "New", "summary": "A new node"}])
    list(api.episode.list_for_document(graph, "document"))
    list(zep.thread.list_messages(thread))
    list(zep.thread.list_episodes(thread))
    zep.thread.get_summary(thread)
    zep.user.get_node(user)
    zep.task.get("task")
