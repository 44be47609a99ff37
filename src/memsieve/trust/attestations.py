"""Recording writes: before they are forwarded, and once the store has said what it kept."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims
from memsieve.core.facts import CLOCK_SKEW
from memsieve.core.judge import binding_of
from memsieve.core.labels import lower, restrictions
from memsieve.core.model import NO_LABELS, Candidate
from memsieve.core.provenance import amended, attested, blended, copied, quoting, restricted, vouch
from memsieve.core.records import (
    NO_RECORD,
    Provenance,
    Quarantine,
    Record,
    ScopeRecord,
    Stored,
    record_name,
    scope_name,
    scope_of,
)
from memsieve.keys import Keys
from memsieve.trust.records import MEMORIES, SCOPES, Records, Table
from memsieve.trust.sightings import Sightings

# How long after a write its rows may still appear.
_QUARANTINE_SECONDS = 3600
_ANY_TIME = 1e18
# A scope's record is read on every retrieval, so past this many its oldest quarantines are merged.
_QUARANTINES_KEPT = 200


class Draft(NamedTuple):
    """A text that a write supplies, as the row that it would become."""

    candidate: Candidate
    # What the write itself says, and what the whole row will say.
    said: Claims
    claims: Claims
    had_marker: bool = False


class Write(Stored, frozen=True):
    """A write under way. It holds no text."""

    id: str
    upstream: str
    writer: str
    started_at: float
    # Of each text that was supplied, by its digest; and of any other text that the store makes of them.
    supplied: dict[str, Provenance]
    derived: Provenance
    # The owner that its rows will have, or `None` if the store chooses.
    owner: str | None = None
    user_id: str | None = None
    collection: str = ""
    quarantined: tuple[str, ...] = ()
    # The store's names for the work that it has put off.
    tickets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return pending_name(self.upstream, self.tickets[0] if self.tickets else self.id)


class Kept(NamedTuple):
    """A row that a write left in the store."""

    memory_id: str
    text: str
    owner: str
    user_id: str | None


PENDING = Table("pending", Write)


def pending_name(upstream: str, ticket: str) -> str:
    return f"{upstream}:{ticket}"


class Attestations:
    def __init__(self, records: Records, sightings: Sightings, keys: Keys) -> None:
        self._records = records
        self._sightings = sightings
        self._keys = keys

    async def begin(
        self,
        client: Client,
        upstream: str,
        drafts: Sequence[Draft],
        *,
        one_owner: bool = True,
        quarantine: bool = True,
    ) -> Write:
        """Settle what the writer may vouch for. All the drafts have the same metadata and owner."""
        now, first = time.time(), drafts[0]
        texts = [draft.candidate.text for draft in drafts]
        originals = await self._sightings.originals(client.tenant, first.claims.user_id, texts)
        supplied: dict[str, Provenance] = {}
        for draft, original in zip(drafts, originals, strict=True):
            provenance = vouch(client, draft.said, now)
            if draft.had_marker:
                provenance = quoting(provenance)
            if original is not None:
                provenance = copied(provenance, original.provenance, now)
            digest = self._keys.digest(draft.candidate.text)
            supplied[digest] = blended(supplied[digest], provenance) if digest in supplied else provenance
        write = Write(
            secrets.token_hex(12),
            upstream,
            client.name,
            now,
            supplied,
            reduce(blended, supplied.values()),
            first.claims.owner if one_owner else None,
            first.claims.user_id,
            first.candidate.collection,
        )
        return await self._quarantine(client.tenant, write, first) if quarantine else write

    async def defer(self, tenant: str, write: Write) -> None:
        """Keep a write whose result comes later, so that any worker can finish it."""
        await self._records.update(tenant, PENDING, {write.name: lambda _: write})

    async def attest(self, tenant: str, write: Write, rows: Sequence[Kept]) -> None:
        digests = [self._keys.digest(row.text) for row in rows]
        rewritten = [
            row.text for row, digest in zip(rows, digests, strict=True) if digest not in write.supplied
        ]
        originals = dict(
            zip(rewritten, await self._sightings.originals(tenant, write.user_id, rewritten), strict=True)
        )
        changes: dict[str, Callable[[Record | None], Record]] = {}
        for row, digest in zip(rows, digests, strict=True):
            provenance = write.supplied.get(digest, write.derived)
            # A row may be retrieved before its write is attested, and is no copy of itself.
            if (original := originals.get(row.text)) is not None and original.memory_id != row.memory_id:
                provenance = copied(provenance, original.provenance, write.started_at)
            name = record_name(write.upstream, write.collection, row.memory_id)
            changes[name] = partial(_attest, write, row, binding_of(digest, row.owner), provenance)
        await self._records.update(tenant, MEMORIES, changes)

    async def taint(self, tenant: str, write: Write, memory_ids: Sequence[str]) -> None:
        """For older memories that the write was merged into: its restrictions spread, and not its trust."""
        names = (record_name(write.upstream, write.collection, memory_id) for memory_id in memory_ids)
        await self._records.update(
            tenant,
            MEMORIES,
            dict.fromkeys(names, lambda record: restricted(record or NO_RECORD, write.derived.labels)),
        )

    async def finish(self, tenant: str, write: Write, *, accounted_for: bool = True) -> None:
        """Lift the quarantine or, if the write may have left rows unnamed, close it to later ones."""
        lift = partial(_lift, write.id, None if accounted_for else time.time() + CLOCK_SKEW)
        await self._records.update(tenant, SCOPES, dict.fromkeys(write.quarantined, lift))

    async def forget(self, tenant: str, write: Write) -> None:
        await self._records.update(tenant, PENDING, {write.name: lambda _: None})

    async def amend(
        self, client: Client, upstream: str, row: Candidate, before: Claims, after: Claims
    ) -> None:
        """Record a write that left the text as it was."""
        now = time.time()
        name = record_name(upstream, row.collection, row.id)
        await self._records.update(
            client.tenant,
            MEMORIES,
            {name: lambda record: amended(record or NO_RECORD, client, before, after, now)},
        )

    async def _quarantine(self, tenant: str, write: Write, draft: Draft) -> Write:
        labels = replace(restrictions(write.derived.labels), scope=None)
        if labels == NO_LABELS:
            return write
        if draft.said.changed_at is None and not draft.said.unreadable_date:
            window = write.started_at - CLOCK_SKEW, write.started_at + _QUARANTINE_SECONDS
        else:
            # The writer chose the rows' date, so no date shows that a row isn't one of them.
            window = -_ANY_TIME, _ANY_TIME
        owners = scope_of(draft.candidate)
        scopes = [owners] if write.owner is not None else [{column: name} for column, name in owners.items()]
        names = tuple(scope_name(write.upstream, scope) for scope in scopes or [{}])
        impose = partial(_impose, Quarantine(write.id, labels, *window))
        await self._records.update(tenant, SCOPES, dict.fromkeys(names, impose))
        return replace(write, quarantined=names)


def _attest(write: Write, row: Kept, binding: str, provenance: Provenance, record: Record | None) -> Record:
    return attested(record or NO_RECORD, binding, row.user_id, provenance, write.writer, write.started_at)


def _impose(quarantine: Quarantine, scope: ScopeRecord | None) -> ScopeRecord:
    scope = scope or ScopeRecord()
    kept = (*scope.quarantines, quarantine)
    if len(kept) > _QUARANTINES_KEPT:
        one, other, *rest = kept
        window = min(one.since, other.since), max(one.until, other.until)
        kept = (Quarantine("", lower(one.labels, other.labels), *window), *rest)
    return replace(scope, quarantines=kept)


def _lift(write_id: str, until: float | None, scope: ScopeRecord | None) -> ScopeRecord | None:
    if scope is None:
        return None
    kept = []
    for quarantine in scope.quarantines:
        if quarantine.write_id != write_id:
            kept.append(quarantine)
        elif until is not None:
            kept.append(quarantine if quarantine.until == _ANY_TIME else replace(quarantine, until=until))
    return replace(scope, quarantines=tuple(kept)) if kept or scope.sweeps else None
