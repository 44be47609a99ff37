"""Recording the writes of a transaction, whose rows are known before anyone else can see them.

What speaks against a new text is on record before the commit. What speaks for it comes only after.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from memsieve.core.callers import Client
from memsieve.core.claims import Claims, earliest
from memsieve.core.judge import binding_of
from memsieve.core.labels import lower, restrictions
from memsieve.core.model import NO_LABELS
from memsieve.core.provenance import amended, attested, restricted
from memsieve.core.records import NO_RECORD, Provenance, Record, Sweep, record_name
from memsieve.trust.attestations import Draft, Kept, Write
from memsieve.trust.books import Books
from memsieve.trust.records import MEMORIES

T = TypeVar("T")

_NAMES_AT_ONCE = 1000
_USERS_AT_ONCE = 50
# A sweep covers rows of its own instant, and the same transaction's later rows must outlive it.
_MOMENT = 0.001


class NewText(NamedTuple):
    draft: Draft
    # Whether it came with the write, and wasn't made of what the store held.
    supplied: bool
    # Whether its row is new to the table, so that an earlier one with its id is gone.
    inserted: bool
    at: float


class Written(NamedTuple):
    collection: str
    memory_id: str
    binding: str
    user_id: str | None
    provenance: Provenance
    supplied: bool
    inserted: bool
    # For a fact, what the onlooker is told once it is attested.
    told: tuple[Write, Kept] | None = None

    @property
    def action(self) -> str:
        return "add"


class Amended(NamedTuple):
    """The text is as it was."""

    collection: str
    memory_id: str
    before: Claims
    after: Claims
    # Whether the write came with that text.
    supplied: bool

    @property
    def action(self) -> str:
        return "update"


class Deleted(NamedTuple):
    collection: str
    memory_id: str

    @property
    def action(self) -> str:
        return "delete"


class Emptied(NamedTuple):
    collection: str

    @property
    def action(self) -> str:
        return "delete"


Change = Written | Amended | Deleted | Emptied


async def stage(books: Books, client: Client, upstream: str, texts: Sequence[NewText]) -> list[Written]:
    """Settle what the writer may vouch for, so that no text but a fact's need be kept."""
    by_user: dict[str | None, list[int]] = defaultdict(list)
    for position, text in enumerate(texts):
        by_user[text.draft.claims.user_id].append(position)
    staged: dict[int, Written] = {}
    now, onlooker = time.time(), books.attestations.onlooker

    async def stage_for(user_id: str | None) -> None:
        positions = by_user[user_id]
        vouched = await books.attestations.vouch_for(client, [texts[at].draft for at in positions], now)
        for at, (digest, provenance) in zip(positions, vouched, strict=True):
            draft, supplied, inserted, began = texts[at]
            provenance = replace(provenance, born_at=earliest(provenance.born_at, began))
            row, claims, told = draft.candidate, draft.claims, None
            if supplied and onlooker is not None:
                owners = claims.owner, user_id
                write = Write(
                    "",
                    upstream,
                    client.name,
                    began,
                    {digest: provenance},
                    provenance,
                    *owners,
                    row.collection,
                )
                if sketch := onlooker.sketch(client, write, [draft]):
                    told = replace(write, sketch=sketch), Kept(row.id, row.text, *owners)
            binding = binding_of(digest, claims.owner)
            staged[at] = Written(
                row.collection, row.id, binding, user_id, provenance, supplied, inserted, told
            )

    for users in _parts(list(by_user), _USERS_AT_ONCE):
        await asyncio.gather(*map(stage_for, users))
    return [staged[at] for at in range(len(texts))]


