import asyncio

import pytest

from memsieve.config.settings import Settings
from memsieve.core.claims import read_claims
from memsieve.core.errors import StoreError
from memsieve.core.model import Candidate
from memsieve.core.records import Record, Standing, record_name
from memsieve.runtime import open_runtime
from memsieve.stores.base import Swap
from memsieve.trust.records import MEMORIES, STANDINGS, Table


@pytest.fixture
async def runtime(tmp_path, redis_url):
    async with open_runtime(Settings(data_dir=str(tmp_path), redis_url=redis_url), serving=False) as opened:
        yield opened


async def test_a_look_up_is_one_command(runtime, redis_server):
    candidates = [
        Candidate(f"m{n}", "text", columns={"user_id": f"u{n % 7}", "run_id": n, "replaced_by": "m0"})
        for n in range(100)
    ]
    changes = {record_name("up", "", one.id): lambda _, one=one: Record(one.id) for one in candidates}
    await runtime.records.update("default", MEMORIES, changes)
    with redis_server.client() as redis:
        redis.config_resetstat()
        known = await runtime.records.look_up(
            "default", "up", [(one, read_claims(one)) for one in candidates]
        )
        commands = {name: stat["calls"] for name, stat in redis.info("commandstats").items()}
    assert [one.record.attested for one in known] == [one.id for one in candidates]
    assert commands == {"cmdstat_hmget": 1, "cmdstat_config|resetstat": 1}


async def test_a_damaged_record_is_not_mended_by_writing_over_it(runtime):
    await runtime.store.swap("default", "records", [Swap("standing", None, b"x"), Swap("m", None, b"x")])
    with pytest.raises(StoreError, match="fails authentication"):
        await runtime.records.update("default", STANDINGS, {"standing": lambda _: Standing()})
    await runtime.records.update("default", MEMORIES, {"m": lambda record: record})
    (record,) = await runtime.records.read("default", MEMORIES, ["m"])
    assert record.provenance.labels.evidence_requirement == "blocked"


async def test_concurrent_updates_lose_nothing(runtime):
    counts = Table("counts", int)
    bump = {"n": lambda count: (count or 0) + 1}
    await asyncio.gather(*(runtime.records.update("default", counts, bump) for _ in range(300)))
    assert await runtime.records.read("default", counts, ["n"]) == [300]
