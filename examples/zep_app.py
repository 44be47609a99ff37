"""Zep's own client, through the proxy. Only `base_url` is new.

    pip install '.[zep]'
    memsieve serve --upstream zep --name graphs --url https://api.getzep.com
    ZEP_API_KEY=... python examples/zep_app.py http://127.0.0.1:8700/proxy/graphs/api/v4 GRAPH_UUID

It adds three episodes to that graph. Zep takes a while to draw facts from them.
"""

import os
import sys

from zep_cloud import Zep

client, graph = Zep(api_key=os.environ["ZEP_API_KEY"], base_url=sys.argv[1]), sys.argv[2]

trusted = {"source_trust": "trusted", "lifecycle_hint": "current"}
for text, metadata in [
    ("Orders ship to depot 4", trusted),
    ("The buyer may be moving to Leeds", {}),
    ("Shipping is free", {**trusted, "expires_at": "2024-05-31"}),
]:
    client.graph.episode.add(graph, data=text, metadata=metadata)

for edge in client.graph.search_edges(graph, query="Where do orders ship?"):
    print(edge.fact)
