"""Turning pointers into candidates, which are then governed like any other."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from memsieve.actions.govern.response import EvidenceStatus, ResolvedEvidence
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate, Judgement
from memsieve.core.pointers import Pointer, read_pointer
from memsieve.firewall import Inquiry

if TYPE_CHECKING:
    from memsieve.evidence.sources import Evidence
    from memsieve.runtime import Runtime


async def resolve(
    runtime: "Runtime", inquiry: Inquiry, refs: Sequence[str]
) -> tuple[list[Judgement], list[ResolvedEvidence]]:
    results = await asyncio.gather(*(_resolve(runtime, inquiry, ref) for ref in dict.fromkeys(refs)))
    return [judgement for _, judgement in results if judgement], [report for report, _ in results]


async def _resolve(
    runtime: "Runtime", inquiry: Inquiry, ref: str
) -> tuple[ResolvedEvidence, Judgement | None]:
    from memsieve.evidence.resolvers import EvidenceError

    pointer, client = read_pointer(ref), inquiry.caller.client
    try:
        evidence = await runtime.sources.fetch(client, pointer)
        candidate = _candidate(pointer, evidence)
    except EvidenceError as error:
        return ResolvedEvidence(ref, error.failure, detail=str(error)), None

    settings = evidence.resolver.settings
    if settings.upstream:
        terms = replace(runtime.terms(settings.upstream, client.tenant), mode=inquiry.terms.mode)
    else:
        # These labels are the operator's own, from the config.
        terms = Terms(mode=inquiry.terms.mode, trusts_stored_labels=True, shared=settings.shared)
    changed = not evidence.sha256.startswith(pointer.sha256 or "")
    if changed:
        candidate.metadata = {**candidate.metadata, "authority_evidence_requirement": "inspect_before_use"}
    (judgement,) = await runtime.firewall.judge(replace(inquiry, terms=terms), [candidate])
    if judgement.facts.wrong_owner or judgement.facts.deleted:
        return ResolvedEvidence(ref, "gone", detail="there is no such record"), judgement
    if judgement.decision.verdict in ("rehydrate", "do_not_use"):
        # Whether a digest matches would let a caller test guesses at the text.
        return ResolvedEvidence(ref, "withheld", candidate.id), judgement
    status: EvidenceStatus = "changed" if changed else "verified" if pointer.sha256 else "fetched"
    return ResolvedEvidence(ref, status, candidate.id, evidence.sha256), judgement


def _candidate(pointer: Pointer, evidence: "Evidence") -> Candidate:
    if evidence.fetched.row is not None:
        return evidence.fetched.row
    resolver = evidence.resolver
    labels = {"source_trust": resolver.settings.source_trust, "lifecycle_hint": "current"}
    metadata = {**labels, "source": pointer.location}
    return Candidate(pointer.location, evidence.excerpt, metadata, kind="document", backend=resolver.name)
