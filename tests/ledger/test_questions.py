import asyncio
import time

import pytest

from memsieve.core.errors import NotFoundError
from memsieve.ledger.questions import explain, exposures
from memsieve.stores.index import bucket_name, bucket_of
from tests.support.ledgers import TENANT, fill, overwrite, prompt_for, retrieval, tamper


async def all_exposures(store, memory_id, limit):
    found, cursor = [], None
    while True:
        page = await exposures(store, TENANT, memory_id, limit, cursor)
        found += [exposure.trace_id for exposure in page.exposures]
        if (cursor := page.next_cursor) is None:
            return found
        assert len(page.exposures) == limit


async def spread(store, count=3300):
    """Give out `hot` in every third entry, and return those trace ids, newest first."""
    entries = [retrieval("hot") if n % 3 == 0 else retrieval("other", withheld=["hot"]) for n in range(count)]
    await asyncio.gather(*(store.append(TENANT, entry) for entry in entries))
    return [entry.trace_id for entry in entries[::3]][::-1]


async def test_answers_are_the_same_before_and_after_indexing(store):
    expected = await spread(store)
    assert await all_exposures(store, "hot", 500) == expected
    await store.keeper.tend()
    await store.append(TENANT, newest := retrieval("hot", run_id="r", agent_id="a", user_id="u"))
    for limit in (70, 1101, 5000):
        assert await all_exposures(store, "hot", limit) == [newest.trace_id, *expected]
    [first] = (await exposures(store, TENANT, "hot", 1)).exposures
    assert (first.run_id, first.agent_id, first.user_id, first.intact) == ("r", "a", "u", True)
    for trace_id in (newest.trace_id, *expected[::200]):
        assert (await explain(store, TENANT, trace_id)).entry.trace_id == trace_id


async def test_only_the_unindexed_tail_is_scanned(store, monkeypatch):
    ids = await fill(store, 3100)
    await store.keeper.tend()
    read, scanned = store.read, []

    async def counting(*arguments):
        scanned.extend(page := await read(*arguments))
        return page

    monkeypatch.setattr(store, "read", counting)
    assert (await explain(store, TENANT, ids[5])).entry.trace_id == ids[5]
    assert await all_exposures(store, "m1500", 10) == [ids[1500]]
    assert len(scanned) == 2 * (3100 - 3 * 1024)


@pytest.mark.parametrize("value", [None, b"\n" * 20])
async def test_a_damaged_index_hides_nothing(store, value):
    expected = await spread(store)
    await store.keeper.tend()
    await overwrite(store, bucket_name(1, bucket_of(b"hot")), value)
    assert await all_exposures(store, "hot", 400) == expected


async def test_trimmed_entries_leave_the_answers(opened, store_url):
    store = await opened(store_url, retention={"ledger_entries": 1500})
    expected = await spread(store)
    await store.keeper.tend()
    assert await all_exposures(store, "hot", 200) == expected[:500]
    with pytest.raises(NotFoundError, match="retention"):
        await explain(store, TENANT, expected[500])


async def test_odd_ids_and_ids_that_share_a_code(store):
    # These two have the same CRC-32.
    names = ["plumless", "buckeroo", 'a"b\\\n', "日本語", "", "\x7f\u2028"]
    entries = [retrieval(name) for name in names]
    for entry in entries:
        await store.append(TENANT, entry)
    for _ in range(2):
        for name, entry in zip(names, entries, strict=True):
            assert await all_exposures(store, name, 1) == [entry.trace_id]
        await fill(store, 1024)
        await store.keeper.tend()


async def test_each_trace_has_its_own_prompt_and_tenant(store):
    entries = [retrieval("m") for _ in range(300)]
    await asyncio.gather(
        *(store.append(TENANT, entry, prompt_for(entry, entry.trace_id)) for entry in entries)
    )
    for entry in entries[::33]:
        assert (await explain(store, TENANT, entry.trace_id)).prompt_text == entry.trace_id
    with pytest.raises(NotFoundError):
        await explain(store, "other", entries[0].trace_id)
    assert (await exposures(store, "other", "m")).exposures == []


async def test_a_forged_entry_is_marked_and_does_not_hide_the_real_one(store, store_url):
    [trace_id] = await fill(store, 1)

    def forge(entries):
        entries.append(entries[0]._replace(entry=entries[0].entry.replace(b"m0", b"m9")))

    await tamper(store, store_url, forge)
    assert (await explain(store, TENANT, trace_id)).entry.admissions[0].memory_id == "m0"
    assert [one.intact for one in (await exposures(store, TENANT, "m9")).exposures] == [False]
    await tamper(store, store_url, lambda entries: entries.pop(0))
    assert not (await explain(store, TENANT, trace_id)).intact


async def test_a_prompt_past_its_time_is_not_shown_even_before_it_is_erased(store):
    await store.append(TENANT, entry := retrieval("m", at=time.time() - 4000), prompt_for(entry))
    assert (await explain(store, TENANT, entry.trace_id)).prompt_text is None


async def test_an_unreadable_entry_hides_no_other_exposure(store, store_url):
    expected = await spread(store, 1100)
    await store.keeper.tend()
    await tamper(store, store_url, lambda entries: entries.__setitem__(0, entries[0]._replace(entry=b"{")))
    found = await exposures(store, TENANT, "hot", 1000)
    assert ([one.trace_id for one in found.exposures], found.unreadable) == (expected[:-1], 1)


async def test_an_answer_says_how_far_back_it_reaches(opened, store_url):
    store, at = await opened(store_url, retention={"ledger_entries": 2}), int(time.time()) - 60
    await fill(store, 5, at=at)
    assert (await exposures(store, TENANT, "m0")).dropped_until is None
    await store.keeper.tend()
    found = await exposures(store, TENANT, "m0")
    assert (found.exposures, found.dropped_until) == ([], at)
