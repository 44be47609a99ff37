"""Govern memories that you retrieved yourself, with no server.

python examples/library_app.py
"""

from memsieve import Firewall

candidates = [
    {
        "external_memory_id": "depot",
        "text": "Orders ship to depot 4",
        "authority": {"source_trust": "trusted"},
        "lifecycle_hint": "current",
    },
    {"external_memory_id": "rumour", "text": "The buyer may be moving to Leeds"},
    {"external_memory_id": "offer", "text": "Shipping is free", "metadata": {"expires_at": "2024-05-31"}},
]

with Firewall() as firewall:
    response = firewall.govern(query_text="Where do we ship?", candidates=candidates)

print(response.agent_context.prompt_text)
print(f"\nmemsieve explain {response.trace_id}")
