"""Recording writes: before they are forwarded, and once the store has said what it kept."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims
from memsieve.core.errors import UnavailableError
from memsieve.core.facts import CLOCK_SKEW
from memsieve.core.judge import binding_of
from memsieve.core.labels import lower, restrictions
from memsieve.core.model import NO_LABELS, Candidate, Labels
from memsieve.core.provenance import amended, attested, blended, copied, quoting, restricted, vouch
from memsieve.core.records import (
    NO_RECORD,
    Provenance,
    Quarantine,
    Record,
    ScopeRecord,
    Sighting,
    Stored,
    record_name,
    revocation_name,
    scope_name,
    scope_of,
)
from memsieve.core.succession import Sketch
from memsieve.keys import Keys
from memsieve.trust.records import MEMORIES, SCOPES, STANDINGS, Records, Table
from memsieve.trust.sightings import Sightings

# How long after a write its rows may still appear.
_QUARANTINE_SECONDS = 3600
# A store may read a date in another time zone than we do.
_CHOSEN_DATE_SECONDS = 2 * 86_400
# A scope's record is read on each of its retrievals.
_MOST_QUARANTINES = 2000
_BLOCKED = Labels(evidence_requirement="blocked")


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
    # `None` unless its rows will be facts.
    sketch: Sketch | None = None

    @property
    def name(self) -> str:
        return pending_name(self.upstream, self.tickets[0] if self.tickets else self.id)


class Kept(NamedTuple):
    """A row that a write left in the store."""

    memory_id: str
    text: str
    owner: str
    user_id: str | None


class Onlooker(Protocol):
    def sketch(self, client: Client, write: Write, drafts: Sequence[Draft]) -> Sketch | None: ...

    async def written(self, tenant: str, write: Write, rows: Sequence[Kept]) -> None: ...


PENDING = Table("pending", Write)


def pending_name(upstream: str, ticket: str) -> str:
    return f"{upstream}:{ticket}"


class Attestations:
    def __init__(self, records: Records, sightings: Sightings, keys: Keys) -> None:
        self._records = records
        self._sightings = sightings
        self._keys = keys
        # Told of each write when it begins, and once its rows are attested.
        self.onlooker: Onlooker | None = None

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
        supplied: dict[str, Provenance] = {}
        for digest, provenance in await self.vouch_for(client, drafts, now):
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
        if self.onlooker is not None:
            write = replace(write, sketch=self.onlooker.sketch(client, write, drafts))
        return await self._quarantine(client.tenant, write, first) if quarantine else write

    async def vouch_for(
        self, client: Client, drafts: Sequence[Draft], now: float
    ) -> list[tuple[str, Provenance]]:
        """The digest of each text, and the writer's word for it. All the drafts are one user's."""
        texts = [draft.candidate.text for draft in drafts]
        originals = await self._sightings.originals(
            client.tenant, client.name, drafts[0].claims.user_id, texts
        )
        revoked = await self._revoked(client.tenant, originals)
        vouched = []
        for draft, sightings in zip(drafts, originals, strict=True):
            provenance = vouch(client, draft.said, now)
            if draft.had_marker:
                provenance = quoting(provenance)
            provenance = _as_copy(provenance, sightings, revoked, now)
            vouched.append((self._keys.digest(draft.candidate.text), provenance))
        return vouched

    async def defer(self, tenant: str, write: Write) -> None:
        """Keep a write whose result comes later, so that any worker can finish it."""
        await self._records.update(tenant, PENDING, {write.name: lambda _: write})

    async def attest(self, tenant: str, write: Write, rows: Sequence[Kept]) -> None:
        digests = [self._keys.digest(row.text) for row in rows]
        rewritten = [
            row.text for row, digest in zip(rows, digests, strict=True) if digest not in write.supplied
        ]
        found = await self._sightings.originals(tenant, write.writer, write.user_id, rewritten)
        originals, revoked = dict(zip(rewritten, found, strict=True)), await self._revoked(tenant, found)
        landed_at = time.time() if write.tickets else None
        changes: dict[str, Callable[[Record | None], Record]] = {}
        for row, digest in zip(rows, digests, strict=True):
            provenance = write.supplied.get(digest, write.derived)
            # A row may be retrieved before its write is attested, and is no copy of itself.
            sightings = [one for one in originals.get(row.text, ()) if one.memory_id != row.memory_id]
            provenance = _as_copy(provenance, sightings, revoked, write.started_at)
            name = record_name(write.upstream, write.collection, row.memory_id)
            changes[name] = partial(_attest, write, row, binding_of(digest, row.owner), provenance, landed_at)
        await self._records.update(tenant, MEMORIES, changes)
        if self.onlooker is not None:
            await self.onlooker.written(tenant, write, rows)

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

    async def lift(self, tenant: str, scope_names: Sequence[str], write_id: str) -> None:
        """An operator's word that a write left nothing behind."""
        await self._records.update(tenant, SCOPES, dict.fromkeys(scope_names, partial(_lift, write_id, None)))

    async def forget(self, tenant: str, write: Write) -> None:
        await self._records.update(tenant, PENDING, {write.name: lambda _: None})

    async def amend(
        self, client: Client, upstream: str, row: Candidate, before: Claims, after: Claims
    ) -> None:
        """Record a write that left the text as it was."""
        name = record_name(upstream, row.collection, row.id)
        await self._records.update(
            client.tenant,
            MEMORIES,
            {name: lambda record: amended(record or NO_RECORD, client, before, after)},
        )

    async def _revoked(self, tenant: str, originals: Sequence[Sequence[Sighting]]) -> set[str]:
        memory_ids = list({one.memory_id for sightings in originals for one in sightings})
        orders = await self._records.read(tenant, STANDINGS, list(map(revocation_name, memory_ids)))
        return {
            memory_id for memory_id, one in zip(memory_ids, orders, strict=True) if one and one.revocations
        }

    async def _quarantine(self, tenant: str, write: Write, draft: Draft) -> Write:
        labels = replace(restrictions(write.derived.labels), scope=None)
        if labels == NO_LABELS:
            return write
        owners, chosen = scope_of(draft.candidate), draft.said.changed_at
        began = write.started_at
        quarantines = [Quarantine(write.id, labels, began - CLOCK_SKEW, began + _QUARANTINE_SECONDS, owners)]
        if chosen is not None:
            window = chosen - _CHOSEN_DATE_SECONDS, chosen + _CHOSEN_DATE_SECONDS
            quarantines.append(Quarantine(write.id, labels, *window, owners, backdated=True))
        scopes = [owners] if write.owner is not None else [{column: name} for column, name in owners.items()]
        names = tuple(scope_name(write.upstream, scope) for scope in scopes or [{}])
        impose = partial(_impose, quarantines)
        await self._records.update(tenant, SCOPES, dict.fromkeys(names, impose))
        return replace(write, quarantined=names)


