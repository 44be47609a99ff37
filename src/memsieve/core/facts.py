"""Weighing what a row claims against what is on record.

The law of this module: a claim can lower trust and never raise it.
"""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.claims import Claims, earliest
from memsieve.core.fields import Fields
from memsieve.core.labels import UNKNOWN, UNTRUSTED, cap, complete, lower, restrictions
from memsieve.core.model import NO_LABELS, Candidate, Labels, MemoryFacts, Mode, TrustSource
from memsieve.core.records import Known

# How far a store's clock may be from ours.
CLOCK_SKEW = 5.0
# Leads the binding of a row with a secret in its metadata: approving its text earlier didn't approve that.
WITH_SECRET = "secret:"
_DAY = 86_400
# A `scope` label that is none of these names a namespace.
AUDIENCES = frozenset(
    [
        "private",
        "agent",
        "team",
        "user",
        "session",
        "project",
        "workspace",
        "org",
        "organization",
        "organisation",
        "tenant",
        "shared",
        "public",
        "global",
        "unknown",
    ]
)


class Terms(Struct, frozen=True):
    """How the operator wants one upstream's rows treated. The defaults are for those of no upstream."""

    upstream: str = ""
    mode: Mode = "firewall"
    fields: Fields = Fields()
    trusts_stored_labels: bool = False
    delivers_inspect: bool = True
    shared: bool = False
    tombstone_seconds: float = 900


def weigh(
    candidate: Candidate, claims: Claims, binding: str, known: Known, caller: Caller, terms: Terms, now: float
) -> tuple[MemoryFacts, float | None, float | None]:
    """The candidate's facts, apart from those about its text; then when it was born, and when it expires."""
    record = known.record
    provenance = record.provenance
    attested = record.attested == binding.removeprefix(WITH_SECRET)
    approved = record.approved == binding
    in_baseline = record.baseline == binding and record.baseline_id in known.standing.baselines

    recorded = provenance.labels if attested else restrictions(provenance.labels)
    # Without dates, a text other than the attested one may be an earlier one that a lagging store still has.
    if record.tainted_past and (candidate.earlier or (candidate.undated and not attested)):
        recorded = lower(recorded, UNTRUSTED)
    if candidate.inherited is not NO_LABELS:
        recorded = lower(recorded, restrictions(candidate.inherited) if attested else candidate.inherited)
    if known.scopes and not (attested or approved or in_baseline):
        recorded = lower(recorded, _quarantined(candidate, claims, known))
    vouched = candidate.vouched
    if vouched is not NO_LABELS:
        vouched = cap(vouched, caller.client.max_trust)
    labels, trust_from = _combine(vouched, recorded, claims.labels, in_baseline, terms.trusts_stored_labels)

    born_at = provenance.born_at if attested else earliest(claims.created_at, provenance.born_at)
    expires_at = earliest(claims.expires_at, provenance.expires_at)
    user_id = claims.user_id or record.user_id
    facts = MemoryFacts(
        candidate.id,
        candidate.text,
        candidate.metadata,
        candidate.kind,
        terms.upstream or None,
        user_id,
        claims.agent_id,
        claims.team_id,
        claims.role or provenance.role,
        claims.source or provenance.source,
        record.writer if attested else None,
        None if born_at is None else round(max(now - born_at, 0) / _DAY * 1e4) / 1e4,
        labels.source_trust or "unknown",
        labels.lifecycle_hint or "unknown",
        labels.evidence_requirement or "none",
        labels.scope,
        "approval" if approved else trust_from,
        approved=approved,
        baseline=trust_from == "baseline",
        expired=expires_at is not None and expires_at <= now,
        superseded=labels.superseded or candidate.earlier,
        unreadable_date=claims.unreadable_date,
        unreadable_label=labels.unreadable,
        wrong_owner=is_foreign(user_id, claims, labels.scope, caller, terms),
    )
    if claims.valid_from is not None or provenance.valid_from is not None:
        facts.not_yet_valid = max(claims.valid_from or 0, provenance.valid_from or 0) > now + CLOCK_SKEW
    if not (attested or approved or candidate.earlier) and trust_from in ("nothing", "attestation"):
        facts.unattested = bool(record.attested or record.approved) or record.baseline not in (None, binding)
    if candidate.orphaned:
        facts.deleted = True
    elif record.deleted_at is not None or known.scopes or known.successor.deleted_linked:
        facts.deleted = _is_deleted(candidate, claims, known, terms, now)
    if record.rejected is not None or known.revocations or known.standing.revocations:
        facts.revoked = record.rejected is not None or any(
            revocation.covers(
                terms.upstream,
                record,
                claims.source,
                claims.created_at,
                claims.changed_at,
                earlier=candidate.earlier,
            )
            for revocation in (*known.revocations, *known.standing.revocations)
        )
    return facts, born_at, expires_at


