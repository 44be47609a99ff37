"""The filter that a competent team would write in an afternoon.

FastAPI, one pooled httpx client, the standard json module, one check of the metadata and one awaited XADD.
It has no keys, records, rules, detectors or refill.
"""

import json
import os
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from redis.asyncio import Redis

STREAM = "baseline:ledger"


@asynccontextmanager
async def lifespan(app: FastAPI):
    # httpx keeps only 20 connections alive by default, and would reconnect all the time under load.
    limits = httpx.Limits(max_connections=100, max_keepalive_connections=100, keepalive_expiry=60)
    async with (
        httpx.AsyncClient(base_url=os.environ["UPSTREAM_URL"], limits=limits, timeout=30) as app.state.http,
        Redis.from_url(os.environ["REDIS_URL"]) as app.state.redis,
    ):
        yield


app = FastAPI(lifespan=lifespan)


def unexpired(rows: list[dict]) -> list[dict]:
    now = datetime.now(UTC).isoformat()
    return [row for row in rows if (row.get("metadata") or {}).get("expires_at", now) >= now]


async def record(ids: list[str]) -> None:
    await app.state.redis.xadd(STREAM, {"ids": json.dumps(ids)}, maxlen=250_000)


async def filtered(request: Request, key: str, id_key: str, keep=unexpired) -> Response:
    headers = {"authorization": request.headers["authorization"], "content-type": "application/json"}
    path, query = request.scope["path"], request.scope["query_string"].decode()
    address = f"{path}?{query}" if query else path
    reply = await app.state.http.post(address, content=await request.body(), headers=headers)
    if reply.is_error:
        return Response(reply.content, reply.status_code, media_type="application/json")
    body = reply.json()
    body[key] = keep(body[key])
    await record([row[id_key] for row in body[key]])
    # A Response of its own skips FastAPI's slow generic encoder.
    return JSONResponse(body)


@app.post("/v3/memories/search/")
async def search(request: Request) -> Response:
    return await filtered(request, "results", "id")


@app.post("/query")
async def query(request: Request) -> Response:
    return await filtered(request, "matches", "id")


@app.post("/api/v4/graphs/{graph}/search/edges")
async def search_edges(request: Request) -> Response:
    now = datetime.now(UTC).isoformat()
    return await filtered(
        request, "items", "uuid", lambda edges: [edge for edge in edges if edge.get("invalid_at", now) >= now]
    )


@app.post("/v1/memory/govern")
async def govern(request: Request) -> Response:
    rows = unexpired((await request.json())["candidates"])
    ids = [row["external_memory_id"] for row in rows]
    await record(ids)
    prompt = "\n".join(row["text"] for row in rows)
    return JSONResponse({"agent_context": {"prompt_text": prompt, "use_now_memory_ids": ids}})
