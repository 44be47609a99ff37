"""What both stores promise. Every test here runs on SQLite and on a real Redis."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from msgspec import json

from memsieve.core.entries import Event
from memsieve.core.errors import CallerError, ConfigError, StoreError
from memsieve.keys import Keys
from memsieve.stores import rows
from memsieve.stores.base import NOTE_SECONDS, Swap
from tests.support.ledgers import TENANT, fill, prompt_for, retrieval, trace_ids


async def test_entries_come_back_as_they_went_in(store):
    entries = [retrieval("café", withheld=["b"], user_id="zoë"), Event("e" * 32, time.time(), "app", "write")]
    await store.append(TENANT, entries[0], prompt_for(entries[0], "thé"))
    await store.append(TENANT, entries[1])
    assert [entry async for page in store.entries(TENANT) for entry in page] == entries
    first, second = await store.last(TENANT, 5)
    assert json.decode(await store.prompt(TENANT, first))["prompt_text"] == "thé"
    assert await store.prompt(TENANT, second) is None


async def test_concurrent_appends_keep_their_order_across_pages(store):
    assert await fill(store, 700) == await trace_ids(store)
    assert await store.length(TENANT) == 700


async def test_tenants_share_nothing(store):
    await store.append("a", entry := retrieval("m"), notes={"n": b"1"})
    await store.swap("b", "records", [Swap("x", None, b"1")])
    assert await store.tenants() == ["a", "b"]
    assert (await trace_ids(store, "a"), await trace_ids(store, "b")) == ([entry.trace_id], [])
    assert await store.get("a", "records", ["x"]) == [None]
    assert await store.get_notes("b", ["n"]) == [None]
    assert await store.fetch("b", [(await store.last("a", 1))[0].position]) == []


async def test_a_swap_takes_effect_only_on_the_expected_value(store):
    swaps = [
        Swap("a", None, b""),
        Swap("a", None, b"no"),
        Swap("a", b"", b"\xff\0="),
        Swap("b", b"", b"no"),
        Swap("c\0é", None, b"1"),
        Swap("d", None, b"1"),
        Swap("d", b"1", None),
    ]
    assert await store.swap(TENANT, "t", swaps) == [True, False, True, False, True, True, True]
    assert await store.get(TENANT, "t", ["a", "b", "c\0é", "d", "a"]) == [
        b"\xff\0=",
        None,
        b"1",
        None,
        b"\xff\0=",
    ]
    assert await store.count(TENANT, "t") == 2
    assert await store.count(TENANT, "other") == 0


async def test_one_of_many_racing_swaps_wins(opened, store_url):
    stores = [await opened(store_url), await opened(store_url)]
    races = [stores[n % 2].swap(TENANT, "t", [Swap("a", None, b"%d" % n)]) for n in range(40)]
    assert (await asyncio.gather(*races)).count([True]) == 1


async def test_nothing_asked_is_nothing_answered(store):
    assert await store.get(TENANT, "t", []) == await store.get_notes(TENANT, []) == []
    assert await store.swap(TENANT, "t", []) == [page async for page in store.scan(TENANT, "t")] == []


async def test_large_calls_and_scans(store):
    values = {f"name{n}": b"%d" % n for n in range(20_000)}
    assert all(await store.swap(TENANT, "t", [Swap(name, None, value) for name, value in values.items()]))
    assert await store.get(TENANT, "t", list(values)) == list(values.values())
    assert {name: value async for page in store.scan(TENANT, "t") for name, value in page} == values
    await store.append(TENANT, retrieval(*values), notes=values)
    assert await store.get_notes(TENANT, list(values)) == list(values.values())


async def test_concurrent_gets_each_have_their_own_answer(store):
    await store.swap(TENANT, "t", [Swap(str(n), None, b"%d" % n) for n in range(50)])
    answers = await asyncio.gather(*(store.get(TENANT, "t", [str(n)] * (n % 4)) for n in range(50)))
    assert answers == [[b"%d" % n] * (n % 4) for n in range(50)]


async def test_notes_are_replaced_and_outlive_their_last_write(store, monkeypatch):
    def move_clock(seconds):
        monkeypatch.setattr(rows, "time", SimpleNamespace(time=lambda: time.time() + seconds))

    await store.append(TENANT, retrieval(), notes={"old": b"1", "renewed": b"1"})
    move_clock(NOTE_SECONDS)
    await store.append(TENANT, retrieval(), notes={"renewed": b"2"})
    assert await store.get_notes(TENANT, ["old", "none", "renewed"]) == [b"1", None, b"2"]
    move_clock(NOTE_SECONDS + rows.NOTE_PERIOD)
    assert await store.get_notes(TENANT, ["old", "renewed"]) == [None, b"2"]


async def test_a_cancelled_or_bad_caller_does_not_harm_its_batch(store):
    entries = [retrieval("a"), retrieval("b"), retrieval("\ud800"), retrieval("c")]
    tasks = [asyncio.create_task(store.append(TENANT, entry)) for entry in entries]
    await asyncio.sleep(0)
    tasks[0].cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(result) for result in results] == [
        asyncio.CancelledError,
        type(None),
        CallerError,
        type(None),
    ]
    assert {entries[1].trace_id, entries[3].trace_id} <= set(await trace_ids(store))


async def test_closing_finishes_what_was_begun_and_refuses_the_rest(opened, store_url):
    store = await opened(store_url)
    task = asyncio.create_task(store.append(TENANT, entry := retrieval("a")))
    await asyncio.sleep(0)
    await store.close()
    await task
    with pytest.raises(StoreError, match="closed"):
        await store.append(TENANT, retrieval("b"))
    assert await trace_ids(await opened(store_url)) == [entry.trace_id]


async def test_another_secret_is_refused(store, opened, store_url):
    await store.check()
    with pytest.raises(ConfigError, match="MEMSIEVE_SECRET"):
        await opened(store_url, keys=Keys("x" * 32))


async def test_a_newer_format_is_refused(opened, store_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rows, "FORMAT", rows.FORMAT + 1)
        await opened(store_url)
    with pytest.raises(ConfigError, match="upgrade memsieve"):
        await opened(store_url)


async def test_maintain_signs_what_is_appended(store):
    await fill(store, 3)
    task = asyncio.create_task(store.maintain())
    while await store.count(TENANT, "ledger") == 0:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    task.cancel()
    assert (await store.keeper.checkpoint(TENANT)).head.entries == 3