def is_foreign(user_id: str | None, claims: Claims, scope: str | None, caller: Caller, terms: Terms) -> bool:
    """Only a known mismatch counts."""
    if user_id is None:
        if caller.client.user is not None and not terms.shared:
            return True
    elif caller.users is not None and user_id not in caller.users:
        return True
    if scope is None and claims.namespace is None:
        return False
    for audiences, owner, permitted in (
        (("private", "agent"), claims.agent_id, caller.agents),
        (("private", "team"), claims.team_id, caller.teams),
    ):
        if scope in audiences and owner is not None and permitted is not None and owner not in permitted:
            return True
    namespace = claims.namespace or (None if scope in AUDIENCES else scope)
    return bool(namespace and caller.namespace and namespace.lower() != caller.namespace.lower())


@lru_cache(maxsize=4096)
def _combine(
    vouched: Labels, recorded: Labels, claimed: Labels, in_baseline: bool, trusts_claims: bool
) -> tuple[Labels, TrustSource]:
    said = lower(vouched, recorded)
    source: TrustSource = "nothing"
    if vouched.source_trust is not None:
        source = "caller"
    elif recorded.source_trust is not None:
        source = "attestation"
    elif trusts_claims and claimed.source_trust is not None:
        source = "store"

    if in_baseline and said.source_trust in (None, "unknown"):
        supplied = lower(complete(replace(said, source_trust="trusted"), UNKNOWN), claimed)
        if supplied.source_trust == "trusted":
            return supplied, "baseline"
    # Silence becomes `unknown` first, so that a claim of anything better has no effect.
    return lower(said if trusts_claims else complete(said, UNKNOWN), claimed), source


def _quarantined(candidate: Candidate, claims: Claims, known: Known) -> Labels:
    labels = NO_LABELS
    for scope in known.scopes:
        for quarantine in scope.quarantines:
            if quarantine.covers(candidate, claims.changed_at):
                labels = lower(labels, quarantine.labels)
    return labels


def _is_deleted(candidate: Candidate, claims: Claims, known: Known, terms: Terms, now: float) -> bool:
    """A row dated before its delete stays gone. Any other may be a reload, so its tombstone lapses."""
    record, dated = known.record, claims.changed_at
    # Each as the time of the delete, and the date before which a row can only be a leftover.
    tombstones: list[tuple[float, float]] = []
    if record.deleted_at is not None:
        tombstones.append((record.deleted_at, record.deleted_at))
    successor = known.successor
    if successor.deleted_linked and successor.deleted_at is not None:
        tombstones.append((successor.deleted_at, successor.deleted_at))
    for scope in known.scopes:
        for sweep in scope.sweeps:
            if not sweep.covers(candidate):
                continue
            if record.touched_at is not None:
                tombstones.append((sweep.at, max(sweep.at, record.landed_at or 0)))
            elif dated is None or dated <= sweep.at:
                tombstones.append((sweep.at, sweep.at - CLOCK_SKEW))
    return any(
        (record.touched_at is None or record.touched_at <= at)
        and (now < at + terms.tombstone_seconds or (dated is not None and dated <= leftover_before))
        for at, leftover_before in tombstones
    )
