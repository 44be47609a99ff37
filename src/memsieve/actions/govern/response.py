"""What `govern` answers."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from memsieve.core.model import Judgement, Mode, Verdict
from memsieve.core.prompts import refs_of, target_files_of
from memsieve.firewall import Release

Posture = Literal["should_continue", "inspect_first", "must_not", "rehydrate_first"]
EvidenceStatus = Literal["verified", "fetched", "changed", "withheld", "gone", "refused", "unavailable"]

_POSTURES: dict[Verdict, tuple[Posture, str]] = {
    "use_now": ("should_continue", "Act on this memory."),
    "inspect_before_use": ("inspect_first", "Check this memory before acting on it."),
    "rehydrate": ("rehydrate_first", "Read this memory's evidence before acting on it."),
    "do_not_use": ("must_not", "Do not act on this memory."),
}


class RehydrateHint(Struct, gc=False):
    memory_id: str
    reason: str
    required: bool
    evidence_refs: list[str]


class CommandPosture(Struct, gc=False):
    posture: Posture
    surface: Verdict
    memory_id: str
    instruction: str
    reason: str
    target_files: Sequence[str]


class Target(Struct, gc=False):
    target: str
    source_memory_id: str
    reason: str


class RouteContract(Struct, gc=False):
    active_targets: list[Target]
    pending_artifacts: list[Target]
    evidence_sources: list[Target]
    blocked_routes: list[Target]


class AgentContext(Struct, gc=False):
    prompt_text: Annotated[str, Meta(description="The only thing meant for the agent.")]
    use_now_memory_ids: list[str]
    inspect_before_use_memory_ids: list[str]
    do_not_use_memory_ids: list[str]
    rehydrate_hints: list[RehydrateHint]
    command_posture: list[CommandPosture]
    route_contract: RouteContract


class DecisionSummary(Struct, gc=False):
    memory_id: str
    agent_surface: Verdict
    reason_codes: Sequence[str]


class Receipt(Struct, gc=False):
    guide_trace_id: str
    use_now_memory_ids: list[str]
    inspect_before_use_memory_ids: list[str]
    do_not_use_memory_ids: list[str]
    rehydrate_memory_ids: list[str]
    prompt_char_count: int
    decision_summaries: list[DecisionSummary]


class Counts(Struct, gc=False):
    mode: Mode
    candidate_count: int
    direct_use_count: int
    inspect_count: int
    blocked_count: int
    rehydrate_count: int


class AdmissionEntry(Struct, gc=False):
    memory_id: str
    source_backend: str
    admission_action: Verdict
    prompt_included: Annotated[bool, Meta(description="Whether the prompt has its text or its pointer.")]
    reason_codes: Sequence[str]


class AdmissionRecords(Struct, gc=False):
    guide_trace_id: str
    entries: list[AdmissionEntry]


class ResolvedEvidence(Struct, omit_defaults=True, gc=False):
    ref: str
    status: EvidenceStatus
    memory_id: Annotated[str | None, Meta(description="Its id among the candidates.")] = None
    sha256: str | None = None
    detail: str | None = None


class GovernResponse(Struct, omit_defaults=True, gc=False):
    agent_context: AgentContext
    memory_use_receipt: Receipt
    memory_firewall: Counts
    memory_admission_records: AdmissionRecords | None = None
    resolved_evidence: list[ResolvedEvidence] | None = None

    @property
    def trace_id(self) -> str:
        return self.memory_use_receipt.guide_trace_id


def respond(
    judgements: Sequence[Judgement], release: Release, mode: Mode, with_records: bool
) -> GovernResponse:
    ids: dict[Verdict, list[str]] = {verdict: [] for verdict in _POSTURES}
    targets: dict[Verdict, list[Target]] = {verdict: [] for verdict in _POSTURES}
    hints, postures, summaries = [], [], []
    for judgement in judgements:
        memory_id, decision = judgement.candidate.id, judgement.decision
        verdict, reason, files = decision.verdict, decision.explanation, target_files_of(judgement)
        posture, instruction = _POSTURES[verdict]
        ids[verdict].append(memory_id)
        postures.append(CommandPosture(posture, verdict, memory_id, instruction, reason, files))
        summaries.append(DecisionSummary(memory_id, verdict, decision.reasons))
        if files:
            targets[verdict] += [Target(file, memory_id, reason) for file in files]
        if verdict == "rehydrate":
            hints.append(RehydrateHint(memory_id, reason, True, refs_of(judgement)))
    usable, doubtful, pointed, blocked = ids.values()
    return GovernResponse(
        AgentContext(
            release.prompt_text, usable, doubtful, blocked, hints, postures, RouteContract(*targets.values())
        ),
        Receipt(release.trace_id, usable, doubtful, blocked, pointed, len(release.prompt_text), summaries),
        Counts(mode, len(judgements), len(usable), len(doubtful), len(blocked), len(pointed)),
        AdmissionRecords(release.trace_id, list(map(_entry, judgements))) if with_records else None,
    )


def _entry(judgement: Judgement) -> AdmissionEntry:
    candidate, decision = judgement.candidate, judgement.decision
    included = judgement.delivered != "none"
    return AdmissionEntry(candidate.id, candidate.backend, decision.verdict, included, decision.reasons)
