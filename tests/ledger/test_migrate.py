import time

import pytest

from memsieve.core.errors import ConfigError, StoreError
from memsieve.ledger.migrate import migrate
from memsieve.ledger.questions import explain
from memsieve.ledger.verify import verify
from memsieve.stores.base import Swap
from tests.support.ledgers import (
    KEYS,
    TENANT,
    fill,
    kinds,
    prompt_for,
    retrieval,
    settings_for,
    tamper,
    trace_ids,
)
from tests.support.services import free_port

RECORDS = {f"r{n}": b"%d" % n for n in range(1200)}


@pytest.fixture
async def source(opened):
    store = await opened(retention={"ledger_entries": 1200})
    await fill(store, 1500)
    await store.keeper.tend()
    entry = retrieval("m")
    await store.append("b", entry, prompt_for(entry, "private words"), {"note": b"1"})
    await store.swap("c", "records", [Swap(name, None, value) for name, value in RECORDS.items()])
    return store


class Interrupted(Exception):
    pass


async def test_everything_moves_however_often_it_is_interrupted(source, opened, redis_url, tmp_path):
    ids, saved = await trace_ids(source), (await source.keeper.checkpoint(TENANT, rotate=True)).head
    await source.close()
    settings = settings_for(tmp_path, redis_url)
    for allowed in (0, 2, 5, 6):
        with pytest.raises(ConfigError, match="memsieve ledger migrate"):
            await opened(redis_url)
        steps = iter(range(allowed))

        def advance(count, steps=steps):
            if next(steps, None) is None:
                raise Interrupted

        with pytest.raises(Interrupted):
            await migrate(settings, KEYS, advance)
    with pytest.raises(ConfigError, match="partly moved"):
        await opened()
    result = await migrate(settings, KEYS)
    assert [(move.tenant, move.conflicts, move.intact_after) for move in result.tenants] == [
        (tenant, 0, True) for tenant in ("b", "c", TENANT)
    ]
    target = await opened(redis_url)
    assert await trace_ids(target) == ids
    assert await target.get("c", "records", list(RECORDS)) == list(RECORDS.values())
    assert await target.get_notes("b", ["note"]) == [b"1"]
    assert (await explain(target, TENANT, ids[3])).intact
    await fill(target, 3)
    report = await verify(target, TENANT, saved)
    assert (report.ok, report.trimmed) == (True, 300)
    assert (await target.keeper.checkpoint(TENANT)).key_number == 1
    [backup] = tmp_path.iterdir()
    assert str(backup) == result.backup
    assert b"private words" not in backup.read_bytes()
    assert (await migrate(settings, KEYS)).tenants == []


async def test_a_redis_that_is_in_use_keeps_what_it_has(source, opened, redis_url, tmp_path):
    target = await opened(redis_url, data_dir=tmp_path / "other")
    expected = await fill(target, 5) + await trace_ids(source)
    saved = (await target.keeper.checkpoint(TENANT)).head
    await target.swap("c", "records", [Swap("r1", None, b"newer")])
    await source.close()
    moves = (await migrate(settings_for(tmp_path, redis_url), KEYS)).tenants
    assert [(move.conflicts, move.rechained) for move in moves] == [(0, False), (1, False), (0, True)]
    assert await trace_ids(target) == expected
    assert await target.get("c", "records", ["r1", "r2"]) == [b"newer", b"2"]
    assert (await verify(target, TENANT, saved)).ok


async def test_damage_moves_with_the_ledger(opened, redis_url, tmp_path):
    ids = await fill(source := await opened(), 5)
    await tamper(source, None, lambda entries: entries.pop(2))
    await source.close()
    [move] = (await migrate(settings_for(tmp_path, redis_url), KEYS)).tenants
    assert (move.intact_before, move.intact_after) == (False, False)
    assert kinds(await verify(await opened(redis_url), TENANT)) == [("removed", ids[3])]


async def test_nothing_moves_under_a_running_server_or_with_no_redis(source, opened, redis_url, tmp_path):
    with pytest.raises(StoreError, match="must stop first"):
        await migrate(settings_for(tmp_path, redis_url, seconds=0.3), KEYS)
    await source.close()
    with pytest.raises(StoreError, match="can't use Redis"):
        await migrate(settings_for(tmp_path, f"redis://127.0.0.1:{free_port()}"), KEYS)
    assert await (await opened()).length(TENANT) == 1200


async def test_an_embedded_store_that_was_never_written_to_is_no_obstacle(opened, redis_url):
    await (await opened()).check()
    assert await (await opened(redis_url)).tenants() == []


async def test_old_entries_that_move_in_do_not_age_what_redis_had(opened, redis_url, tmp_path):
    target = await opened(redis_url, data_dir=tmp_path / "other")
    fresh = await fill(target, 3)
    source = await opened(retention={"ledger_days": 365})
    await fill(source, 3, at=time.time() - 40 * 24 * 3600)
    await source.close()
    await migrate(settings_for(tmp_path, redis_url), KEYS)
    await target.keeper.tend()
    assert (await trace_ids(target))[:3] == fresh


async def test_after_the_move_no_empty_store_is_served_and_the_old_file_can_be_put_back(
    opened, redis_url, tmp_path
):
    ids = await fill(source := await opened(), 3)
    await source.close()
    backup = tmp_path / (await migrate(settings_for(tmp_path, redis_url), KEYS)).backup
    with pytest.raises(ConfigError, match="`redis_url` is not set"):
        await opened()
    backup.rename(source.path)
    ids += await fill(again := await opened(), 2)
    assert await trace_ids(again) == ids
    await again.close()
    [move] = (await migrate(settings_for(tmp_path, redis_url), KEYS)).tenants
    assert (move.intact_after, await trace_ids(await opened(redis_url))) == (True, ids)
