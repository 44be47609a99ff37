"""Mem0's own client, through the proxy. Only `host` is new.

pip install '.[mem0]'
memsieve serve --upstream mem0 --name memories --url https://api.mem0.ai
MEM0_API_KEY=... python examples/mem0_app.py http://127.0.0.1:8700/proxy/memories
"""

import sys

from mem0 import MemoryClient

client = MemoryClient(host=sys.argv[1])

trusted = {"source_trust": "trusted", "lifecycle_hint": "current"}
for text, metadata in [
    ("Orders ship to depot 4", trusted),
    ("The buyer may be moving to Leeds", {}),
    ("Shipping is free", {**trusted, "expires_at": "2024-05-31"}),
]:
    client.add(text, user_id="memsieve-example", metadata=metadata, infer=False)

for row in client.search("Where do orders ship?", filters={"user_id": "memsieve-example"})["results"]:
    print(row["memory"])
