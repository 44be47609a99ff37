import time

import pytest

from memsieve.config.clients import LOCAL
from memsieve.config.settings import Settings
from memsieve.core.callers import identify
from memsieve.core.errors import StoreError
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate
from memsieve.core.records import Sweep
from memsieve.firewall import Inquiry
from memsieve.runtime import open_runtime
from memsieve.trust import review, review_feed


def opened(folder):
    return open_runtime(Settings(data_dir=str(folder)), serving=False)


@pytest.fixture
async def runtime(tmp_path):
    async with opened(tmp_path) as runtime:
        yield runtime


async def retrieve(runtime, *ids, upstream="store", enforcement="enforce", **columns):
    inquiry = Inquiry(identify(LOCAL, {}), Terms(upstream), runtime.policy, "test", enforcement=enforcement)
    rows = [Candidate(name, f"text of {name}", columns={"user_id": "alice", **columns}) for name in ids]
    await runtime.firewall.release(inquiry, await runtime.firewall.judge(inquiry, rows))


async def held(runtime):
    """Read past the queue, which would tidy up first."""
    return await runtime.store.count("default", "review")


async def delete(runtime, form):
    tombstones = runtime.books.tombstones
    if form == "sweep":
        await tombstones.sweep("default", "store", Sweep(time.time(), {"user_id": "alice"}))
    else:
        name = "successor" if form == "linked" else "m"
        await tombstones.bury("default", "store", "", [name], time.time(), linked=form == "linked")


@pytest.mark.parametrize("created_at", [None, "2020-01-01", "2999-01-01"])
@pytest.mark.parametrize("form", ["id", "linked", "sweep"])
@pytest.mark.parametrize("moment", ["before the flush", "before its write", "after the flush"])
async def test_a_delete_erases_the_text_whenever_it_comes(runtime, form, moment, created_at):
    await retrieve(runtime, "m", replaced_by="successor", created_at=created_at)
    swap, raced = runtime.store.swap, []

    async def racing(tenant, table, swaps):
        if table == "review" and not raced:
            raced.append(True)
            if moment == "before its write":
                await delete(runtime, form)
        return await swap(tenant, table, swaps)

    runtime.store.swap = racing
    if moment == "before the flush":
        await delete(runtime, form)
    await runtime.review_feed.flush()
    if moment == "after the flush":
        assert await held(runtime) == 1
        await delete(runtime, form)
    assert await held(runtime) == 0
    assert bool(raced) == (moment != "before the flush")


async def test_a_flush_is_bounded_and_closing_writes_the_rest(tmp_path):
    async with opened(tmp_path) as runtime:
        await retrieve(runtime, *map(str, range(600)))
        await retrieve(runtime, "599")
        await runtime.review_feed.flush()
        items = await runtime.books.review.waiting("default")
        assert (len(items), items[0].memory_id, items[0].retrievals) == (review_feed.FLUSH_ITEMS, "599", 2)
    async with opened(tmp_path) as runtime:
        assert await held(runtime) == 600


async def test_the_table_is_bounded_and_keeps_the_most_retrieved(runtime, monkeypatch):
    monkeypatch.setattr(review, "ITEMS_KEPT", 10)
    for _ in range(2):
        await retrieve(runtime, "popular")
    for batch in range(10):
        await retrieve(runtime, *(f"{batch}-{number}" for number in range(7)))
        await runtime.review_feed.flush()
        assert await held(runtime) <= 20
    assert (await runtime.books.review.waiting("default"))[0].memory_id == "popular"


async def test_text_is_kept_for_a_limited_time(runtime, monkeypatch):
    await retrieve(runtime, "m")
    await runtime.review_feed.flush()
    later = time.time() + review.KEPT_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert await runtime.books.review.waiting("default") == []
    assert await held(runtime) == 0


async def test_backups_and_rows_of_no_upstream_are_not_queued_and_shadow_ones_are(runtime):
    await retrieve(runtime, "loose", upstream="")
    await retrieve(runtime, "backup", enforcement="unfiltered")
    await retrieve(runtime, "shadow", enforcement="shadow")
    await runtime.review_feed.flush()
    assert [item.memory_id for item in await runtime.books.review.waiting("default")] == ["shadow"]


async def test_a_failing_store_does_not_keep_the_feed_from_closing(runtime, caplog):
    async def failing(*_):
        raise StoreError("gone")

    await retrieve(runtime, *map(str, range(600)))
    runtime.store.swap = failing
    await runtime.review_feed.close()
    assert caplog.text.count("not counted for review") == 1


async def test_what_waits_for_a_flush_is_bounded_and_makes_room_again(runtime):
    await retrieve(runtime, *map(str, range(review_feed.MOST_PENDING)), "too late")
    await runtime.review_feed.flush()
    for _ in range(2):
        await retrieve(runtime, "too late")
    await runtime.review_feed.flush()
    first = (await runtime.books.review.waiting("default"))[0]
    assert (first.memory_id, first.retrievals) == ("too late", 2)
