"""Ten minutes of load and recurring faults: do the ledger's promises hold, and does memory stay flat?

python -m benchmarks.soak [--minutes 10] [--rate 150]

Every request brings ids and texts never seen before. Exits with 1 on a broken promise or on growth.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.services import RedisServer
from tests.system import faults
from tests.system.rig import DURABLE, Rig, under_load, verify

REDIS_FAULTS = (faults.kill_redis, faults.freeze_redis, faults.fill_redis)
FAULTS = (faults.kill_youngest_worker, *REDIS_FAULTS, *faults.UPSTREAM_FAULTS)
RETENTION = {"ledger_entries": 5000, "prompt_entries": 1000, "note_entries": 10_000}
CALM_SECONDS = 12
FRESH_ROWS = 8
# From the third quarter of the run to the last. The first half is for the caches to fill.
FLAT_MIB = 5
COLUMNS = ("old worker", "young worker", "Redis", "ledger", "prompts", "notes", "other keys")


def memory(rig: Rig) -> dict[str, float]:
    """MiB: the workers' resident sets, what Redis has allocated, and its keys by kind."""
    sizes = dict.fromkeys(COLUMNS, 0)
    sizes["old worker"], sizes["young worker"] = (worker.memory_info().rss for worker in rig.workers())
    with rig.redis.client(decode_responses=True) as client:
        sizes["Redis"] = client.info("memory")["used_memory"]
        for key in client.scan_iter():
            name = key.rpartition(":")[2].partition(".")[0]
            sizes[name if name in sizes else "other keys"] += client.memory_usage(key, samples=200) or 0
    return {name: size / 2**20 for name, size in sizes.items()}


def growth(samples: list[float]) -> float:
    quarter = max(1, len(samples) // 4)
    return statistics.median(samples[-quarter:]) - statistics.median(samples[-2 * quarter :][:quarter])


def soak(rig: Rig, seconds: float) -> Counter[str]:
    started, samples, outcomes, violations = time.monotonic(), [], Counter(), Counter()
    print(f"{'second':>6}  {'fault':<25}{''.join(f'{name:>13}' for name in COLUMNS)}  outcomes")
    for fault in itertools.cycle(FAULTS):
        time.sleep(min(CALM_SECONDS, seconds / len(FAULTS)))
        samples.append(memory(rig))
        counts, broken = faults.endure(rig, fault)
        outcomes += counts
        violations += broken
        elapsed = time.monotonic() - started
        sizes = "".join(f"{size:13.1f}" for size in samples[-1].values())
        print(f"{elapsed:6.0f}  {fault.__name__:<25}{sizes}  {dict(counts + broken)}", flush=True)
        if elapsed >= seconds:
            break
    print(f"{outcomes.total():,} requests and {len(samples)} faults in {elapsed:.0f} s: {dict(outcomes)}")
    for name in ("old worker", "Redis"):
        grown = growth([sample[name] for sample in samples])
        print(f"{name}: {grown:+.1f} MiB from the third quarter to the last")
        if grown > FLAT_MIB:
            violations[f"memory is not flat: {name}"] += 1
    return violations


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=150, help="requests a second, at most")
    options = parser.parse_args()
    if options.minutes <= 0 or options.rate <= 0:
        parser.error("--minutes and --rate must be above 0")
    with tempfile.TemporaryDirectory(prefix="soak-") as folder, RedisServer(*DURABLE) as redis:
        load = {"rate": options.rate, "fresh": FRESH_ROWS, "store_seconds": 2, "retention": RETENTION}
        with under_load(Path(folder), redis, **load) as rig:
            violations = soak(rig, options.minutes * 60)
        violations += rig.audit()[1]
        report = verify(rig.server)
    print(
        f"verify: {report['entries']:,} entries, {report['trimmed']:,} trimmed, {report['problems']} problems"
    )
    for violation, count in violations.items():
        print(f"FAILED: {violation} ({count:,})")
    return 1 if violations or not report["ok"] else 0


if __name__ == "__main__":
    sys.exit(main())
