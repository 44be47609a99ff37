"""A near-free stand-in for one Pinecone index: a query returns a namespace's first `topK` records."""

import msgspec

from benchmarks.harness.canned import application

_records: dict[str, list[dict]] = {}
_replies: dict[tuple, bytes] = {}


class Query(msgspec.Struct, frozen=True, rename="camel"):
    namespace: str
    top_k: int
    include_values: bool = False


def query(asked: Query) -> bytes:
    matches = [
        {**record, "score": round(0.9 * 0.999**rank, 6), **({} if asked.include_values else {"values": []})}
        for rank, record in enumerate(_records[asked.namespace][: asked.top_k])
    ]
    return msgspec.json.encode({"matches": matches, "namespace": asked.namespace, "usage": {"readUnits": 1}})


def answer(scope: dict, body: bytes) -> tuple[int, bytes]:
    if scope["path"] == "/query":
        if (asked := msgspec.json.decode(body, type=Query)) not in _replies:
            _replies[asked] = query(asked)
        return 200, _replies[asked]
    if scope["path"] == "/vectors/upsert":
        request = msgspec.json.decode(body)
        _records.setdefault(request["namespace"], []).extend(request["vectors"])
        return 200, b'{"upsertedCount":%d}' % len(request["vectors"])
    return 200, msgspec.json.encode({"name": "docs", "host": "{}:{}".format(*scope["server"])})


app = application(answer)
