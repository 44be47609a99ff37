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
        cap(labels, client.max_trust), born_at, claims.expires_at, client.name, claims.source, claims.role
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
    record: Record, binding: str, user_id: str | None, provenance: Provenance, writer: str, at: float
) -> Record:
    """The record once a write that began `at` has stored a text under its id."""
    if max(record.deleted_at or 0, record.written_at or 0) > at:
        # A late result of a write that has been overtaken. What it says against the text still counts.
        if record.attested not in (None, binding):
            return replace(record, tainted_past=record.tainted_past or _is_untrusted(provenance))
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
        tainted_past=record.tainted_past or _is_untrusted(record.provenance),
        rejected=record.rejected if record.rejected == binding else None,
        deleted_at=None,
        deleted_linked=False,
    )


def amended(record: Record, client: Client, before: Claims, after: Claims, at: float) -> Record:
    """The record once a write has changed the metadata and left the text. Labels only ever go down."""
    record = restricted(record, lower(replace(before.labels, unreadable=False), after.labels))
    provenance = record.provenance
    needed = provenance.labels.source_trust if provenance.labels.source_trust == "trusted" else "known"
    if after.expires_at != before.expires_at and TRUST_RANK[client.max_trust] <= TRUST_RANK[needed]:
        expires_at = after.expires_at
    else:
        expires_at = earliest(provenance.expires_at, earliest(before.expires_at, after.expires_at))
    provenance = replace(provenance, expires_at=expires_at, source=provenance.source or before.source)
    return replace(record, provenance=provenance, touched_at=at, deleted_at=None, deleted_linked=False)


def restricted(record: Record, labels: Labels) -> Record:
    provenance = record.provenance
    return replace(
        record, provenance=replace(provenance, labels=lower(provenance.labels, restrictions(labels)))
    )


def _is_untrusted(provenance: Provenance) -> bool:
    return provenance.labels.source_trust == "untrusted"
