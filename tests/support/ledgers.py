"""Entries of a realistic size, and stores to put them in."""

import asyncio
import secrets
import sqlite3
import time
from contextlib import closing
from itertools import zip_longest

import pytest
import redis

from memsieve.config.settings import Limits, Retention, Settings
from memsieve.core.entries import Admission, Prompt, Retrieval
from memsieve.core.model import MemoryFacts
from memsieve.keys import Keys
from memsieve.stores.base import Swap
from memsieve.stores.open import open_store

SECRET = "a secret that is only for these tests"
KEYS = Keys(SECRET)
TENANT = "default"
LEDGER = "memsieve:{default}:ledger"


def settings_for(data_dir, redis_url=None, seconds=5, retention=None, **more):
    return Settings(
        data_dir=str(data_dir),
        redis_url=redis_url,
        limits=Limits(store_seconds=seconds),
        retention=Retention(**retention or {}),
        **more,
    )


def admission(memory_id, delivered="full"):
    facts = MemoryFacts(
        user_id="alice", writer="app", age_days=3.5, source_trust="trusted", lifecycle_hint="current"
    )
    verdict, reason = ("use_now", "trusted_current") if delivered == "full" else ("do_not_use", "expired")
    return Admission(memory_id, "5d41402abc4b2a76b9719d91", verdict, (reason,), delivered, facts)


def retrieval(*given, withheld=(), at=None, **more):
    at = time.time() if at is None else at
    admissions = [admission(name) for name in given] + [admission(name, "none") for name in withheld]
    trace_id = f"{int(at * 1000):012x}{secrets.token_hex(10)}"
    return Retrieval(trace_id, at, "app", "govern", "firewall", "0f3a9c", "enforce", admissions, **more)


def prompt_for(entry, text="Alice likes tea."):
    return Prompt(entry.trace_id, entry.at, text)


async def fill(store, count, tenant=TENANT, **more):
    """Append entries in order, the nth giving out memory `mN`, and return their trace ids."""
    entries = [retrieval(f"m{n}", **more) for n in range(count)]
    await asyncio.gather(*(store.append(tenant, entry) for entry in entries))
    return [entry.trace_id for entry in entries]


async def trace_ids(store, tenant=TENANT):
    return [entry.trace_id async for page in store.entries(tenant) for entry in page]


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request):
    return request.getfixturevalue("redis_url") if request.param == "redis" else None


@pytest.fixture
async def opened(tmp_path):
    """`await opened(url, ...)` opens a store that is closed after the test."""
    stores = []

    async def open_one(url=None, keys=KEYS, data_dir=tmp_path, **more):
        stores.append(await open_store(settings_for(data_dir, url, **more), keys))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()


@pytest.fixture
async def store(opened, store_url):
    return await opened(store_url)


async def stored_entries(store, tenant=TENANT):
    return [stored async for page in store.pages(tenant) for stored in page]


async def tamper(store, url, change):
    """Rewrite the ledger as someone with the store and no secret could: `change` edits a list in place."""
    entries = await stored_entries(store)
    positions = [stored.position for stored in entries]
    change(entries)
    placed = list(zip_longest(positions[: len(entries)], entries))
    if url:
        with redis.Redis.from_url(url) as client, client.pipeline() as pipe:
            pipe.delete(LEDGER)
            for position, (_, trace_id, entry, link) in placed:
                pipe.xadd(LEDGER, {"trace_id": trace_id, "entry": entry, "link": link}, position or "*")
            pipe.execute()
    else:
        with closing(sqlite3.connect(store.path)) as db, db:
            db.execute("DELETE FROM ledger")
            for position, (_, trace_id, entry, link) in placed:
                db.execute(
                    "INSERT INTO ledger VALUES (?, ?, ?, ?, ?)", (position, TENANT, trace_id, link, entry)
                )


async def overwrite(store, name, value):
    """Change one of the values that the ledger keeps about itself."""
    [old] = await store.get(TENANT, "ledger", [name])
    assert old is not None
    assert await store.swap(TENANT, "ledger", [Swap(name, old, value)]) == [True]


def kinds(report):
    return [(finding.kind, finding.trace_id) for finding in report.findings]
