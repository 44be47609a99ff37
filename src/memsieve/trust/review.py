"""The memories that wait for an operator's decision. This is the one table that holds memory text."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec.structs import replace

from memsieve.core.callers import Caller, Client
from memsieve.core.claims import Claims, read_claims
from memsieve.core.dates import DAY
from memsieve.core.facts import Terms, weigh
from memsieve.core.fields import Fields
from memsieve.core.model import Candidate, Decision, Judgement, MemoryFacts, Verdict
from memsieve.core.provenance import expiring
from memsieve.core.records import (
    NO_RECORD,
    SCOPE_COLUMNS,
    Known,
    Record,
    Stored,
    Sweep,
    record_name,
    scope_of,
)
from memsieve.detectors.secrets import mask_secrets
from memsieve.stores.base import Store
from memsieve.trust.records import MEMORIES, Records, Table

# The queue is cut back to this many once it holds twice as many, which gives a newcomer time to climb.
ITEMS_KEPT = 2000
KEPT_SECONDS = 30 * DAY
LONGEST_TEXT = 8000
_LONGEST_SOURCE = 300
_LONGEST_SWEEP_SECONDS = 900

Ruling = Literal["approve", "reject", "undo"]


class Item(Stored, frozen=True):
    upstream: str
    collection: str
    memory_id: str
    binding: str
    # With secrets masked. `cut` says that there was more.
    text: str
    cut: bool
    verdict: Verdict
    reasons: tuple[str, ...]
    retrievals: int
    last_at: float
    owners: dict[str, str]
    source: str | None = None
    replaced_by: str | None = None
    created_at: float | None = None
    changed_at: float | None = None
    expires_at: float | None = None

    @property
    def name(self) -> str:
        return record_name(self.upstream, self.collection, self.memory_id)


class Row(NamedTuple):
    """An item, with as much of its memory as is at hand."""

    item: Item
    candidate: Candidate
    claims: Claims


class _Shown(Stored, frozen=True):
    binding: str
    at: float


_ITEMS = Table("review", Item)
_SHOWN = Table("review_shown", _Shown)


def row_of(
    judgement: Judgement,
    upstream: str,
    fields: Fields,
    retrievals: int,
    at: float,
    longest: int | None = None,
) -> Row:
    candidate, facts, decision = judgement.candidate, judgement.facts, judgement.decision
    claims = read_claims(candidate, fields)
    # Masked before it is cut: half a secret is no longer recognised.
    text = "" if facts.too_long else mask_secrets(candidate.text)
    named = {"user_id": facts.user_id, "agent_id": facts.agent_id}
    item = Item(
        upstream,
        candidate.collection,
        candidate.id,
        judgement.binding,
        text[:longest],
        facts.too_long or len(text) > (longest or len(text)),
        decision.verdict,
        decision.reasons,
        retrievals,
        at,
        {column: name for column, name in named.items() if name is not None} | scope_of(candidate),
        facts.source and mask_secrets(facts.source)[:_LONGEST_SOURCE],
        claims.replaced_by,
        claims.created_at,
        claims.changed_at,
        judgement.expires_at,
    )
    return Row(item, candidate, claims)


def if_approved(facts: MemoryFacts, decide: Callable[[MemoryFacts], Decision]) -> Decision:
    return decide(replace(facts, approved=True, trust_from="approval", unattested=False, duplicate=False))


class ReviewQueue:
    def __init__(self, store: Store, records: Records) -> None:
        self._store = store
        self._records = records

    async def add(self, tenant: str, rows: Sequence[Row]) -> None:
        # A delete lays its tombstone and then erases. This writes and then looks again, so whichever
        # comes second removes the text.
        rows = await self._open(tenant, rows)
        await self._records.update(
            tenant, _ITEMS, {row.item.name: partial(_merged, row.item) for row in rows}
        )
        await self._drop_settled(tenant, rows)
        if await self._store.count(tenant, _ITEMS.name) > 2 * ITEMS_KEPT:
            await self._erase(tenant, (item.name for item in (await self._ranked(tenant))[ITEMS_KEPT:]))

    async def waiting(self, tenant: str) -> list[Item]:
        """The most retrieved first. What is settled, or long unused, is erased on the way."""
        oldest = time.time() - KEPT_SECONDS
        async for page in self._records.scan(tenant, _SHOWN):
            await self._records.update(
                tenant, _SHOWN, {name: lambda _: None for name, shown in page if shown.at < oldest}
            )
        rows = await self._drop_settled(tenant, [_stand_in(item) for item in await self._ranked(tenant)])
        return sorted((row.item for row in rows), key=_rank)

    async def decided(
        self, tenant: str, upstreams: Sequence[str], memory_ids: Sequence[str]
    ) -> dict[str, tuple[str, str]]:
        """The upstream and id of each that is approved or rejected, by the name of its record."""
        named = {
            record_name(upstream, "", one): (upstream, one) for upstream in upstreams for one in memory_ids
        }
        found = zip(named, await self._records.read(tenant, MEMORIES, list(named)), strict=True)
        return {name: named[name] for name, one in found if one and (one.approved or one.rejected)}

    async def is_revoked(self, tenant: str, row: Row) -> bool:
        """By more than a rejection, which an approval replaces."""
        (known,) = await self._records.look_up(tenant, row.item.upstream, [row[1:]])
        known.record = replace(known.record, rejected=None)
        return _facts_now(tenant, row, known, time.time()).revoked

    async def note_shown(self, tenant: str, items: Iterable[Item]) -> None:
        now = time.time()
        changes = {item.name: partial(_latest, _Shown(item.binding, now)) for item in items}
        await self._records.update(tenant, _SHOWN, changes)

    async def changed_since_shown(self, tenant: str, items: Sequence[Item]) -> list[bool]:
        shown = await self._records.read(tenant, _SHOWN, [item.name for item in items])
        return [
            one is not None and one.binding != item.binding for item, one in zip(items, shown, strict=True)
        ]

    async def rule(self, tenant: str, ruling: Ruling, items: Mapping[str, Item | None]) -> None:
        """`items` are by the names of their records."""
        changes = {name: partial(_ruled, ruling, item) for name, item in items.items()}
        await self._records.update(tenant, MEMORIES, changes)
        await self._erase(tenant, items)

    async def erase_deleted(
        self, tenant: str, upstream: str, collection: str, memory_ids: Sequence[str], *, linked: bool
    ) -> None:
        names = [record_name(upstream, collection, memory_id) for memory_id in memory_ids]
        if linked:
            # The chain of replaced memories may run through some that were never queued.
            items = await self._ranked(tenant)
            names += [item.name for item in items if item.upstream == upstream and item.replaced_by]
        await self._erase(tenant, names)

    async def erase_swept(self, tenant: str, upstream: str, sweep: Sweep) -> None:
        # Items keep no metadata, so this errs towards erasing. A survivor's next retrieval queues it again.
        by_owner = replace(
            sweep, scope={key: one for key, one in sweep.scope.items() if key in SCOPE_COLUMNS}
        )
        items = (item for item in await self._ranked(tenant) if item.upstream == upstream)
        await self._erase(tenant, (item.name for item in items if by_owner.covers(_stand_in(item).candidate)))

    async def _ranked(self, tenant: str) -> list[Item]:
        found = {name: item async for page in self._records.scan(tenant, _ITEMS) for name, item in page}
        return sorted(found.values(), key=_rank)

    async def _erase(self, tenant: str, names: Iterable[str]) -> None:
        await self._records.update(tenant, _ITEMS, dict.fromkeys(names, lambda _: None))

    async def _drop_settled(self, tenant: str, rows: Sequence[Row]) -> list[Row]:
        still_open = await self._open(tenant, rows)
        await self._erase(tenant, {row.item.name for row in rows} - {row.item.name for row in still_open})
        return still_open

    async def _open(self, tenant: str, rows: Sequence[Row]) -> list[Row]:
        now, still_open = time.time(), []
        for upstream, group in groupby(sorted(rows, key=_upstream), _upstream):
            some = list(group)
            known = await self._records.look_up(tenant, upstream, [row[1:] for row in some])
            pairs = zip(some, known, strict=True)
            still_open += [row for row, one in pairs if not _is_settled(tenant, row, one, now)]
        return still_open


def _facts_now(tenant: str, row: Row, known: Known, now: float) -> MemoryFacts:
    caller, terms = Caller(Client("review", tenant), {}), Terms(row.item.upstream)
    return weigh(row.candidate, row.claims, row.item.binding, known, caller, terms, now)[0]


def _is_settled(tenant: str, row: Row, known: Known, now: float) -> bool:
    item, record, facts = row.item, known.record, _facts_now(tenant, row, known, now)
    if facts.deleted or facts.revoked or facts.expired or facts.approved or item.last_at < now - KEPT_SECONDS:
        return True
    if facts.baseline and item.reasons == ("unverified",):
        return True
    if (record.written_at or 0) > item.last_at and record.attested != item.binding:
        return True
    # A row that is dated ahead escapes a sweep's tombstone, and not the sweep.
    return (item.changed_at or 0) > item.last_at and any(
        sweep.at > item.last_at - _LONGEST_SWEEP_SECONDS and sweep.covers(row.candidate)
        for scope in known.scopes
        for sweep in scope.sweeps
    )


def _stand_in(item: Item) -> Row:
    claims = Claims(
        source=item.source,
        replaced_by=item.replaced_by,
        created_at=item.created_at,
        changed_at=item.changed_at,
        expires_at=item.expires_at,
    )
    return Row(item, Candidate(item.memory_id, "", columns=item.owners, collection=item.collection), claims)


def _upstream(row: Row) -> str:
    return row.item.upstream


def _rank(item: Item) -> tuple[int, float, str]:
    return -item.retrievals, -item.last_at, item.memory_id


def _merged(item: Item, found: Item | None) -> Item:
    if found is None:
        return item
    latest = item if item.last_at >= found.last_at else found
    return replace(latest, retrievals=item.retrievals + found.retrievals)


def _latest(shown: _Shown, found: _Shown | None) -> _Shown:
    return shown if found is None or found.at <= shown.at else found


def _ruled(ruling: Ruling, item: Item | None, record: Record | None) -> Record | None:
    binding, expires_at = (None, None) if item is None else (item.binding, item.expires_at)
    record = replace(
        expiring(record or NO_RECORD, expires_at),
        approved=binding if ruling == "approve" else None,
        rejected=binding if ruling == "reject" else None,
    )
    return None if record == NO_RECORD else record
