"""Recording writes that name their rows, many at a time."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import astuple, replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims
from memsieve.core.judge import binding_of
from memsieve.core.labels import UNTRUSTED, lower, restrictions
from memsieve.core.model import NO_LABELS, Labels
from memsieve.core.provenance import amended, restricted
from memsieve.core.records import NO_RECORD, Record, record_name
from memsieve.keys import Keys
from memsieve.trust.attestations import Attestations, Draft, Kept, Write
from memsieve.trust.records import MEMORIES, Records

_BLOCKED = Labels(evidence_requirement="blocked")

Change = Callable[[Record | None], Record | None]


class Pending(NamedTuple):
    """A write that has been begun."""

    client: Client
    upstream: str
    writes: list[tuple[Write, list[Draft]]]
    amendments: dict[str, Draft]
    # The records that were restricted in advance, as they were before and after.
    held: dict[str, tuple[Record | None, Record]]


class Overwrites:
    def __init__(self, records: Records, attestations: Attestations, keys: Keys) -> None:
        self._records = records
        self._attestations = attestations
        self._keys = keys

    async def note_wipes(self, tenant: str, upstream: str, drafts: Sequence[Draft]) -> None:
        """A row that went with its whole scope is written afresh, as one that was deleted by its id is."""

        def bury(at: float, record: Record | None) -> Record | None:
            if record is None or record.deleted_at is not None or (record.touched_at or 0) > at:
                return record
            return replace(record, deleted_at=at)

        rows = [(draft.candidate, draft.claims) for draft in drafts]
        changes: dict[str, Change] = {}
        for draft, known in zip(drafts, await self._records.look_up(tenant, upstream, rows), strict=True):
            # The new row's metadata doesn't say whether a filter took the old one.
            wipes = [
                sweep.at
                for scope in known.scopes
                for sweep in scope.sweeps
                if sweep.covers(replace(draft.candidate, metadata={}))
            ]
            if wipes and known.record.touched_at is not None and known.record.touched_at <= max(wipes):
                changes[_name(upstream, draft)] = partial(bury, max(wipes))
        await self._records.update(tenant, MEMORIES, changes)

    async def spare(self, tenant: str, upstream: str, drafts: Sequence[Draft], at: float) -> None:
        """Keep the deletes from before this time off these rows, which outlived them."""

        def touch(record: Record | None) -> Record:
            record = record or NO_RECORD
            return replace(record, touched_at=max(at, record.touched_at or 0))

        await self._records.update(tenant, MEMORIES, {_name(upstream, draft): touch for draft in drafts})

    async def begin(
        self, client: Client, upstream: str, rewrites: Sequence[Draft], amendments: Sequence[Draft]
    ) -> Pending:
        """What speaks against a new text goes on record first: the store may serve it before it answers."""
        pending = Pending(client, upstream, [], {_name(upstream, draft): draft for draft in amendments}, {})
        changes: dict[str, Change] = {}
        for drafts in _alike(rewrites):
            write = await self._attestations.begin(client, upstream, drafts, quarantine=False)
            pending.writes.append((write, drafts))
            for draft in drafts:
                digest = self._keys.digest(draft.candidate.text)
                binding, labels = binding_of(digest, draft.claims.owner), write.supplied[digest].labels
                changes[_name(upstream, draft)] = partial(_hold, pending, draft, binding, labels)
        await self._records.update(client.tenant, MEMORIES, changes)
        return pending

    async def finish(self, pending: Pending) -> None:
        client = pending.client
        for write, drafts in pending.writes:
            rows = [
                Kept(one.candidate.id, one.candidate.text, one.claims.owner, one.claims.user_id)
                for one in drafts
            ]
            await self._attestations.attest(client.tenant, write, rows)
        await self.amend(client, pending.upstream, list(pending.amendments.values()))

    async def amend(self, client: Client, upstream: str, drafts: Sequence[Draft]) -> None:
        """For rows whose text stays. Each draft has what its row said before as its `said`."""

        def change(draft: Draft, record: Record | None) -> Record:
            return amended(record or NO_RECORD, client, draft.said, draft.claims)

        changes = {_name(upstream, draft): partial(change, draft) for draft in drafts}
        await self._records.update(client.tenant, MEMORIES, changes)

    async def abandon(self, pending: Pending) -> None:
        """For a write that certainly changed nothing."""

        def restore(before: Record | None, held: Record, record: Record | None) -> Record | None:
            return before if record == held else record

        changes = {name: partial(restore, *states) for name, states in pending.held.items()}
        await self._records.update(pending.client.tenant, MEMORIES, changes)

    async def block(self, tenant: str, upstream: str, collection: str, memory_ids: Sequence[str]) -> None:
        """Withhold these rows until they are written anew, or approved."""
        names = (record_name(upstream, collection, memory_id) for memory_id in memory_ids)
        await self._records.update(
            tenant, MEMORIES, dict.fromkeys(names, lambda record: restricted(record or NO_RECORD, _BLOCKED))
        )


def distrusted(draft: Draft) -> Draft:
    """For a row whose text stays, while an untrusted writer puts words beside it that an agent may read."""
    return draft._replace(claims=replace(draft.claims, labels=lower(draft.claims.labels, UNTRUSTED)))


def _name(upstream: str, draft: Draft) -> str:
    return record_name(upstream, draft.candidate.collection, draft.candidate.id)


def _alike(drafts: Sequence[Draft]) -> list[list[Draft]]:
    """Groups of one user each, in which no text stands twice with different claims."""
    groups: dict[tuple[str | None, int], list[Draft]] = {}
    variants: dict[str, dict[Hashable, int]] = {}
    for draft in drafts:
        seen = variants.setdefault(draft.candidate.text, {})
        variant = seen.setdefault((astuple(draft.said), draft.had_marker), len(seen))
        groups.setdefault((draft.claims.user_id, variant), []).append(draft)
    return list(groups.values())


def _hold(
    pending: Pending, draft: Draft, binding: str, labels: Labels, record: Record | None
) -> Record | None:
    name = _name(pending.upstream, draft)
    if record is not None and record.attested == binding and record.deleted_at is None:
        # The same text again vouches for nothing new, but may come with other labels or another expiry.
        amendment = draft._replace(said=Claims(expires_at=record.provenance.expires_at))
        pending.amendments[name] = distrusted(amendment) if labels.source_trust == "untrusted" else amendment
        return record
    if restrictions(labels) == NO_LABELS:
        return record
    held = restricted(record or NO_RECORD, labels)
    pending.held[name] = record, held
    return held
