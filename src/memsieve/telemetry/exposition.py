"""All workers' totals, in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from time import monotonic

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from memsieve.telemetry.meters import BOUNDS
from memsieve.telemetry.tally import Series, Snapshot

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
# A worker that has posted nothing for this long is dead or stuck. Its counts stay, and its gauges go.
SILENT_SECONDS = 3

_COUNTERS = {
    "retrievals": ("Retrievals on the ledger.", ("upstream", "enforcement")),
    "verdicts": ("Candidates, by their first reason.", ("upstream", "enforcement", "verdict", "reason")),
    "reasons": ("Candidates, once for each of their reasons.", ("upstream", "reason")),
    "rule_failures": ("Rules that failed on a candidate, and so withheld it.", ("upstream",)),
    "requests": ("Requests answered.", ("route", "status", "error")),
    "upstream_calls": ("Calls to upstreams.", ("upstream", "outcome")),
    "policy_reloads": ("Changes to the policy file.", ("outcome",)),
}
_HISTOGRAMS = {
    "added_latency_seconds": ("The time that a request took, less that spent on its upstream.", "route"),
    "upstream_latency_seconds": ("The time that a call to an upstream took.", "upstream"),
}
_ANSWERING = ("ok", "refused", "denied", "throttled")


def render(snapshots: Sequence[Snapshot], workers: int, ledger_seconds: float | None) -> bytes:
    """`ledger_seconds` is how long a trial write took, or `None` if it failed."""
    registry = CollectorRegistry()
    registry.register(_Families([*_counted(snapshots), *_gauges(snapshots, workers, ledger_seconds)]))
    return generate_latest(registry)


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _counted(snapshots: Sequence[Snapshot]) -> Iterator[Metric]:
    totals: defaultdict[str, dict[Series, float]] = defaultdict(dict)
    for snapshot in snapshots:
        for series, count in snapshot.counts.items():
            name, labels = series[0], series[1:]
            total = totals[name].get(labels, 0)
            # Every worker sees the same change to the file.
            totals[name][labels] = max(total, count) if name == "policy_reloads" else total + count
    for name, (meaning, label_names) in _COUNTERS.items():
        counter = CounterMetricFamily(f"memsieve_{name}", meaning, labels=label_names)
        for labels, count in sorted(totals[name].items()):
            counter.add_metric(labels, count)
        yield counter
    for name, (meaning, label_name) in _HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"memsieve_{name}", meaning, labels=[label_name])
        bounds, parts = [*map(str, BOUNDS), "+Inf"], totals[name]
        for label in sorted({labels[0] for labels in parts}):
            counts = accumulate(parts[label, str(number)] for number in range(len(bounds)))
            histogram.add_metric([label], list(zip(bounds, counts, strict=True)), parts[label, "sum"])
        yield histogram


def _gauges(snapshots: Sequence[Snapshot], workers: int, ledger_seconds: float | None) -> Iterator[Metric]:
    now, newest = monotonic(), max(snapshot.at for snapshot in snapshots)
    alive = [snapshot for snapshot in snapshots if newest - snapshot.at < SILENT_SECONDS]
    yield _gauge("workers", "Workers that are serving.", len(alive))
    yield _gauge("workers_wanted", "The setting `workers`.", workers)
    yield _gauge("ledger_up", "Whether the ledger took a trial write.", ledger_seconds is not None)
    if ledger_seconds is not None:
        yield _gauge("ledger_probe_seconds", "The time that the trial write took.", ledger_seconds)
    age = now - min(snapshot.policy_loaded_at for snapshot in alive)
    yield _gauge("policy_age_seconds", "The time since the policy in force was loaded.", age)
    refused = any(snapshot.policy_refused for snapshot in alive)
    yield _gauge("policy_refused", "Whether the policy file is refused, so an older policy holds.", refused)

    policies = GaugeMetricFamily("memsieve_policy_info", "The policy in force.", labels=["digest"])
    for digest in sorted({snapshot.policy for snapshot in alive}):
        policies.add_metric([digest], 1)
    yield policies

    calls = sorted((call, name) for snapshot in snapshots for name, call in snapshot.latest_calls.items())
    upstreams = GaugeMetricFamily(
        "memsieve_upstream_up", "Whether the latest call was answered, and not with 5xx.", labels=["upstream"]
    )
    for name, outcome in {name: outcome for (_, outcome), name in calls}.items():
        upstreams.add_metric([name], outcome in _ANSWERING)
    yield upstreams


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"memsieve_{name}", meaning, value)
