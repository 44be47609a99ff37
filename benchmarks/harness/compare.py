"""Measure several servers on one job, in short alternating turns, so that noise falls on all alike."""

import json
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.table import Table

from benchmarks.harness.load import BenchmarkError, Run, drive
from benchmarks.harness.processes import cpu_seconds

CONNECTIONS = 32
LATENCY_TURN_SECONDS = 0.1
LOAD_TURN_SECONDS = 0.5


@dataclass
class Target:
    name: str
    url: str
    pid: int
    requests: Iterator[bytes]
    # Given a decoded reply: whether the server did the job.
    did_the_job: Callable[[Any], bool]
    # How many ledger entries it has written. There must be one for each reply.
    entries: Callable[[], int] | None = None

    def turn(self, connections: int, seconds: float) -> Run:
        before = self.entries() if self.entries else 0
        run = drive(self.url, self.requests, connections, seconds)
        for sample in run.samples:
            if not self.did_the_job(json.loads(sample)):
                raise BenchmarkError(f"{self.name} gave a wrong reply: {sample[:600]!r}")
        if self.entries and (written := self.entries() - before) < len(run.latencies):
            raise BenchmarkError(f"{self.name} wrote {written} entries for {len(run.latencies)} replies")
        return run


@dataclass
class Cost:
    """In microseconds for each request."""

    added_latency: float
    cpu: float
    redis_cpu: float


@dataclass
class Comparison:
    direct_latency: float
    baseline: Cost
    memsieve: Cost

    @property
    def latency_ratio(self) -> float:
        return _ratio(self.memsieve.added_latency, self.baseline.added_latency)

    @property
    def cpu_ratio(self) -> float:
        return _ratio(self.memsieve.cpu, self.baseline.cpu)

    @property
    def cpu_ratio_with_redis(self) -> float:
        return _ratio(*(cost.cpu + cost.redis_cpu for cost in (self.memsieve, self.baseline)))


@dataclass
class _Tally:
    latencies: list[float] = field(default_factory=list)
    replies: int = 0
    cpu: float = 0
    redis_cpu: float = 0

    def cost(self, direct_latency: float) -> Cost:
        added = statistics.median(self.latencies) * 1e6 - direct_latency
        return Cost(added, self.cpu / self.replies * 1e6, self.redis_cpu / self.replies * 1e6)


def compare(direct: Target | None, baseline: Target, memsieve: Target, redis_pid: int, seconds: float):
    """Give each target `seconds` at one connection, then as long under load.

    With no `direct` target, all of the latency counts as added.
    """
    proxies = [baseline, memsieve]
    everyone = [direct, *proxies] if direct else proxies
    tallies = {target.name: _Tally() for target in everyone}
    for target in everyone:
        target.turn(1, min(seconds, LOAD_TURN_SECONDS))
    for target, length in _turns(everyone, seconds, LATENCY_TURN_SECONDS):
        tallies[target.name].latencies += target.turn(1, length).latencies
    # The pools of connections grow now, and not while they are measured.
    for target in proxies:
        target.turn(CONNECTIONS, 0)
    # A server's CPU is read across all the turns, so that work it puts off until later counts too.
    started = {target.name: cpu_seconds(target.pid) for target in proxies}
    for target, length in _turns(proxies, seconds, LOAD_TURN_SECONDS):
        tally, redis = tallies[target.name], cpu_seconds(redis_pid)
        tally.replies += len(target.turn(CONNECTIONS, length).latencies)
        tally.redis_cpu += cpu_seconds(redis_pid) - redis
    for target in proxies:
        tallies[target.name].cpu = cpu_seconds(target.pid) - started[target.name]
    floor = statistics.median(tallies[direct.name].latencies) * 1e6 if direct else 0
    return Comparison(floor, *(tallies[target.name].cost(floor) for target in proxies))


def tables(results: dict[str, Comparison]) -> list[Table]:
    latency = _table("Added median latency, 1 connection (µs)", "direct", "baseline", "memsieve", "ratio")
    cpu = _table(
        f"CPU per request, {CONNECTIONS} connections (µs; Redis's share after the +)",
        *("baseline", "memsieve", "ratio", "with Redis"),
    )
    for name, result in results.items():
        costs = result.baseline, result.memsieve
        direct = f"{result.direct_latency:,.0f}" if result.direct_latency else "-"
        added = (f"{cost.added_latency:,.0f}" for cost in costs)
        latency.add_row(name, direct, *added, f"{result.latency_ratio:.2f}")
        used = (f"{cost.cpu:,.0f} + {cost.redis_cpu:,.0f}" for cost in costs)
        cpu.add_row(name, *used, f"{result.cpu_ratio:.2f}", f"{result.cpu_ratio_with_redis:.2f}")
    return [latency, cpu]


def _table(title: str, *columns: str) -> Table:
    table = Table("scenario", title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(column, justify="right")
    return table


def _turns(targets: list[Target], seconds: float, longest: float) -> Iterator[tuple[Target, float]]:
    rounds = math.ceil(seconds / longest)
    for number in range(rounds):
        for target in targets[:: -1 if number % 2 else 1]:
            yield target, seconds / rounds


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan
