import asyncio
import time
from types import SimpleNamespace

import pytest
import redis

from memsieve.core.chain import PAUSE_MS
from memsieve.ledger.verify import verify
from memsieve.stores import rows, upkeep
from memsieve.stores.index import BUCKETS
from memsieve.stores.state import Book
from tests.support.ledgers import (
    TENANT,
    fill,
    kinds,
    prompt_for,
    retrieval,
    stored_entries,
    tamper,
    trace_ids,
)

DAY = 24 * 3600


async def test_the_ledger_and_its_index_stay_within_the_count(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 1500})
    for _ in range(4):
        ids = await fill(store, 1700)
        await store.keeper.tend()
        assert await trace_ids(store) == ids[-1500:]
        assert await store.count(TENANT, "ledger") <= 1 + 2 * (BUCKETS + 1)
        assert (await verify(store, TENANT)).ok
    await tamper(store, store_url, lambda entries: entries.pop(0))
    assert kinds(await verify(store, TENANT)) == [("removed", ids[-1499])]


async def test_old_entries_go_and_the_chain_goes_on(opened, store_url):
    store = await opened(store_url, retention={"ledger_days": 0.01})
    await fill(store, 5, at=time.time() - 1000)
    saved = (await store.keeper.checkpoint(TENANT)).head
    await store.keeper.tend()
    assert await store.length(TENANT) == 0
    assert (await verify(store, TENANT, saved)).ok
    await fill(store, 5, at=time.time() - 900)
    young = await fill(store, 3)
    await store.keeper.tend()
    assert await trace_ids(store) == young
    report = await verify(store, TENANT, saved)
    assert (report.ok, report.trimmed, len(report.notes)) == (True, 10, 1)


async def test_forged_entries_cannot_make_retention_drop_real_ones(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 10})
    ids = await fill(store, 10)
    await tamper(
        store, store_url, lambda entries: entries.extend([entries[0]._replace(link=b"x"), entries[1]] * 600)
    )
    await store.keeper.tend()
    assert (await trace_ids(store))[:10] == ids


async def test_retention_hides_no_early_removal_and_damage_ages_out(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 10})
    ids = await fill(store, 11)
    await tamper(store, store_url, lambda entries: entries.__delitem__(slice(5)))
    await store.keeper.tend()
    assert kinds(await verify(store, TENANT)) == [("removed", ids[5])]
    await fill(store, 1100)
    await store.keeper.tend()
    assert (await verify(store, TENANT)).ok


async def test_the_list_of_writers_is_bounded(store):
    start = time.time() - 20 * DAY
    for number in range(300):
        await store.append(TENANT, retrieval("m", at=start + number * (PAUSE_MS / 1000 + 1)))
    head = (await store.keeper.checkpoint(TENANT)).head
    assert (head.entries, len(head.writers)) == (300, 256)
    assert (await verify(store, TENANT, head)).ok


async def test_many_keepers_at_once_agree(opened, store_url):
    stores = [await opened(store_url, retention={"ledger_entries": 2000}) for _ in range(3)]
    for _ in range(3):
        await asyncio.gather(
            *(fill(store, 500) for store in stores),
            *(store.keeper.tend() for store in stores),
            *(store.keeper.checkpoint(TENANT) for store in stores),
        )
    head = (await stores[0].keeper.checkpoint(TENANT)).head
    assert head.entries == 4500
    assert (await verify(stores[1], TENANT, head)).ok


async def test_prompts_are_bounded_by_count(opened, store_url):
    store = await opened(store_url, retention={"prompt_entries": 3})
    entries = [retrieval("m") for _ in range(700)]
    await asyncio.gather(*(store.append(TENANT, entry, prompt_for(entry)) for entry in entries))
    await store.keeper.tend()
    kept = [await store.prompt(TENANT, stored) is not None for stored in await stored_entries(store)]
    assert kept == [False] * 697 + [True] * 3


async def test_an_idle_store_erases_its_prompts(opened, store_url, tmp_path):
    def on_disk():
        return any(b"private words" in path.read_bytes() for path in tmp_path.iterdir())

    store = await opened(store_url, retention={"prompt_seconds": 0.01})
    for size in (1, 10, 1000):
        await store.append(TENANT, entry := retrieval("m"), prompt_for(entry, "private words" * size))
    assert store_url or on_disk()
    await asyncio.sleep(0.05)
    await store.keeper.tend()
    assert [await store.prompt(TENANT, stored) for stored in await stored_entries(store)] == [None] * 3
    assert not on_disk()


async def test_notes_are_dropped(store, store_url, monkeypatch):
    await store.append(TENANT, retrieval(), notes={"n": b"1"})
    table = f"notes.{rows.note_period()}"
    await store.keeper.tend()
    assert await store.count(TENANT, table) == 1
    if store_url:
        with redis.Redis.from_url(store_url) as client:
            assert 30 * DAY - 60 < client.ttl(f"memsieve:{{default}}:table:{table}") <= 40 * DAY
    else:
        monkeypatch.setattr(rows, "time", SimpleNamespace(time=lambda: time.time() + 40 * DAY))
        await store.keeper.tend()
        assert await store.count(TENANT, table) == 0


async def test_age_counts_while_the_ledger_is_just_over_its_count(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 200, "ledger_days": 0.01})
    await fill(store, 50, at=time.time() - 1000)
    young = await fill(store, 151)
    await store.keeper.tend()
    assert await trace_ids(store) == young


async def test_a_writer_with_no_server_applies_retention_as_it_ends(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 3})
    ids = await fill(store, 10)
    await store.close()
    assert await trace_ids(await opened(store_url)) == ids[-3:]


async def test_the_newest_notes_stay_within_the_count(opened, store_url, monkeypatch):
    monkeypatch.setattr("memsieve.stores.sqlite._COUNT_NOTES_SECONDS", 0)
    store = await opened(store_url, retention={"note_entries": 10})
    await store.append("other", retrieval(), notes={"0": b"other"})
    names = [str(number) for number in range(45)]
    for name in names:
        await store.append(TENANT, retrieval(), notes={name: b"1", "renewed": name.encode()})
        await store.expire(TENANT)
        assert await store.get_notes(TENANT, ["renewed"]) == [name.encode()]
    found = await store.get_notes(TENANT, names)
    assert found[:25] == [None] * 25
    assert found[-9:] == [b"1"] * 9
    assert await store.get_notes("other", ["0"]) == [b"other"]


@pytest.mark.parametrize("count", [5, 1023])
async def test_an_old_entry_behind_new_ones_does_not_take_them_along(store, count):
    ids = await fill(store, count) + await fill(store, 1, at=time.time() - 40 * DAY)
    await store.keeper.tend()
    assert await trace_ids(store) == ids


async def test_an_entry_from_the_future_does_not_stop_retention(store, monkeypatch):
    await fill(store, 1, at=time.time() + 1000 * DAY)
    await fill(store, 5)
    await store.keeper.tend()
    monkeypatch.setattr(upkeep, "time", SimpleNamespace(time=lambda: time.time() + 31 * DAY))
    await store.keeper.tend()
    assert await trace_ids(store) == []


async def serve_until(store, condition):
    task = asyncio.create_task(store.maintain())
    try:
        async with asyncio.timeout(30):
            while not condition((await Book(store, TENANT).load()).state):
                assert not task.done()
                await asyncio.sleep(0.02)
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.parametrize("narrow", [{"ledger_days": 30}, {"ledger_days": 365, "ledger_entries": 2}])
async def test_other_settings_do_not_drop_what_a_server_keeps(opened, store_url, monkeypatch, narrow):
    monkeypatch.setattr(upkeep, "_LEASE_SECONDS", 0)
    server = await opened(store_url, retention={"ledger_days": 365})
    ids = await fill(server, 5, at=time.time() - 100 * DAY)
    await serve_until(server, lambda state: state.head.entries == 5)
    command = await opened(store_url, retention=narrow)
    ids += await fill(command, 1)
    await command.close()
    other = await opened(store_url, retention=narrow)
    ids += await fill(other, 1)
    await serve_until(other, lambda state: state.head.entries == 7)
    await other.keeper.tend()
    assert await trace_ids(server) == ids
    # Once the first server is gone for good, the narrower bound holds.
    monkeypatch.setattr(upkeep, "_BOUND_SECONDS", 0)
    await serve_until(other, lambda state: state.floor.entries == 5)
    assert await trace_ids(server) == ids[5:]


async def test_a_deeply_nested_forgery_does_not_stop_the_upkeep(store, store_url):
    await fill(store, 2)
    nested = b'{"a":' + b"[" * 200_000
    await tamper(store, store_url, lambda entries: entries.insert(1, entries[0]._replace(entry=nested)))
    assert (await store.keeper.checkpoint(TENANT)).head.entries == 2
