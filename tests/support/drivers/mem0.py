import httpx
from mem0 import MemoryClient


def drive(url, key, user, ids, event):
    client, filters = MemoryClient(api_key=key, host=url), {"user_id": user}
    client.search("q", filters=filters)
    client.search("q", filters=filters, fields=["memory", "metadata"])
    client.get_all(filters=filters)
    for memory_id in ids:
        client.get(memory_id)
        client.history(memory_id)
        client.update(memory_id, metadata={"seen": True})

    # The SDK no longer calls the older routes, and never spoke the self-hosted server's.
    with httpx.Client(base_url=url, headers={"Authorization": f"Token {key}", "X-API-Key": key}) as http:
        for path in ("/v1/memories/search/", "/v2/memories/search/", "/v2/memories/", "/search"):
            http.post(path, json={"query": "q", "filters": filters})
        for path in ("/v1/memories/", "/memories"):
            http.get(path, params=filters)
        for memory_id in ids:
            http.get(f"/memories/{memory_id}")
            http.get(f"/memories/{memory_id}/history")
        http.get(f"/v1/event/{event}/")
