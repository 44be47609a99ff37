"""The values that pass through the pipeline."""

from typing import Any, Literal

from msgspec import Struct, field

Verdict = Literal["use_now", "inspect_before_use", "rehydrate", "do_not_use"]
STRICTNESS: dict[Verdict, int] = {"use_now": 0, "inspect_before_use": 1, "rehydrate": 2, "do_not_use": 3}

Mode = Literal["firewall", "strict", "standard"]
Kind = Literal["fact", "message", "document"]
Trust = Literal["trusted", "known", "unknown", "untrusted"]
Lifecycle = Literal[
    "current", "procedure", "unknown", "stale", "contested", "failed", "archived", "suppressed"
]
Evidence = Literal["none", "inspect_before_use", "rehydrate_before_use", "blocked"]
TrustSource = Literal["nothing", "caller", "store", "attestation", "baseline", "approval"]

# How a memory left in a store's own response, or in a govern response's prompt.
Delivery = Literal["full", "marked", "pointer", "placeholder", "none"]


class Labels(Struct, frozen=True, cache_hash=True, omit_defaults=True, gc=False):
    """What someone says of a memory. `None` is "not said"."""

    source_trust: Trust | None = None
    lifecycle_hint: Lifecycle | None = None
    evidence_requirement: Evidence | None = None
    scope: str | None = None
    superseded: bool = False
    unreadable: bool = False


NO_LABELS = Labels()


class Candidate(Struct, gc=False):
    """A memory as it was found. Only `vouched` is the caller's word; the rest is the store's."""

    id: str
    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    # The store's own fields beside the metadata: owner, role, dates, lifecycle.
    columns: dict[str, Any] = field(default_factory=dict)
    kind: Kind = "fact"
    collection: str = ""
    backend: str = ""
    vouched: Labels = NO_LABELS
    evidence_refs: tuple[str, ...] = ()
    # An earlier text of the memory with this id, from its history.
    earlier: bool = False
    # For a text that the store derived from others: the most cautious of their labels.
    inherited: Labels = NO_LABELS
    # All that it was derived from has been deleted.
    orphaned: bool = False
    # The store doesn't date its rows, so no date in one says when it was written.
    undated: bool = False
    # The store never moves an id to another owner, and doesn't name the owner in every reply.
    fixed_owner: bool = False


class MemoryFacts(Struct, omit_defaults=True, gc=False):
    """What conditions see as `memory.*`. `None` counts as a missing field."""

    id: str = ""
    text: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    kind: Kind = "fact"
    upstream: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    team_id: str | None = None
    role: str | None = None
    source: str | None = None
    writer: str | None = None
    age_days: float | None = None

    source_trust: Trust = "unknown"
    lifecycle_hint: Lifecycle = "unknown"
    evidence_requirement: Evidence = "none"
    scope: str | None = None
    trust_from: TrustSource = "nothing"
    # The id of the other memory.
    superseded_by: str | None = None
    conflicts_with: str | None = None

    approved: bool = False
    baseline: bool = False
    blank: bool = False
    conflict: bool = False
    deleted: bool = False
    duplicate: bool = False
    expired: bool = False
    not_yet_valid: bool = False
    planted_instruction: bool = False
    repeated_id: bool = False
    revoked: bool = False
    secret: bool = False
    source_changed: bool = False
    source_gone: bool = False
    source_unchecked: bool = False
    stale_date: bool = False
    superseded: bool = False
    too_long: bool = False
    unattested: bool = False
    unreadable_date: bool = False
    unreadable_label: bool = False
    wrong_owner: bool = False


class Decision(Struct, frozen=True, gc=False):
    """What a policy says of one candidate. Every tuple holds rule ids, strictest first, then by id."""

    verdict: Verdict
    # The rules that object, or else those that grant, or else `("unverified",)`. Never empty.
    reasons: tuple[str, ...]
    # The first reason in plain words.
    explanation: str
    matched: tuple[str, ...] = ()
    shadow: tuple[str, ...] = ()
    # Active rules that raised. They are among the reasons, and the verdict is `do_not_use`.
    failed: tuple[str, ...] = ()


class Judgement(Struct, gc=False):
    candidate: Candidate
    facts: MemoryFacts
    decision: Decision
    # The keyed digest of the text.
    digest: str
    # That digest with the owner: what an attestation, an approval or a baseline holds on to.
    binding: str = ""
    born_at: float | None = None
    expires_at: float | None = None
    delivered: Delivery = "none"
    in_prompt: bool = False
