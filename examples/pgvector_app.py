"""Plain SQL, through the proxy. Only the address is new. With this `memsieve.yaml`:

upstreams:
  notes:
    kind: pgvector
    url: postgresql://app:PASSWORD@127.0.0.1:5432/app   # has the extension `vector`
    listen: 127.0.0.1:8732
    tables:
      example_notes: {id: id, text: content, metadata: metadata}

pip install '.[pgvector]'
memsieve serve
python examples/pgvector_app.py postgresql://app:PASSWORD@127.0.0.1:8732/app
"""

import sys

import psycopg
from psycopg.types.json import Jsonb

trusted = {"source_trust": "trusted", "lifecycle_hint": "current"}
rows = [
    ("depot", "Orders ship to depot 4", Jsonb(trusted), "[1, 0.1]"),
    ("rumour", "The buyer may be moving to Leeds", Jsonb({}), "[1, 0.2]"),
    ("offer", "Shipping is free", Jsonb({**trusted, "expires_at": "2024-05-31"}), "[1, 0.3]"),
]

with psycopg.connect(sys.argv[1], autocommit=True) as db:
    db.execute(
        "CREATE TABLE IF NOT EXISTS example_notes"
        " (id text PRIMARY KEY, content text, metadata jsonb, embedding vector(2))"
    )
    for row in rows:
        db.execute("INSERT INTO example_notes VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", row)

    for (content,) in db.execute("SELECT content FROM example_notes ORDER BY embedding <-> '[1, 0]' LIMIT 3"):
        print(content)
