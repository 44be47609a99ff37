"""Mem0's in-process `Memory`, which has no address to change, in a wrapper.

    pip install '.[mem0]'
    python examples/mem0_library_app.py mem0.json

`mem0.json` holds what you would give to `Memory.from_config`.
"""

import json
import sys
from pathlib import Path

from mem0 import Memory

from memsieve import GovernedMemory

memory = GovernedMemory(Memory.from_config(json.loads(Path(sys.argv[1]).read_bytes())))

trusted = {"source_trust": "trusted", "lifecycle_hint": "current"}
for text, metadata in [
    ("Orders ship to depot 4", trusted),
    ("The buyer may be moving to Leeds", {}),
    ("Shipping is free", {**trusted, "expires_at": "2024-05-31"}),
]:
    memory.add(text, user_id="memsieve-example", metadata=metadata, infer=False)

for row in memory.search("Where do orders ship?", filters={"user_id": "memsieve-example"})["results"]:
    print(row["memory"])
