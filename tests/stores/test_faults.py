"""Whatever goes wrong, every acknowledged append is there afterwards, once, and the ledger verifies."""

import asyncio
import resource
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from memsieve.core.errors import StoreError
from memsieve.keys import Keys
from memsieve.stores.base import Swap
from tests.support.ledger_load import Load, assert_nothing_lost
from tests.support.ledgers import TENANT, fill, prompt_for, retrieval
from tests.support.redis_topologies import run
from tests.support.services import RedisServer

DURABLE = "--appendonly", "yes", "--appendfsync", "always"


async def test_writers_that_are_killed(opened, store_url, tmp_path):
    async def write_until_killed(count):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.support.ledger_load", tmp_path, store_url or ""),
            cwd=Path(__file__).parents[2],
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            lines = [await process.stdout.readuntil() for _ in range(count)]
        finally:
            process.kill()
        return (b"".join(lines) + (await process.communicate())[0]).decode().split()

    told = await asyncio.gather(*map(write_until_killed, (50, 400, 1100)))
    await assert_nothing_lost(await opened(store_url), [trace_id for ids in told for trace_id in ids])


async def test_redis_killed_and_restarted(opened):
    with RedisServer(*DURABLE) as server:
        store = await opened(server.url)
        assert await store.diagnose() == []
        async with Load(store) as load:
            for _ in range(2):
                server.kill()
                await load.fails()
                await asyncio.to_thread(server.start)
                await load.progresses()
        await assert_nothing_lost(store, load.acknowledged)


async def test_a_restart_while_idle_costs_no_request_and_is_not_tampering(opened):
    with RedisServer() as server:
        store = await opened(server.url)
        await fill(store, 5)
        await asyncio.to_thread(server.restart)
        await assert_nothing_lost(store, await fill(store, 5))
        await store.keeper.tend()
        assert await (await opened(server.url)).tenants() == [TENANT]


async def test_appends_that_time_out_and_land_later(opened):
    with RedisServer() as server:
        store = await opened(server.url, seconds=0.3)
        async with Load(store) as load:
            server.pause()
            await load.fails()
            with pytest.raises(StoreError):
                await store.get(TENANT, "records", ["a"])
            server.resume()
            await load.progresses()
        assert "Redis did not answer within 0.3 s" in load.errors
        await assert_nothing_lost(await opened(server.url), load.acknowledged)


async def test_redis_out_of_memory(opened):
    with RedisServer() as server:
        store = await opened(server.url)
        await store.swap(TENANT, "records", [Swap("a", None, b"1")])
        async with Load(store) as load:
            with server.client() as client:
                client.config_set("maxmemory", client.info()["used_memory"] + 200_000)
            await load.fails()
            run(server, "CONFIG", "SET", "maxmemory", 1)
            with pytest.raises(StoreError, match="maxmemory"):
                await store.check()
            assert await store.get(TENANT, "records", ["a"]) == [b"1"]
            run(server, "CONFIG", "SET", "maxmemory", 0)
            await load.progresses()
        await assert_nothing_lost(store, load.acknowledged)


async def test_retention_frees_a_full_redis(opened):
    with RedisServer() as server:
        await fill(await opened(server.url), 2000)
        run(server, "CONFIG", "SET", "maxmemory", 1)
        store = await opened(server.url, retention={"ledger_entries": 10})
        await store.keeper.tend()
        assert await store.length(TENANT) == 10


async def test_a_transaction_that_redis_half_applies(opened, redis_server, redis_url):
    store = await opened(redis_url)
    before = await fill(store, 3)
    run(redis_server, "SET", "memsieve:{default}:prompts", "not a stream")
    with pytest.raises(StoreError, match="WRONGTYPE"):
        await store.append(TENANT, entry := retrieval("m"), prompt_for(entry))
    run(redis_server, "DEL", "memsieve:{default}:prompts")
    await assert_nothing_lost(store, before + await fill(store, 3))


async def test_a_redis_that_was_down_at_the_start_is_checked_before_use(opened):
    with RedisServer(*DURABLE) as server:
        await opened(server.url)
        server.stop()
        right, wrong = await opened(server.url), await opened(server.url, keys=Keys("x" * 32))
        with pytest.raises(StoreError, match=f"127.0.0.1:{server.port}"):
            await fill(right, 1)
        server.start()
        for use in (fill(wrong, 1), wrong.get(TENANT, "records", ["a"]), wrong.check()):
            with pytest.raises(StoreError, match="MEMSIEVE_SECRET"):
                await use
        await assert_nothing_lost(right, await fill(right, 1))


async def test_a_redis_that_is_replaced_is_checked_before_use(opened):
    with RedisServer() as server:
        store = await opened(server.url)
        await fill(store, 1)
        await asyncio.to_thread(server.restart)
        other = await opened(server.url, keys=Keys("x" * 32))
        with pytest.raises(StoreError, match="MEMSIEVE_SECRET"):
            await fill(store, 1)
        assert await other.length(TENANT) == 0


async def test_sqlite_on_a_full_disk(opened):
    """The system refuses to let a file grow, as it does when the disk is full."""
    store = await opened()
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    async with Load(store) as load:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, unlimited[1]))
        try:
            await load.fails()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        await load.progresses()
    assert "store.sqlite3" in load.errors[0]
    await assert_nothing_lost(store, load.acknowledged)


async def test_a_lock_on_sqlite_holds_up_appends_and_nothing_else(opened):
    store = await opened(seconds=0.5)
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked by another process"):
            await fill(store, 3)
        waiting = asyncio.create_task(fill(store, 3))
        for _ in range(10):
            await asyncio.sleep(0)
            assert await store.get(TENANT, "records", ["a"]) == [None]
        assert not waiting.done()
    await assert_nothing_lost(store, await waiting)


async def test_a_file_that_is_no_database_is_named_and_left_alone(opened, tmp_path):
    (path := tmp_path / "store.sqlite3").write_bytes(b"something else" * 100)
    with pytest.raises(StoreError, match=r"store\.sqlite3: file is not a database"):
        await fill(await opened(), 1)
    assert path.read_bytes() == b"something else" * 100


@pytest.mark.parametrize("replaced", [False, True])
async def test_nothing_is_acknowledged_into_a_file_that_is_gone(opened, replaced):
    await fill(store := await opened(), 1)
    store.path.unlink()
    if replaced:
        store.path.touch()
    for attempt in (fill(store, 1), store.check()):
        with pytest.raises(StoreError, match="deleted or replaced"):
            await attempt
