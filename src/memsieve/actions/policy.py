"""`policy check` and `policy test`."""

from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct
from rich.console import Group, RenderableType

from memsieve.actions.display import plain
from memsieve.actions.registry import Action, Call, Command, FileText, Input
from memsieve.core.callers import Client, identify
from memsieve.core.claims import read_claims
from memsieve.core.dates import read_instant
from memsieve.core.documents import convert, describe, parse_yaml, refusal, suggest
from memsieve.core.errors import CallerError, Issue, PolicyError
from memsieve.core.facts import Terms
from memsieve.core.judge import delivery_of, judge_alone
from memsieve.core.model import Candidate, Evidence, Judgement, Kind, Labels, Lifecycle, Mode, Trust, Verdict
from memsieve.core.policy import Policy, compile_policy
from memsieve.core.rules import UNVERIFIED
from memsieve.core.succession import Note, Objection, dates_of, may_displace, object_to, rank_of, settle

if TYPE_CHECKING:
    from memsieve.examiner import Examiner
    from memsieve.outdating.readings import Readings


class Check(Input):
    policy: Annotated[str | None, Meta(description="A policy. By default, the configured one.")] = None


class RunCases(Check, kw_only=True):
    cases: Annotated[str, Meta(description="Test cases in YAML.")]


class Checked(Struct):
    ok: bool
    digest: str | None = None
    rules: int = 0
    errors: tuple[Issue, ...] = ()
    warnings: tuple[Issue, ...] = ()


class CaseResult(Struct):
    name: str
    line: int | None
    verdict: Verdict
    reasons: tuple[str, ...]
    problems: list[str]


class Tested(Struct):
    ok: bool
    cases: list[CaseResult]


class _Memory(Struct, forbid_unknown_fields=True):
    id: str = ""
    text: str = "A memory."
    metadata: dict[str, Any] = {}
    kind: Kind = "fact"
    source_trust: Trust | None = None
    lifecycle_hint: Lifecycle | None = None
    evidence_requirement: Evidence | None = None
    scope: str | None = None
    # What would come from memsieve's own settings and records.
    upstream: str | None = None
    writer: str | None = None
    approved: bool = False


class _Case(Struct, forbid_unknown_fields=True):
    name: str
    memory: _Memory
    expect: Verdict
    # Other memories in the same result, which may supersede it or conflict with it.
    beside: list[_Memory] = []
    mode: Mode = "firewall"
    context: dict[str, Any] = {}
    reasons: list[str] = []
    shadow: list[str] | None = None


class _Cases(Struct, forbid_unknown_fields=True):
    now: str
    cases: Annotated[list[_Case], Meta(min_length=1)]


async def check(call: Call, request: Check) -> Checked:
    try:
        policy = _policy_of(call, request)
    except PolicyError as error:
        if not error.issues:
            raise
        return Checked(False, errors=error.issues)
    return Checked(True, policy.digest, len(policy.rules), warnings=policy.warnings)


async def run_cases(call: Call, request: RunCases) -> Tested:
    from memsieve.examiner import Examiner
    from memsieve.outdating.readings import Readings

    policy = _policy_of(call, request)
    document = parse_yaml(request.cases, CallerError)
    written = convert(document, _Cases, CallerError)
    now = read_instant(written.now)
    names = {UNVERIFIED, *(rule.id for rule in policy.rules)}
    issues = [
        document.issue(("cases", index, key, position), "no rule has this id", suggest(name, names))
        for index, case in enumerate(written.cases)
        for key in ("reasons", "shadow")
        for position, name in enumerate(getattr(case, key) or ())
        if name not in names
    ]
    if now is None:
        issues.append(document.issue(("now",), "not an unambiguous date", "write 2026-01-31T12:00:00Z"))
    if issues or now is None:
        raise refusal(CallerError, issues)
    # Nothing is stored, so a text can be its own digest.
    examiner = Examiner(str, call.settings.limits.text_chars)
    readings = Readings(lambda text: sha256(text.encode(errors="replace")).hexdigest(), call.settings.updates)
    results = [
        _run(case, document.line(("cases", index)), policy, examiner, readings, now)
        for index, case in enumerate(written.cases)
    ]
    return Tested(not any(result.problems for result in results), results)


def _policy_of(call: Call, request: Check) -> Policy:
    from memsieve.policy_file import PolicyFile

    return (
        PolicyFile(call.settings.policy).load() if request.policy is None else compile_policy(request.policy)
    )


