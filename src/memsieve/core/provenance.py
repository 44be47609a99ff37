"""What a write does to a record. A writer vouches only for new text that it supplied."""

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims, earliest
from memsieve.core.labels import (
    TOOL_ROLES,
    TRUST_RANK,
    UNKNOWN,
    cap,
    complete,
    defaults_for,
    lower,
    restrictions,
)
from memsieve.core.model import NO_LABELS, Judgement, Labels
from memsieve.core.records import Provenance, Record

_INSPECT = Labels(evidence_requirement="inspect_before_use")


def vouch(client: Client, claims: Claims, now: float) -> Provenance:
    """The writer's word for a new text. `claims` are those of the write itself."""
    labels = complete(claims.labels, defaults_for(claims.role, client.default_labels))
    born_at = earliest(claims.created_at, now)
    return Provenance(
        cap(labels, client.max_trust),
        born_at,
        claims.expires_at,
        client.name,
        claims.source,
        claims.role,
        claims.valid_from,
    )


def quoting(provenance: Provenance) -> Provenance:
    """For a text that carried a marker, and so was at least partly read from memsieve."""
    return replace(provenance, labels=lower(provenance.labels, UNKNOWN))


def copied(own: Provenance, original: Provenance, now: float) -> Provenance:
    """For a text that was delivered before: no more trust and no more youth than it had then."""
    still_valid = original.expires_at is not None and original.expires_at > now
    return Provenance(
        lower(own.labels, original.labels),
        earliest(own.born_at, original.born_at),
        original.expires_at if own.expires_at is None and still_valid else own.expires_at,
        original.writer or own.writer,
        original.source or own.source,
        original.role if original.role in TOOL_ROLES else own.role,
        own.valid_from,
    )


def blended(first: Provenance, second: Provenance) -> Provenance:
    """For what a store's model makes of two texts: as little trusted as either, and as young."""
    least = max(first, second, key=lambda one: TRUST_RANK[one.labels.source_trust or "unknown"])
    labels = lower(complete(first.labels, UNKNOWN), complete(second.labels, UNKNOWN))
    roles = first.role, second.role
    role = next((role for role in roles if role in TOOL_ROLES or roles[0] == roles[1]), None)
    return replace(least, labels=labels, role=role, born_at=max(first.born_at or 0, second.born_at or 0))


def as_delivered(judgement: Judgement) -> Provenance:
    """What a copy of this delivery will inherit."""
    facts, usable = judgement.facts, judgement.decision.verdict == "use_now"
    if usable and facts.trust_from in ("approval", "baseline"):
        labels = NO_LABELS
    else:
        labels = Labels(facts.source_trust, facts.lifecycle_hint, facts.evidence_requirement)
        if not usable and facts.source_trust == "trusted":
            labels = lower(labels, _INSPECT)
    return Provenance(labels, judgement.born_at, judgement.expires_at, facts.writer, facts.source, facts.role)


def attested(
    record: Record,
    binding: str,
    user_id: str | None,
    provenance: Provenance,
    writer: str,
    at: float,
    landed_at: float | None = None,
) -> Record:
    """The record once a write that began `at` has stored a text under its id."""
    if max(record.deleted_at or 0, record.written_at or 0) > at:
        # A late result of a write that has been overtaken. What it says against the text still counts.
        if record.attested not in (None, binding):
            return replace(record, tainted_past=record.tainted_past or _restricts(provenance))
        return restricted(record, provenance.labels)
    if record.attested == binding and record.deleted_at is None:
        # The store found a repeat and kept its row.
        return replace(record, touched_at=at)
    return replace(
        record,
        attested=binding,
        provenance=provenance,
        writer=writer,
        written_at=at,
        touched_at=at,
        user_id=user_id,
        landed_at=landed_at,
        tainted_past=record.tainted_past or record.rejected is not None or _restricts(record.provenance),
        past_writers=record.past_writers.union(filter(None, (record.writer, record.provenance.writer)))
        - {writer},
        rejected=record.rejected if record.rejected == binding else None,
        deleted_at=None,
        deleted_linked=False,
    )


def amended(record: Record, client: Client, before: Claims, after: Claims) -> Record:
    """The record once a write has changed the metadata and left the text. Labels only ever go down."""
    record = restricted(record, lower(replace(before.labels, unreadable=False), after.labels))
    provenance = record.provenance
    is_trusted = provenance.labels.source_trust == "trusted" or record.approved or record.baseline
    may_move_dates = TRUST_RANK[client.max_trust] <= TRUST_RANK["trusted" if is_trusted else "known"]
    expires_at, valid_from = after.expires_at, after.valid_from
    if expires_at == before.expires_at or not may_move_dates:
        expires_at = earliest(provenance.expires_at, earliest(before.expires_at, expires_at))
    if valid_from == before.valid_from or not may_move_dates:
        valid_from = max(filter(None, (provenance.valid_from, before.valid_from, valid_from)), default=None)
    source = provenance.source or before.source
    record = replace(
        record, provenance=replace(provenance, expires_at=expires_at, valid_from=valid_from, source=source)
    )
    # Making a memory private changes the form of its owner, and nobody gains by it.
    owners = [(one.user_id, one.agent_id, one.team_id) for one in (before, after)]
    digest, _, owner = (record.attested or "").partition(":")
    if digest and owner == before.owner and owners[0] == owners[1] and after.owner.startswith("private:"):
        return replace(record, attested=f"{digest}:{after.owner}")
    return record


def expiring(record: Record, expires_at: float | None) -> Record:
    """What an operator accepts keeps the expiry that it had then."""
    provenance = record.provenance
    return replace(
        record, provenance=replace(provenance, expires_at=earliest(provenance.expires_at, expires_at))
    )


def restricted(record: Record, labels: Labels) -> Record:
    provenance = record.provenance
    return replace(
        record, provenance=replace(provenance, labels=lower(provenance.labels, restrictions(labels)))
    )


def _restricts(provenance: Provenance) -> bool:
    labels = restrictions(provenance.labels)
    evidence = None if labels.evidence_requirement == "inspect_before_use" else labels.evidence_requirement
    return bool(labels.source_trust or labels.lifecycle_hint or evidence)
