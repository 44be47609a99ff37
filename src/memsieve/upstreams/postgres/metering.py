"""One session's part in the metrics. A request is all that the client sends up to a Sync, or one Query."""

from time import monotonic

from memsieve.core.errors import MemsieveError
from memsieve.telemetry.meters import RouteMeter, UpstreamMeter
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.faults import SqlError

_ANSWERED = 200, ""
# The classes of error that are the server's own trouble: connections, resources, shutdown, system, internal.
_FAILURES = (b"08", b"53", b"57P", b"58", b"XX")


class Metering:
    def __init__(self, route: RouteMeter, upstream: UpstreamMeter) -> None:
        # When the request under way began, if there is one, and how long it has waited for the pipeline.
        self.started = self.judging = 0.0
        self._answer, self._outcome = _ANSWERED, "ok"
        self._route = route
        self._upstream = upstream

    def note_error(self, error: MemsieveError) -> None:
        if not isinstance(error, SqlError):
            self._answer = error.status, error.code
        else:
            self._answer = (403, "forbidden") if error.sqlstate == "42501" else (400, "invalid_request")

    def note_report(self, report: bytes) -> None:
        """An error of the server's."""
        has_failed = wire.read_report(report).get(b"C", b"").startswith(_FAILURES)
        self._answer, self._outcome = ((500, ""), "failed") if has_failed else ((400, ""), "refused")

    def end_request(self) -> None:
        self._route.answers[self._answer] += 1
        if self.judging and self._answer is _ANSWERED:
            self._route.added.add(self.judging)
        self.note_call(self._outcome, self.started + self.judging)
        self.started = self.judging = 0.0
        self._answer, self._outcome = _ANSWERED, "ok"

    def note_call(self, outcome: str, started: float) -> None:
        upstream, now = self._upstream, monotonic()
        upstream.outcomes[outcome] += 1
        upstream.durations.add(now - started)
        upstream.latest = now, outcome
