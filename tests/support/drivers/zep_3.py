from zep_cloud.client import Zep


def drive(url, key, user, graph, thread, rows):
    zep = Zep(api_key=key, base_url=f"{url}/api/v2")
    api, hello = zep.graph, [{"role": "user", "content": "Hello"}]
    assert zep.thread.get_user_context(thread).context
    assert zep.thread.add_messages(thread, messages=hello, return_context=True).context
    zep.thread.add_messages_batch(thread, messages=hello, return_context=True)
    for scope in ("edges", "nodes", "episodes", "observations", "thread_summaries", "auto"):
        api.search(query="q", user_id=user, scope=scope, return_raw_results=True)
    for kind in (api.edge, api.node, api.episode, api.observation, api.thread_summary):
        kind.get_by_user_id(user)
        kind.get_by_graph_id(graph)
    api.episode.list_by_user_id(user)
    api.episode.list_by_graph_id(graph)
    api.document_summary.get_by_graph_id(graph)
    api.get_episodes_for_document("document", graph_id=graph)
    for kind in ("edge", "episode", "node", "observation"):
        for uuid in rows[f"{kind}s"]:
            getattr(api, kind).get(uuid)
    for uuid in rows["nodes"]:
        api.node.get_edges(uuid)
        api.node.get_episodes(uuid)
        api.node.get_neighbors(uuid)
        api.node.update(uuid, attributes={"seen": True})
    for uuid in rows["edges"]:
        api.edge.update(uuid, attributes={"seen": True})
    for uuid in rows["episodes"]:
        api.episode.get_nodes_and_edges(uuid)
        api.episode.update(uuid, metadata={"seen": True})
        zep.thread.message.update(uuid, metadata={"seen": True})
    api.get_subgraph(user_id=user, seed_node_uuids=rows["nodes"])
    api.add(user_id=user, type="text", data="An episode")
    api.add_batch(user_id=user, episodes=[{"type": "text", "data": "One of a batch"}])
    api.add_fact_triple(
        user_id=user, fact="A fact", fact_name="IS", source_node_name="A", target_node_name="B"
    )
    api.add_nodes(user_id=user, nodes=[{"name": "New"}])
    zep.thread.get(thread)
    zep.thread.get_episodes(thread)
    zep.thread.get_summary(thread)
    zep.user.get_node(user)
    zep.task.get("task")
