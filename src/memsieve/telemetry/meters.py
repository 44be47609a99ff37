"""Plain counters, which are all that a request touches. `tally.py` empties them, off the request's path."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from time import monotonic
from typing import Protocol, TypeVar

from memsieve.core.errors import UpstreamError
from memsieve.core.facts import Terms
from memsieve.core.model import Decision, Judgement
from memsieve.telemetry.visits import VISIT, Visit

# Seconds. A search adds well under a millisecond, and a hosted store's write may take a minute.
BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
OUTCOMES = ("ok", "refused", "denied", "throttled", "failed", "timeout", "unreachable")
_REFUSALS = {401: "denied", 403: "denied", 429: "throttled"}


class Answered(Protocol):
    @property
    def status(self) -> int: ...


class Inquiry(Protocol):
    @property
    def terms(self) -> Terms: ...
    @property
    def enforcement(self) -> str: ...


ReplyT = TypeVar("ReplyT", bound=Answered)


class Durations:
    __slots__ = ("buckets", "seconds")

    def __init__(self) -> None:
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.buckets[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class RouteMeter:
    """The requests to one action, or to one upstream's proxy."""

    def __init__(self) -> None:
        self.answers: defaultdict[tuple[int, str], int] = defaultdict(int)
        self.added = Durations()

    def end(self, visit: Visit, status: int) -> None:
        self.answers[status, visit.error] += 1
        if status < 400 and visit.started:
            self.added.add(monotonic() - visit.started - visit.waited)
        # Work that the request left behind shares the visit, and is no part of the caller's trace.
        visit.traceparent = None


class UpstreamMeter:
    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.durations = Durations()
        # When the latest call ended, and how.
        self.latest: tuple[float, str] | None = None

    async def timed(self, call: Awaitable[ReplyT]) -> ReplyT:
        visit, started = VISIT.get() or Visit(), monotonic()
        if not visit.calls:
            visit.calling_since = started
        visit.calls += 1
        outcome = None
        try:
            reply = await call
            status = reply.status
            outcome = "ok" if status < 400 else _REFUSALS.get(status, "refused") if status < 500 else "failed"
            return reply
        except UpstreamError as error:
            unreachable = error.code == "upstream_unreachable"
            outcome = "unreachable" if unreachable else "timeout" if error.status == 504 else "failed"
            raise
        finally:
            ended = monotonic()
            visit.calls -= 1
            if not visit.calls:
                visit.waited += ended - visit.calling_since
            if outcome is not None:
                self.outcomes[outcome] += 1
                self.durations.add(ended - started)
                self.latest = ended, outcome


class _Retrievals:
    __slots__ = ("count", "decisions")

    def __init__(self) -> None:
        self.count = 0
        self.decisions: list[Decision] = []


class VerdictMeter:
    def __init__(self) -> None:
        # By upstream and enforcement.
        self.retrievals: defaultdict[tuple[str, str], _Retrievals] = defaultdict(_Retrievals)

    def observe(self, inquiry: Inquiry, judgements: Sequence[Judgement]) -> None:
        retrievals = self.retrievals[inquiry.terms.upstream, inquiry.enforcement]
        retrievals.count += 1
        retrievals.decisions += [judgement.decision for judgement in judgements]


class PolicyMeter:
    def __init__(self) -> None:
        self.loaded_at = monotonic()
        self.reloads = {"loaded": 0, "refused": 0}
        # Whether the file holds something other than the policy in force.
        self.refused = False

    def note_loaded(self) -> None:
        self.loaded_at, self.refused = monotonic(), False
        self.reloads["loaded"] += 1

    def note_refused(self) -> None:
        self.refused = True
        self.reloads["refused"] += 1
