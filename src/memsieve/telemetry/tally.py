"""One worker's totals, gathered from its meters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from time import monotonic

from msgspec import Struct

from memsieve.core.model import Decision
from memsieve.core.policy import compile_policy
from memsieve.core.rules import UNVERIFIED
from memsieve.telemetry.meters import Durations, PolicyMeter, RouteMeter, UpstreamMeter, VerdictMeter

# A policy may have 20,000 rules, and others tomorrow. Prometheus pays for each series.
MOST_OWN_REASONS = 200
OTHER_REASON = "(other)"
# Prometheus sees no increase in a series that is born at 1, so those that alerts watch start at 0.
_WATCHED_REASONS = ("wrong_owner", "planted_instruction", "secret")

# A metric's name, then its labels' values. In a histogram the last is a bucket's number, or `sum`.
Series = tuple[str, ...]


class Snapshot(Struct):
    # By `time.monotonic`, which a machine's processes share.
    at: float
    counts: dict[Series, float]
    policy: str
    policy_loaded_at: float
    policy_refused: bool
    # For each upstream, when the latest call ended, and how.
    latest_calls: dict[str, tuple[float, str]]


class Tally:
    def __init__(
        self,
        upstreams: Mapping[str, UpstreamMeter],
        policy: PolicyMeter,
        policy_digest: Callable[[], str],
        inherited: Mapping[Series, float],
    ) -> None:
        """`inherited` are the counts of the worker that this one replaces."""
        self.verdicts = VerdictMeter()
        self.routes: defaultdict[str, RouteMeter] = defaultdict(RouteMeter)
        self._upstreams = upstreams
        self._policy = policy
        self._policy_digest = policy_digest
        self._counts: defaultdict[Series, float] = defaultdict(float, inherited)
        self._built_in = {UNVERIFIED, *(rule.id for rule in compile_policy().rules)}
        self._own = {series[-1] for series in inherited if series[0] == "reasons"} - self._built_in

    def watch(self, upstreams: Iterable[str]) -> None:
        for upstream in ("", *upstreams):
            self._counts["rule_failures", upstream] += 0
            for reason in _WATCHED_REASONS:
                self._counts["reasons", upstream, reason] += 0

    def snapshot(self) -> Snapshot:
        counts, policy = self._counts, self._policy
        while self.verdicts.retrievals:
            (upstream, enforcement), retrievals = self.verdicts.retrievals.popitem()
            counts["retrievals", upstream, enforcement] += retrievals.count
            # The policy hands out the same few decisions, and an id is far quicker to hash.
            ids = list(map(id, retrievals.decisions))
            decisions = dict(zip(ids, retrievals.decisions, strict=True))
            for identity, count in Counter(ids).items():
                self._add_decision(upstream, enforcement, decisions[identity], count)
        for route, meter in self.routes.items():
            while meter.answers:
                (status, error), count = meter.answers.popitem()
                counts["requests", route, str(status), error] += count
            self._move_durations(("added_latency_seconds", route), meter.added)
        for name, calls in self._upstreams.items():
            self._move(("upstream_calls", name), calls.outcomes)
            self._move_durations(("upstream_latency_seconds", name), calls.durations)
        self._move(("policy_reloads",), policy.reloads)
        latest = {name: calls.latest for name, calls in self._upstreams.items() if calls.latest}
        digest = self._policy_digest()
        return Snapshot(monotonic(), dict(counts), digest, policy.loaded_at, policy.refused, latest)

    def _add_decision(self, upstream: str, enforcement: str, decision: Decision, count: int) -> None:
        reasons = list(dict.fromkeys(map(self._label, decision.reasons)))
        self._counts["verdicts", upstream, enforcement, decision.verdict, reasons[0]] += count
        for reason in reasons:
            self._counts["reasons", upstream, reason] += count
        self._counts["rule_failures", upstream] += count * len(decision.failed)

    def _label(self, reason: str) -> str:
        if reason not in self._built_in and reason not in self._own:
            if len(self._own) >= MOST_OWN_REASONS:
                return OTHER_REASON
            self._own.add(reason)
        return reason

    def _move(self, series: Series, counts: dict[str, int]) -> None:
        for label, count in counts.items():
            self._counts[(*series, label)] += count
            counts[label] = 0

    def _move_durations(self, series: Series, durations: Durations) -> None:
        if any(durations.buckets):
            for number, count in enumerate(durations.buckets):
                self._counts[(*series, str(number))] += count
            self._counts[(*series, "sum")] += durations.seconds
            durations.buckets, durations.seconds = [0] * len(durations.buckets), 0.0
