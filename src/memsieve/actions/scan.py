"""`memsieve scan`: what would become of every memory in a store, and why."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct
from rich.console import Group, RenderableType

from memsieve.actions.registry import Action, Call, Command, Input
from memsieve.actions.review_display import counted, lines, table
from memsieve.actions.scan_hints import Hint, advice, note_signs
from memsieve.core.errors import CallerError
from memsieve.core.model import Delivery, Judgement

if TYPE_CHECKING:
    from memsieve.upstreams.scanning import Reader, Scan
    from memsieve.upstreams.scanning_journal import Journal

_EXAMPLES = 3

Outcome = Literal["delivered", "marked", "withheld"]
_OUTCOMES: dict[Delivery, Outcome] = {"full": "delivered", "marked": "marked"}

UpstreamName = Annotated[str | None, Meta(description="May be left out if there is only one.")]
UserName = Annotated[
    Annotated[str, Meta(min_length=1)] | None, Meta(description="Only this user's memories.")
]
Restart = Annotated[bool, Meta(description="Start afresh, even if an earlier run was interrupted.")]


class ScanRequest(Input):
    upstream: UpstreamName = None
    user: UserName = None
    restart: Restart = False


class Finding(Struct):
    """The memories that share an outcome and their first reason."""

    outcome: Outcome
    reason: str
    explanation: str
    memories: int = 0
    examples: list[str] = []


class Advice(Struct):
    key: str
    memories: int
    example: str
    advice: str


class Report(Struct):
    upstream: str
    scanned: int
    delivered: int
    marked: int
    withheld: int
    # How many a baseline would accept.
    clean: int
    findings: list[Finding]
    hints: list[Advice]
    complete: bool
    gaps: list[str]
    resumed: bool


class _Tally(Struct):
    findings: dict[str, Finding] = {}
    hints: list[Hint] = []
    clean: int = 0


def reader_of(call: Call, name: str | None) -> "Reader":
    from memsieve.upstreams.scanning import HttpReader

    runtime = call.runtime
    name = name or only_upstream(call)
    runtime.terms(name, call.client.tenant)
    if (settings := call.settings.upstreams[name]).kind == "pgvector":
        from memsieve.upstreams.postgres.inspection import TableReader

        return TableReader(name, settings, call.settings.limits, runtime.firewall, call.client)
    return HttpReader(runtime.proxies[name].upstream, runtime.firewall, call.client)


def only_upstream(call: Call) -> str:
    names = upstreams_of(call)
    if len(names) != 1:
        raise CallerError(
            f"name the upstream: one of {', '.join(names)}"
            if names
            else f"the config has no upstream for tenant {call.client.tenant!r}"
        )
    return names[0]


def upstreams_of(call: Call) -> list[str]:
    tenant, everyone = call.client.tenant, call.runtime.tenants
    return [name for name, one in call.settings.upstreams.items() if tenant in (one.tenants or everyone)]


def journal_of(call: Call, job: str, upstream: str, user: str | None) -> "AbstractContextManager[Journal]":
    from memsieve.upstreams.scanning_journal import open_journal

    digest = call.runtime.keys.digest
    name = f"{job}-{digest(repr((call.client.tenant, upstream, user)))}.sqlite"
    return open_journal(Path(call.settings.data_dir, "scans", name), digest)


async def with_progress(call: Call, scan: "Scan[Any]") -> AsyncIterator[list[Judgement]]:
    with ExitStack() as stack:
        advance, shown = None, 0
        async for page in scan.pages():
            # The first page tells the total.
            advance = advance or stack.enter_context(call.progress("Scanning", scan.place.total))
            advance(scan.seen - shown)
            shown = scan.seen
            yield page


async def scan_store(call: Call, request: ScanRequest) -> Report:
    from memsieve.trust.baselines import why_not_clean
    from memsieve.upstreams.scanning import Scan

    reader, user, now = reader_of(call, request.upstream), request.user and request.user.strip(), time.time()
    upstream = reader.upstream
    with journal_of(call, "scan", upstream.name, user) as journal:
        scan = Scan(reader, journal, user, _Tally(), lambda _: not request.restart)
        tally = scan.place.tally
        async for page in with_progress(call, scan):
            for judgement in page:
                _count(tally.findings, judgement)
                obstacle = why_not_clean(judgement, upstream.terms.fields, reader.decide)
                tally.clean += obstacle is None
                if obstacle is None or judgement.delivered == "full":
                    note_signs(tally.hints, judgement, now)

    order: tuple[Outcome, ...] = ("delivered", "marked", "withheld")
    findings = sorted(tally.findings.values(), key=lambda one: (order.index(one.outcome), -one.memories))
    totals = [sum(one.memories for one in findings if one.outcome == outcome) for outcome in order]
    delivered, marked, withheld = totals
    return Report(
        upstream.name,
        sum(totals),
        delivered,
        marked,
        withheld,
        tally.clean,
        findings,
        advice_of(tally.hints),
        not scan.gaps,
        scan.gaps,
        scan.resumed,
    )


def _count(findings: dict[str, Finding], judgement: Judgement) -> None:
    outcome, decision = _OUTCOMES.get(judgement.delivered, "withheld"), judgement.decision
    key = f"{outcome} {decision.reasons[0]}"
    if key not in findings:
        findings[key] = Finding(outcome, decision.reasons[0], decision.explanation)
    finding = findings[key]
    finding.memories += 1
    if len(finding.examples) < _EXAMPLES:
        finding.examples.append(judgement.candidate.id)


def advice_of(hints: list[Hint]) -> list[Advice]:
    hints = sorted(hints, key=lambda hint: (-hint.memories, hint.key))
    return [Advice(hint.key, hint.memories, hint.example, advice(hint)) for hint in hints]


def warnings(hints: list[Advice], gaps: list[str]) -> list[str]:
    return [
        *(f"Hint: in {counted(hint.memories)}, `{hint.key}` {hint.advice}." for hint in hints),
        *(f"INCOMPLETE: {gap}." for gap in gaps),
    ]


def render(report: Report) -> RenderableType:
    rows = [
        (one.outcome, f"{one.memories:,}", one.reason, one.explanation, one.examples)
        for one in report.findings
    ]
    return Group(
        lines(
            "Resumed an interrupted scan." if report.resumed else None,
            f"{counted(report.scanned)} in {report.upstream}: {report.delivered:,} would be delivered "
            f"as they are, {report.marked:,} marked and {report.withheld:,} withheld.",
        ),
        table(("Outcome", "Memories", "Rule", "Why", "Examples"), rows, ids_in=4),
        lines(
            *warnings(report.hints, report.gaps),
            f"{report.clean:,} lack only trust: `memsieve baseline` accepts them." if report.clean else None,
        ),
    )


ACTIONS = (
    Action(
        name="scan",
        summary="Report what would be delivered, marked or withheld of a whole store.",
        input=ScanRequest,
        output=Report,
        handler=scan_store,
        permission="operate",
        route="/v1/scan",
        command=Command("scan", render, arguments=("upstream",), failed=lambda report: not report.complete),
    ),
)
