"""What the store costs a search, and how the ledger's tools do on a large ledger.

python -m benchmarks.ledger_scale path --store redis
python -m benchmarks.ledger_scale retention --store redis
python -m benchmarks.ledger_scale scale --store sqlite --entries 1000000
python -m benchmarks.ledger_scale scale --store sqlite --only replay
"""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import uvloop
from msgspec import json, structs

from memsieve.core.policy import compile_policy
from memsieve.ledger.admissions import export_admissions
from memsieve.ledger.questions import explain, exposures
from memsieve.ledger.replay import replay
from memsieve.ledger.signed_export import export_signed, verify_export
from memsieve.ledger.verify import verify
from memsieve.stores.base import Swap
from memsieve.stores.checkpoints import Signer
from memsieve.stores.open import open_store
from tests.support.ledgers import KEYS, TENANT, prompt_for, retrieval, settings_for
from tests.support.services import RedisServer

ENTRIES = {"path": 20_000, "retention": 10_000, "scale": 1_000_000}
RECORDS = 100_000
PROMPT = "Alice likes green tea in the morning. " * 66
JOBS = ("verify", "export", "replay", "signed export", "verify offline")
OLD_POLICY = compile_policy()
# One rule that flips every verdict, and one that reads veiled values.
NEW_POLICY = """
rules:
  - {id: ageing, if: {memory.age_days: {$gt: 3}}, then: {verdict: inspect_before_use}}
  - {id: prices, if: {memory.metadata.topic: pricing, agent.role: sales}, then: {verdict: do_not_use}}
"""


def memory_id(number):
    return f"{number:08x}-5717-4562-b3fc-2c963f66afa6"


def sample_entries(count, memories):
    """Ten memories each, of which one is in every entry."""
    rng = random.Random(0)
    return [
        retrieval(memory_id(0), *(memory_id(rng.randrange(memories)) for _ in range(9)), user_id="alice")
        for _ in range(count)
    ]


def renewed(entry, number):
    now = time.time()
    trace_id = f"{int(now * 1000):012x}{number:020x}"
    return structs.replace(entry, at=now, trace_id=trace_id, policy=OLD_POLICY.digest)


async def measure_path(settings, redis, searches):
    """One get of 20 names, then one append with a prompt and five notes."""
    store = await open_store(settings, KEYS)
    for start in range(0, RECORDS, 1000):
        await store.swap(
            TENANT, "records", [Swap(memory_id(n), None, b"r" * 120) for n in range(start, start + 1000)]
        )
    entries = sample_entries(500, RECORDS)
    prompt = prompt_for(entries[0], PROMPT)
    names = [[one.memory_id for one in entry.admissions] for entry in entries]
    asked = [ids + [f"scope:{name}" for name in ids] for ids in names]
    notes = [dict.fromkeys(ids[:5], b"n" * 40) for ids in names]
    print(f"entry {len(json.encode(entries[0])):,} B, prompt {len(PROMPT):,} B; microseconds a search")

    async def search(numbers, took):
        for number in numbers:
            started, n = time.perf_counter(), number % len(entries)
            await store.get(TENANT, "records", asked[n])
            await store.append(TENANT, entries[n], prompt, notes[n])
            took.append(time.perf_counter() - started)

    async def report(label, work):
        ours, theirs = time.process_time(), redis_seconds(redis)
        took = await work
        ours, theirs = time.process_time() - ours, redis_seconds(redis) - theirs
        median = f", median latency {statistics.median(took) * 1e6:.0f}" if took else ""
        print(f"{label}: our CPU {ours / searches * 1e6:.0f}, Redis's {theirs / searches * 1e6:.0f}{median}")

    async def load(callers):
        numbers, took = iter(range(searches)), []
        await asyncio.gather(*(search(numbers, took) for _ in range(callers)))
        return took

    for callers in (1, 32):
        await report(f"{callers} at once", load(callers))
        await report("  upkeep of those, afterwards", store.keeper.tend())
    await store.close()


def redis_seconds(redis):
    if redis is None:
        return 0
    with redis.client() as client:
        info = client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


