"""What looking up ten candidates costs as the records grow: `python -m benchmarks.look_ups`."""

import asyncio
import random
import statistics
import tempfile
import time

from memsieve.config.settings import Settings
from memsieve.core.claims import read_claims
from memsieve.core.model import Candidate, Labels
from memsieve.core.records import Provenance, Record, record_name
from memsieve.runtime import Runtime, open_runtime
from memsieve.stores.base import Swap
from memsieve.trust.records import MEMORIES
from tests.support.services import RedisServer

SIZES = (1_000, 1_000_000)
ROUNDS = 3000
PAGE = 1000


async def fill(runtime: Runtime, tenant: str, size: int) -> None:
    record = Record("0" * 24 + ":user:u", Provenance(Labels("trusted", "current"), time.time()), "app")
    for start in range(0, size, PAGE):
        names = [record_name("memories", "", f"{number:036}") for number in range(start, start + PAGE)]
        swaps = [Swap(name, None, runtime.records.seal(tenant, MEMORIES, name, record)) for name in names]
        await runtime.store.swap(tenant, MEMORIES.name, swaps)


async def measure(store: str, redis_url: str | None) -> None:
    rng, times = random.Random(0), {size: [] for size in SIZES}
    with tempfile.TemporaryDirectory() as folder:
        async with open_runtime(Settings(data_dir=folder, redis_url=redis_url), serving=False) as runtime:
            for size in SIZES:
                await fill(runtime, f"t{size}", size)
            for size in SIZES * ROUNDS:
                ids = rng.sample(range(size), 10)
                candidates = [Candidate(f"{number:036}", "", columns={"user_id": "u"}) for number in ids]
                rows = [(candidate, read_claims(candidate)) for candidate in candidates]
                started = time.perf_counter()
                known = await runtime.records.look_up(f"t{size}", "memories", rows)
                times[size].append(time.perf_counter() - started)
                assert all(one.record.writer == "app" for one in known)
    for size in SIZES:
        print(f"{store:7}{size:>10,} records  median {statistics.median(times[size]) * 1e6:5.0f} µs")


if __name__ == "__main__":
    with RedisServer() as redis:
        asyncio.run(measure("Redis", redis.url))
    asyncio.run(measure("SQLite", None))
