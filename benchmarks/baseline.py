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


@app.post("/v3/memories/search/")
async def search(request: Request) -> Response:
    headers = {"authorization": request.headers["authorization"], "content-type": "application/json"}
    reply = await app.state.http.post("/v3/memories/search/", content=await request.body(), headers=headers)
    if reply.is_error:
        return Response(reply.content, reply.status_code, media_type="application/json")
    rows = unexpired(reply.json()["results"])
    await record([row["id"] for row in rows])
    # A Response of its own skips FastAPI's slow generic encoder.
    return JSONResponse({"results": rows})


@app.post("/v1/memory/govern")
async def govern(request: Request) -> Response:
    rows = unexpired((await request.json())["candidates"])
    ids = [row["external_memory_id"] for row in rows]
    await record(ids)
    prompt = "\n".join(row["text"] for row in rows)
    return JSONResponse({"agent_context": {"prompt_text": prompt, "use_now_memory_ids": ids}})