class Commit:
    """Made while the transaction holds its rows' locks, so that commits of one row are dated in order."""

    def __init__(self, books: Books, client: Client, upstream: str, changes: Sequence[Change]) -> None:
        self._books = books
        self._client = client
        self._upstream = upstream
        self._at = time.time()
        self._emptied = {one.collection: at for at, one in enumerate(changes) if isinstance(one, Emptied)}
        self._deleted: dict[str, list[str]] = defaultdict(list)
        self._stored: dict[str, list[Written | Amended]] = defaultdict(list)
        for at, change in enumerate(changes):
            if isinstance(change, Emptied) or at < self._emptied.get(change.collection, 0):
                continue
            name = record_name(upstream, change.collection, change.memory_id)
            if isinstance(change, Deleted):
                self._deleted[change.collection].append(change.memory_id)
                self._stored.pop(name, None)
            else:
                self._stored[name].append(change)
        # Each record that `prepare` changed, as it was and as it became.
        self._restricted: dict[str, tuple[Record | None, Record]] = {}

    async def prepare(self) -> None:
        """If the commit's outcome is never learnt, these restrictions stay."""
        wary = [name for name, changes in self._stored.items() if any(map(_restricts, changes))]
        await self._update(wary, self._restrict)

    async def cancel(self) -> None:
        def restore(name: str, record: Record | None) -> Record | None:
            before, after = self._restricted[name]
            return before if record == after else record

        await self._update(list(self._restricted), restore)

    async def confirm(self) -> None:
        tenant, tombstones = self._client.tenant, self._books.tombstones
        for collection in self._emptied:
            await tombstones.sweep(tenant, self._upstream, Sweep(self._at - _MOMENT, collection=collection))
        for collection, memory_ids in self._deleted.items():
            for part in _parts(memory_ids):
                await tombstones.bury(tenant, self._upstream, collection, part, self._at, linked=False)
        await self._update(
            list(self._stored),
            lambda name, record: reduce(self._apply, self._stored[name], record or NO_RECORD),
        )
        onlooker = self._books.attestations.onlooker
        for changes in self._stored.values():
            last = next((one for one in reversed(changes) if isinstance(one, Written)), None)
            if onlooker is not None and last is not None and last.told is not None:
                await onlooker.written(tenant, last.told[0], [last.told[1]])

    def _restrict(self, name: str, record: Record | None) -> Record:
        found = record or NO_RECORD
        texts = [one for one in self._stored[name] if isinstance(one, Written)]
        if found.deleted_at is None and all(
            one.binding == found.attested and not one.inserted for one in texts
        ):
            self._restricted[name] = record, found
            return found
        labels = reduce(lower, (one.provenance.labels for one in texts))
        # The date keeps an earlier commit, whose attestation comes late, from lifting this.
        after = replace(restricted(found, labels), written_at=max(self._at, found.written_at or 0))
        self._restricted[name] = record, after
        return after

    def _apply(self, record: Record, change: Written | Amended) -> Record:
        if isinstance(change, Amended):
            record = amended(record, self._client, change.before, change.after)
            if change.supplied and max(record.deleted_at or 0, record.touched_at or 0) <= self._at:
                return replace(record, touched_at=self._at, deleted_at=None, deleted_linked=False)
            return record
        if change.supplied:
            if change.inserted and (record.written_at or 0) <= self._at:
                # After a DROP or a TRUNCATE the same text is a new memory, and no repeat of the old one.
                record = replace(record, attested=None)
            return attested(
                record, change.binding, change.user_id, change.provenance, self._client.name, self._at
            )
        lowered = restricted(record, change.provenance.labels)
        return replace(lowered, touched_at=self._at, deleted_at=None, deleted_linked=False)

    async def _update(self, names: list[str], change: Callable[[str, Record | None], Record | None]) -> None:
        for part in _parts(names):
            changes = {name: partial(change, name) for name in part}
            await self._books.records.update(self._client.tenant, MEMORIES, changes)


def _restricts(change: Written | Amended) -> bool:
    return (
        isinstance(change, Written)
        and replace(restrictions(change.provenance.labels), scope=None) != NO_LABELS
    )


def _parts(items: list[T], size: int = _NAMES_AT_ONCE) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