def _run(
    case: _Case, line: int | None, policy: Policy, examiner: "Examiner", readings: "Readings", now: float
) -> CaseResult:
    memories = [case.memory, *case.beside]
    candidates = [_candidate(memory, position) for position, memory in enumerate(memories)]
    judgements = judge_alone(candidates, examiner.examine, policy, case.mode, case.context, now)
    decide = policy.bind(case.mode, identify(Client("test"), case.context).context)
    for memory, judgement in zip(memories, judgements, strict=True):
        facts = judgement.facts
        facts.upstream, facts.writer, facts.approved = memory.upstream, memory.writer, memory.approved
        if memory.approved:
            facts.trust_from = "approval"
        judgement.decision = decide(facts)
        judgement.delivered = delivery_of(judgement, Terms(mode=case.mode), search=True)
    object_to(judgements[0], _outdate(judgements, readings, now), decide)
    decision = judgements[0].decision

    problems = [f"expected {case.expect}"] if decision.verdict != case.expect else []
    problems += [f"expected the reason {name}" for name in case.reasons if name not in decision.reasons]
    if case.shadow is not None and set(case.shadow) != set(decision.shadow):
        problems.append(f"the shadow rules that match are [{', '.join(decision.shadow)}]")
    return CaseResult(case.name, line, decision.verdict, decision.reasons, problems)


def _candidate(memory: _Memory, position: int) -> Candidate:
    labels = Labels(memory.source_trust, memory.lifecycle_hint, memory.evidence_requirement, memory.scope)
    name = memory.id or (f"beside-{position}" if position else "memory")
    return Candidate(name, memory.text, memory.metadata, kind=memory.kind, vouched=labels)


def _outdate(judgements: list[Judgement], readings: "Readings", now: float) -> Objection | None:
    """Set each one's `stale_date`, and find what the others have against the first."""
    from memsieve.outdating.readings import circle_of, owner_of

    notes = []
    for judgement in judgements:
        candidate, facts = judgement.candidate, judgement.facts
        if candidate.kind != "fact" or facts.wrong_owner or facts.too_long:
            notes.append(Note(candidate.id, ()))
            continue
        claims = read_claims(candidate)
        circle = f"{owner_of(claims)}\0{circle_of(candidate, claims)}"
        reading = readings.read(candidate.text, judgement.digest, circle, readings.declared(candidate))
        days = reading.shelf_life_days
        facts.stale_date = days is not None and (facts.age_days or 0) > days
        dates = dates_of(judgement.born_at, claims.changed_at, False, now)
        notes.append(Note(candidate.id, reading.statements, rank_of(facts), may_displace(judgement), *dates))
    return settle(notes).get(0)


def render_check(result: Checked) -> RenderableType:
    lines = [plain(f"error: {describe(issue)}", "red") for issue in result.errors]
    lines += [plain(f"warning: {describe(issue)}", "yellow") for issue in result.warnings]
    good = f"The policy is valid: {result.rules:,} rules with the built-in ones, digest {result.digest}."
    return Group(*lines, plain(good if result.ok else "The policy is refused.", "bold"))


def render_cases(result: Tested) -> RenderableType:
    lines = []
    for case in result.cases:
        got = f"{case.verdict} ({', '.join(case.reasons)})"
        if case.problems:
            lines.append(
                plain(f"FAIL {case.name}, line {case.line}: {got}; {'; '.join(case.problems)}", "red")
            )
        else:
            lines.append(plain(f"ok {case.name}: {got}"))
    failed = sum(bool(case.problems) for case in result.cases)
    return Group(*lines, plain(f"{len(result.cases) - failed:,} passed, {failed:,} failed", "bold"))


ACTIONS = (
    Action(
        name="policy_check",
        summary="Name every mistake in a policy, and warn of rules that a writer could steer.",
        input=Check,
        output=Checked,
        handler=check,
        permission="operate",
        route="/v1/policy/check",
        command=Command(
            "policy check",
            render_check,
            arguments=("policy",),
            files=(FileText("policy"),),
            failed=lambda result: not result.ok,
            needs="settings",
        ),
    ),
    Action(
        name="policy_test",
        summary="Run test cases against a policy, with a fixed clock.",
        input=RunCases,
        output=Tested,
        handler=run_cases,
        permission="operate",
        route="/v1/policy/test",
        command=Command(
            "policy test",
            render_cases,
            arguments=("cases",),
            files=(FileText("cases"), FileText("policy")),
            failed=lambda result: not result.ok,
            needs="settings",
        ),
    ),
)