def _attest(
    write: Write,
    row: Kept,
    binding: str,
    provenance: Provenance,
    landed_at: float | None,
    record: Record | None,
) -> Record:
    return attested(
        record or NO_RECORD, binding, row.user_id, provenance, write.writer, write.started_at, landed_at
    )


def _as_copy(
    provenance: Provenance, sightings: Sequence[Sighting], revoked: set[str], now: float
) -> Provenance:
    for sighting in sightings:
        provenance = copied(provenance, sighting.provenance, now)
        if sighting.memory_id in revoked:
            provenance = replace(provenance, labels=lower(provenance.labels, _BLOCKED))
    return provenance


def _impose(quarantines: Sequence[Quarantine], scope: ScopeRecord | None) -> ScopeRecord:
    scope = scope or ScopeRecord()
    if len(scope.quarantines) >= _MOST_QUARANTINES:
        raise UnavailableError(
            "too many of this owner's restricted writes are unfinished; see `memsieve quarantines list`"
        )
    return replace(scope, quarantines=(*scope.quarantines, *quarantines))


def _lift(write_id: str, until: float | None, scope: ScopeRecord | None) -> ScopeRecord | None:
    if scope is None:
        return None
    kept = []
    for quarantine in scope.quarantines:
        if quarantine.write_id != write_id:
            kept.append(quarantine)
        elif until is not None:
            kept.append(quarantine if quarantine.backdated else replace(quarantine, until=until))
    scope = replace(scope, quarantines=tuple(kept))
    return None if scope == ScopeRecord() else scope