async def measure_scale(settings, redis, count):
    store = await open_store(settings, KEYS)
    entries, traces = sample_entries(5000, RECORDS), []
    upkeep, started = asyncio.create_task(store.maintain()), time.perf_counter()
    for start in range(0, count, 250):
        batch = [renewed(entries[n % len(entries)], n) for n in range(start, min(start + 250, count))]
        await asyncio.gather(*(store.append(TENANT, entry) for entry in batch))
        traces.append(batch[0].trace_id)
    upkeep.cancel()
    await store.keeper.checkpoint(TENANT)
    print(f"wrote, signed and indexed {count:,} entries in {time.perf_counter() - started:.0f} s")
    if redis:
        with redis.client() as client:
            size = client.info("memory")["used_memory"]
    else:
        size = store.path.stat().st_size
    print(f"{size // count:,} B an entry, of which {len(json.encode(entries[0])):,} are its JSON")
    questions = {
        "explain": lambda n: explain(store, TENANT, traces[n * len(traces) // 20]),
        "exposures, a memory in every entry": lambda n: exposures(store, TENANT, memory_id(0)),
        "exposures, a rare memory": lambda n: exposures(store, TENANT, entries[n].admissions[1].memory_id),
        "exposures, none": lambda n: exposures(store, TENANT, f"unknown-{n}"),
    }
    for label, ask in questions.items():
        took = []
        for number in range(20):
            before = time.process_time() + redis_seconds(redis)
            await ask(number)
            took.append(time.process_time() + redis_seconds(redis) - before)
        print(f"{label}: median {statistics.median(took) * 1e3:.0f}, most {max(took) * 1e3:.0f} ms of CPU")
    await store.close()


async def measure_retention(settings, seconds=20, rate=3000):
    """Append with prompts at a steady rate, far past the bound, and watch the ledger's length."""
    store = await open_store(settings, KEYS)
    entries, longest = sample_entries(rate // 100, RECORDS), 0
    prompt = prompt_for(entries[0], PROMPT)
    upkeep, started = asyncio.create_task(store.maintain()), time.perf_counter()
    for tick in range(seconds * 100):
        await asyncio.sleep(started + tick / 100 - time.perf_counter())
        batch = [renewed(entry, tick * rate + n) for n, entry in enumerate(entries)]
        await asyncio.gather(*(store.append(TENANT, entry, prompt) for entry in batch))
        if tick % 10 == 0:
            longest = max(longest, await store.length(TENANT))
    reached = seconds * rate / (time.perf_counter() - started)
    assert (await verify(store, TENANT)).ok
    upkeep.cancel()
    print(f"{reached:,.0f} entries a second; bound {store.retention.ledger_entries:,}, longest {longest:,}")
    await store.close()


async def stream(settings, job):
    store, file = await open_store(settings, KEYS), Path(settings.data_dir) / "export.jsonl"
    peak, process = 0, psutil.Process()

    def watch(_):
        nonlocal peak
        peak = max(peak, process.memory_info().rss)

    def lines():
        with file.open("rb") as source:
            while chunk := source.readlines(1 << 20):
                watch(chunk)
                yield from chunk

    if job == "verify":
        assert (await verify(store, TENANT, None, watch)).ok
    elif job == "export":
        async for _ in export_admissions(store, TENANT, "jsonl", advance=watch):
            pass
    elif job == "replay":
        result = await replay(store, TENANT, compile_policy(NEW_POLICY), OLD_POLICY, watch)
        assert result.flipped == result.verdicts == 10 * await store.length(TENANT)
    elif job == "signed export":
        with file.open("wb") as target:
            async for chunk in export_signed(store, TENANT, watch):
                target.write(chunk)
    else:
        assert verify_export(lines(), [Signer(KEYS, 0).public_key]).ok
    await store.close()
    return peak


def measure_stream(settings, job):
    started = time.process_time()
    peak = uvloop.run(stream(settings, job))
    return f"{job}: {time.process_time() - started:.0f} s of CPU, peak memory {peak >> 20} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=ENTRIES)
    parser.add_argument("--store", choices=["redis", "sqlite"], default="redis")
    parser.add_argument("--entries", type=int, help=f"default: {ENTRIES}")
    parser.add_argument("--only", choices=JOBS, nargs="+", default=JOBS, help="which to run after `scale`")
    options = parser.parse_args()
    count = options.entries or ENTRIES[options.what]
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer()) if options.store == "redis" else None
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        settings = settings_for(folder, redis and redis.url, seconds=60, retention={"ledger_entries": count})
        if options.what == "path":
            uvloop.run(measure_path(settings, redis, count))
            return
        if options.what == "retention":
            uvloop.run(measure_retention(settings))
            return
        uvloop.run(measure_scale(settings, redis, count))
        # A new process for each, so that its peak is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for job in options.only:
                print(pool.submit(measure_stream, settings, job).result())


if __name__ == "__main__":
    main()
