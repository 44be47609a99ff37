"""Redis as it is deployed. Where there is a user, it is the one in docs/redis.md."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from memsieve.config.settings import RedisSentinel
from memsieve.core.entries import Event
from memsieve.core.errors import ConfigError, StoreError
from memsieve.ledger.migrate import migrate
from memsieve.ledger.questions import explain
from memsieve.stores.base import Swap
from memsieve.stores.open import open_store
from tests.support import redis_topologies as topologies
from tests.support.ledger_load import Load, assert_nothing_lost
from tests.support.ledgers import KEYS, LEDGER, TENANT, fill, prompt_for, retrieval, settings_for
from tests.support.redis_topologies import PASSWORD, as_user, run
from tests.support.services import RedisServer, free_port


async def use_everything(store, tenant=TENANT):
    await store.check()
    await store.append(tenant, entry := retrieval("m"), prompt_for(entry, "text"), {"n": b"1"})
    swaps = [Swap("a", None, b"1"), Swap("b", None, b"2"), Swap("b", b"2", None)]
    assert await store.swap(tenant, "t", swaps) == [True] * 3
    assert await store.get(tenant, "t", ["a"]) == await store.get_notes(tenant, ["n"]) == [b"1"]
    assert [page async for page in store.scan(tenant, "t")] == [[("a", b"1")]]
    assert await store.count(tenant, "t") == 1
    await store.keeper.tend()
    assert (await explain(store, tenant, entry.trace_id)).prompt_text == "text"
    assert ["appendonly" in warning for warning in await store.diagnose()] == [True]


def test_the_example_consumer_reads_both_streams_once(redis_server, redis_url, tmp_path):
    entry = retrieval("a", withheld=["b"])

    async def write():
        store = await open_store(settings_for(tmp_path, redis_url), KEYS)
        await store.append(TENANT, entry, prompt_for(entry, "text"))
        await store.append(TENANT, Event("e" * 32, entry.at, "app", "write"))
        await store.close()

    def consume():
        example = Path(__file__).parents[2] / "examples" / "stream_consumer.py"
        output = subprocess.check_output([sys.executable, example, redis_url, "--once"])
        return sorted(map(json.loads, output.splitlines()), key=lambda line: (line["kind"], line["trace_id"]))

    asyncio.run(write())
    # As if the consumer had crashed with the first entry in hand.
    run(redis_server, "XGROUP", "CREATE", LEDGER, "example", 0)
    run(redis_server, "XREADGROUP", "GROUP", "example", "worker-1", "COUNT", 1, "STREAMS", LEDGER, ">")
    assert consume() == [
        {"kind": "entry", "trace_id": entry.trace_id, "verdicts": {"a": "use_now", "b": "do_not_use"}},
        {"kind": "entry", "trace_id": "e" * 32, "action": "write"},
        {"kind": "prompt", "trace_id": entry.trace_id, "characters": 4},
    ]
    assert consume() == []


async def test_tls_with_a_client_certificate_and_the_documented_acl(opened, tmp_path, monkeypatch):
    cert, key = topologies.write_certificate(tmp_path)
    tls = "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert
    with RedisServer("--tls-port", port := free_port(), *tls) as server:
        topologies.allow_documented_user(server)
        monkeypatch.setenv("REDIS_PASSWORD", PASSWORD)
        url = f"rediss://memsieve@127.0.0.1:{port}/3?ssl_certfile={cert}&ssl_keyfile={key}"
        trusting = f"{url}&ssl_ca_certs={cert}"
        await fill(old := await opened(), 3)
        await old.close()
        await migrate(settings_for(tmp_path, trusting, redis_password_env="REDIS_PASSWORD"), KEYS)
        await use_everything(await opened(trusting, redis_password_env="REDIS_PASSWORD"))
        assert run(server, "ACL", "LOG") == []
        for bad in (url, trusting.replace("127.0.0.1", "localhost")):
            with pytest.raises(StoreError, match="certificate verify failed"):
                await (await opened(bad, redis_password_env="REDIS_PASSWORD")).check()


async def test_a_unix_socket(opened):
    with RedisServer("--unixsocket", "socket") as server:
        await use_everything(await opened(f"unix://{server.directory}/socket"))


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@127.0.0.1:{port}",
        "redis://nobody:hunter2@127.0.0.1:{port}",
        "redis://:hunter2/x@127.0.0.1:{port}",
        "redis://127.0.0.1:1/hunter2@127.0.0.1:{port}",
        "redis://127.0.0.1:1#hunter2@127.0.0.1:{port}",
        "redis://:hunter2@127.0.0.1:{port}/one",
        "redis://:hunter2@127.0.0.1:{port}?ssl_ca_certs=x",
        "rediss://:hunter2@127.0.0.1:{port}?ssl_ca_certs=/no/such/file",
        "redis+odd://:hunter2@127.0.0.1:{port}",
    ],
)
async def test_a_bad_url_gets_a_message_without_the_password(opened, redis_server, url):
    with pytest.raises((ConfigError, StoreError), match=r"(?i)redis") as caught:
        await (await opened(url.format(port=redis_server.port))).check()
    assert "hunter2" not in str(caught.value)


async def test_settings_that_undercut_the_promises_are_named(opened):
    with RedisServer("--appendonly", "yes", "--maxmemory-policy", "allkeys-lru") as server:
        eviction, persistence = await (await opened(server.url)).diagnose()
        assert ("allkeys-lru" in eviction, "appendfsync everysec" in persistence) == (True, True)
        run(server, "ACL", "SETUSER", "default", "-config")
        assert "CONFIG GET" in (await (await opened(server.url)).diagnose())[1]


async def test_sentinel_fails_over(opened, monkeypatch):
    monkeypatch.setenv("SENTINEL_PASSWORD", PASSWORD)
    with topologies.sentinel() as (sentinel, master, replica):
        for url, cause in ((sentinel.url, "redis_sentinel"), (replica.url, "this is a replica")):
            with pytest.raises(StoreError, match=cause):
                await (await opened(url)).check()
        named = RedisSentinel("main", "watcher", "SENTINEL_PASSWORD")
        # The first Sentinel is down.
        url = f"redis://memsieve:{PASSWORD}@127.0.0.1:{free_port()}"
        where = {"redis_sentinel": named, "redis_nodes": (f"127.0.0.1:{sentinel.port}",)}
        store = await opened(url, **where)
        await use_everything(store)
        async with Load(store) as load:
            master.kill()
            await load.fails()
            await load.progresses()
        await assert_nothing_lost(store, load.acknowledged)
        with pytest.raises(StoreError, match="too few replicas"):
            await fill(await opened(url, seconds=1, redis_replicas=1, **where), 1)


async def test_a_planned_failover_loses_nothing_to_the_old_master(opened):
    with topologies.sentinel() as (sentinel, _, replica):
        store = await opened(as_user(sentinel), seconds=1, redis_sentinel=RedisSentinel("main"))
        async with Load(store) as load:
            topologies.order_failover(sentinel)
            asking = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"
            while run(sentinel, *asking)[1] != str(replica.port):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            await load.progresses()
            await load.progresses()
        await assert_nothing_lost(await opened(replica.url), load.acknowledged)


async def test_a_cluster_serves_tenants_on_every_node_through_a_slot_move(opened):
    with topologies.cluster() as nodes:
        store = await opened(as_user(nodes[0]))
        for tenant in (TENANT, "a", "b", "c"):
            await use_everything(store, tenant)
        assert all(run(node, "DBSIZE") for node in nodes)
        async with Load(store) as load:
            for _ in topologies.move_slot(nodes, LEDGER):
                await asyncio.sleep(0.05)
                assert await store.get(TENANT, "t", ["a"]) == [b"1"]
            await load.progresses()
        assert load.errors == []
        await assert_nothing_lost(store, load.acknowledged)
        assert [run(node, "ACL", "LOG") for node in nodes] == [[]] * 3


async def test_a_cluster_fails_over_from_the_only_node_that_was_named(opened):
    with topologies.cluster(replica_of=LEDGER) as nodes:
        primary = topologies.owner(nodes, LEDGER)
        store = await opened(as_user(primary))
        async with Load(store) as load:
            primary.kill()
            await load.fails()
            await load.progresses()
        await assert_nothing_lost(store, load.acknowledged)
