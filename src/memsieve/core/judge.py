"""From candidates to verdicts, and from a verdict to what a store's own response may show."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from memsieve.core.callers import Caller, Client, identify
from memsieve.core.claims import Claims, read_claims
from memsieve.core.facts import WITH_SECRET, Terms, weigh
from memsieve.core.labels import TRUST_RANK
from memsieve.core.model import STRICTNESS, Candidate, Decision, Delivery, Judgement, MemoryFacts, Mode
from memsieve.core.policy import Policy
from memsieve.core.records import Known

_ABSENT_REASONS = frozenset(("wrong_owner", "deleted"))


class TextFindings(Struct, frozen=True, gc=False):
    """What follows from a text alone."""

    digest: str
    # The same for texts that differ only in spacing.
    twin_digest: str
    # The facts that are true of it, such as `secret`.
    flags: tuple[str, ...] = ()
    secret_in_metadata: bool = False


Examine = Callable[[Candidate], TextFindings]


def binding_of(digest: str, owner: str) -> str:
    return f"{digest}:{owner}"


def judge(
    rows: Iterable[tuple[Candidate, Claims, Known]],
    examine: Examine,
    decide: Callable[[MemoryFacts], Decision],
    caller: Caller,
    terms: Terms,
    now: float,
    *,
    search: bool,
    want: int | None = None,
) -> list[Judgement]:
    """Judge rows in order, stopping once `want` of them can be delivered."""
    judgements: list[Judgement] = []
    by_id: dict[str, Judgement] = {}
    twins: dict[tuple[str, str], Judgement] = {}
    deliverable = 0

    def revise(judgement: Judgement, fact: str) -> None:
        nonlocal deliverable
        deliverable -= judgement.delivered != "none"
        setattr(judgement.facts, fact, True)
        judgement.decision = decide(judgement.facts)
        judgement.delivered = delivery_of(judgement, terms, search)
        deliverable += judgement.delivered != "none"

    for candidate, claims, known in rows:
        findings = examine(candidate)
        owner = claims.owner
        binding = binding_of(findings.digest, owner)
        if findings.secret_in_metadata:
            binding = WITH_SECRET + binding
        facts, born_at, expires_at = weigh(candidate, claims, binding, known, caller, terms, now)
        for flag in findings.flags + known.flags:
            setattr(facts, flag, True)
        judgement = Judgement(candidate, facts, decide(facts), findings.digest, binding, born_at, expires_at)
        judgement.delivered = delivery_of(judgement, terms, search)
        deliverable += judgement.delivered != "none"
        judgements.append(judgement)
        if not search:
            continue

        namesake = by_id.setdefault(candidate.id, judgement)
        if namesake.binding != binding:
            revise(namesake, "repeated_id")
            revise(judgement, "repeated_id")
        if candidate.kind != "message" and candidate.text and STRICTNESS[judgement.decision.verdict] <= 1:
            twin = twins.setdefault((findings.twin_digest, owner), judgement)
            if twin is not judgement:
                kept, dropped = sorted((twin, judgement), key=_caution)
                twins[findings.twin_digest, owner] = kept
                revise(dropped, "duplicate")
        if deliverable == want:
            break
    return judgements


def judge_alone(
    candidates: Sequence[Candidate],
    examine: Examine,
    policy: Policy,
    mode: Mode,
    context: dict[str, Any],
    now: float,
) -> list[Judgement]:
    """Judge one search result with nothing on record, taking each candidate's `vouched` at its word."""
    caller = identify(Client("test"), context)
    rows = ((candidate, read_claims(candidate), Known()) for candidate in candidates)
    return judge(rows, examine, policy.bind(mode, caller.context), caller, Terms(mode=mode), now, search=True)


def delivery_of(judgement: Judgement, terms: Terms, search: bool) -> Delivery:
    verdict = judgement.decision.verdict
    if verdict == "use_now":
        return "full"
    # An unchanged application has no separate section to keep untrusted words in.
    if judgement.facts.source_trust != "untrusted":
        if verdict == "inspect_before_use" and terms.delivers_inspect:
            return "marked"
        if verdict == "rehydrate":
            return "pointer"
    return "none" if search or not _ABSENT_REASONS.isdisjoint(judgement.decision.reasons) else "placeholder"


def delivery_in_prompt(judgements: Sequence[Judgement]) -> None:
    """Where the prompt is all that leaves, it alone says what was delivered."""
    by_verdict: dict[str, Delivery] = {
        "use_now": "full",
        "inspect_before_use": "marked",
        "rehydrate": "pointer",
    }
    for judgement in judgements:
        judgement.delivered = (
            by_verdict.get(judgement.decision.verdict, "none") if judgement.in_prompt else "none"
        )


def _caution(judgement: Judgement) -> tuple[int, int]:
    return STRICTNESS[judgement.decision.verdict], TRUST_RANK[judgement.facts.source_trust]
