"""Pinecone's own client, through the proxy. Only `host` is new.

    pip install '.[pinecone]'
    memsieve serve --upstream pinecone --name vectors --url https://api.pinecone.io
    PINECONE_API_KEY=... python examples/pinecone_app.py http://127.0.0.1:8700/proxy/vectors INDEX

INDEX is a dense index of two dimensions. Pinecone may take some seconds to find new records.
"""

import sys

from pinecone import Pinecone

index = Pinecone(host=sys.argv[1]).Index(sys.argv[2])

trusted = {"source_trust": "trusted", "lifecycle_hint": "current"}
index.upsert(
    namespace="memsieve-example",
    vectors=[
        ("depot", [1.0, 0.1], {"text": "Orders ship to depot 4", **trusted}),
        ("rumour", [1.0, 0.2], {"text": "The buyer may be moving to Leeds"}),
        ("offer", [1.0, 0.3], {"text": "Shipping is free", **trusted, "expires_at": "2024-05-31"}),
    ],
)

found = index.query(namespace="memsieve-example", vector=[1.0, 0.0], top_k=3, include_metadata=True)
for match in found.matches:
    print(match.metadata["text"])
