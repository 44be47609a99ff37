"""Typed, authenticated values in the store's tables."""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from memsieve.core.callers import name_of
from memsieve.core.claims import Claims
from memsieve.core.errors import StoreError
from memsieve.core.model import Candidate, Labels
from memsieve.core.records import (
    NO_RECORD,
    NO_STANDING,
    SCOPE_COLUMNS,
    STANDING_NAME,
    Known,
    Provenance,
    Record,
    ScopeRecord,
    Standing,
    filtered_name,
    record_name,
    revocation_name,
    scope_name,
    scope_of,
    valued_name,
)
from memsieve.keys import Keys
from memsieve.stores.base import Store, Swap

T = TypeVar("T")

log = logging.getLogger(__name__)

_SWAP_TRIES = 50
_DECODED_KEPT = 20_000
# What was overwritten may have been a tombstone or a revocation.
_DAMAGED = Record("damaged", Provenance(Labels("untrusted", evidence_requirement="blocked")))


class Table(Generic[T]):
    """The values of one type in a table. Types that share a table keep to their own names."""

    def __init__(self, name: str, kind: type[T], *, restricts: bool = False) -> None:
        self.name = name
        # Whether a damaged value may have held something back, so that it mustn't be written over unnoticed.
        self.restricts = restricts
        self.decoder = msgspec.json.Decoder(kind)


MEMORIES = Table("records", Record)
SCOPES = Table("records", ScopeRecord, restricts=True)
STANDINGS = Table("records", Standing, restricts=True)


class Records:
    def __init__(self, store: Store, keys: Keys) -> None:
        self._store = store
        self._keys = keys
        # Checking and decoding cost more than fetching, so bytes that were seen before are recognised.
        self._decoded: dict[bytes, tuple[str, str, Any]] = {}
        self._turns: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._swept_keys: dict[tuple[str, str], frozenset[str]] = {}

    async def look_up(
        self,
        tenant: str,
        upstream: str,
        rows: Sequence[tuple[Candidate, Claims]],
        also: dict[str, bytes | None] | None = None,
    ) -> list[Known]:
        """All that is on record of these candidates, in one round trip, which also fills in `also`."""
        if not rows:
            return []
        names = [STANDING_NAME]
        scope_names: dict[tuple[object, ...], list[str]] = {}
        row_scopes = []
        previous = None
        swept_keys = self._swept_keys.get((tenant, upstream), frozenset())
        for candidate, _ in rows:
            names += record_name(upstream, candidate.collection, candidate.id), revocation_name(candidate.id)
            # Neighbours mostly have the same owners.
            if (columns := list(map(candidate.columns.get, SCOPE_COLUMNS))) != previous:
                previous, owners = columns, tuple(scope_of(candidate).items())
                scope_names[owners] = [
                    scope_name(upstream, {}),
                    *(scope_name(upstream, dict([one])) for one in owners),
                ]
            filing: tuple[object, ...] = owners
            if swept_keys and (keys := swept_keys & candidate.metadata.keys()):
                valued = [(key, name_of(candidate.metadata[key])) for key in keys]
                filing, plain = (owners, *valued), scope_names[owners]
                scope_names[filing] = plain + [valued_name(name, *one) for name in plain for one in valued]
            row_scopes.append(filing)
        if swept_keys:
            for group in scope_names.values():
                group += [filtered_name(name) for name in group if name.startswith("s:")]
        shared = {name: SCOPES for group in scope_names.values() for name in group}
        successors = {
            record_name(upstream, candidate.collection, claims.replaced_by): MEMORIES
            for candidate, claims in rows
            if claims.replaced_by is not None
        }
        others: dict[str, Table[Any]] = {**shared, **successors}
        values = await self._store.get(tenant, MEMORIES.name, [*names, *others, *(also or ())])
        if also:
            also.update(zip(also, values[-len(also) :], strict=True))
            values = values[: -len(also)]

        found = {
            name: self._recall(tenant, table, name, value)
            for (name, table), value in zip(others.items(), values[len(names) :], strict=True)
            if value is not None
        }
        if (whole := found.get(scope_name(upstream, {}))) and not whole.swept_keys <= swept_keys:
            # Once for each process and key: there are sweeps that weren't asked for.
            self._swept_keys[tenant, upstream] = whole.swept_keys
            return await self.look_up(tenant, upstream, rows)
        by_owners = {
            owners: tuple(found[name] for name in group if name in found)
            for owners, group in scope_names.items()
        }
        standing = (
            NO_STANDING if values[0] is None else self._recall(tenant, STANDINGS, STANDING_NAME, values[0])
        )
        known = []
        for position, (candidate, claims) in enumerate(rows):
            at = 2 * position + 1
            sealed, revoked, scopes_of_row = values[at], values[at + 1], by_owners[row_scopes[position]]
            record = NO_RECORD if sealed is None else self._recall(tenant, MEMORIES, names[at], sealed)
            orders = (
                NO_STANDING if revoked is None else self._recall(tenant, STANDINGS, names[at + 1], revoked)
            )
            if record is None or orders is None or standing is None or None in scopes_of_row:
                known.append(Known(_DAMAGED))
                continue
            one = Known(record, standing, orders.revocations, scopes_of_row)
            if claims.replaced_by is not None:
                name = record_name(upstream, candidate.collection, claims.replaced_by)
                one.successor = found.get(name) or NO_RECORD
            known.append(one)
        return known

    async def read(self, tenant: str, table: Table[T], names: Sequence[str]) -> list[T | None]:
        values = await self._store.get(tenant, table.name, names) if names else []
        return [self.open(tenant, table, name, value) for name, value in zip(names, values, strict=True)]

    async def update(
        self, tenant: str, table: Table[T], changes: Mapping[str, Callable[[T | None], T | None]]
    ) -> None:
        """Apply each change to the value of its name, atomically. A change may be run more than once."""
        names, turns = list(changes), self._turns[tenant, table.name]
        if names and not turns.locked():
            names = await self._try(tenant, table, changes, names)
        if not names:
            return
        # Once changes collide, this process makes them one at a time, and so races only with others.
        async with turns:
            for attempt in range(_SWAP_TRIES):
                if not (names := await self._try(tenant, table, changes, names)):
                    return
                await asyncio.sleep(random.random() * 0.002 * attempt)
        raise StoreError("too many writers are changing one record at once; try again")

    async def _try(
        self,
        tenant: str,
        table: Table[T],
        changes: Mapping[str, Callable[[T | None], T | None]],
        names: list[str],
    ) -> list[str]:
        """Give the names that someone else changed meanwhile."""
        values = await self._store.get(tenant, table.name, names)
        swaps = []
        for name, value in zip(names, values, strict=True):
            current: Any = self.open(tenant, table, name, value)
            if current is None and value is not None:
                if table.restricts:
                    raise StoreError(
                        f"the record {name!r} fails authentication, and may have held revocations or "
                        "tombstones; restore it from a backup, or remove it and lay them again",
                        code="record_damaged",
                    )
                current = _DAMAGED if table is MEMORIES else None
            changed = changes[name](current)
            sealed = None if changed is None else self.seal(tenant, table, name, changed)
            if sealed != value:
                swaps.append(Swap(name, value, sealed))
        done = await self._store.swap(tenant, table.name, swaps) if swaps else []
        return [swap.name for swap, took in zip(swaps, done, strict=True) if not took]

    async def scan(
        self, tenant: str, table: Table[T], prefix: str = ""
    ) -> AsyncIterator[list[tuple[str, T]]]:
        async for page in self._store.scan(tenant, table.name):
            yield [
                (name, opened)
                for name, value in page
                if name.startswith(prefix) and (opened := self.open(tenant, table, name, value)) is not None
            ]

    def seal(self, tenant: str, table: Table[T], name: str, value: T) -> bytes:
        return self._keys.seal(f"{tenant}/{table.name}/{name}", msgspec.json.encode(value))

    def open(self, tenant: str, table: Table[T], name: str, sealed: bytes | None) -> T | None:
        """`None` if there is no value, or if it wasn't written here with our key."""
        if sealed is None:
            return None
        value = self._keys.unseal(f"{tenant}/{table.name}/{name}", sealed)
        if value is None:
            log.warning("record %r of tenant %s fails authentication", name, tenant)
            return None
        return table.decoder.decode(value)

    def _recall(self, tenant: str, table: Table[Any], name: str, sealed: bytes) -> Any:
        seen = self._decoded.get(sealed)
        if seen is not None and seen[0] == name and seen[1] == tenant:
            return seen[2]
        value = self.open(tenant, table, name, sealed)
        if value is not None:
            if len(self._decoded) >= _DECODED_KEPT:
                self._decoded.clear()
            self._decoded[sealed] = name, tenant, value
        return value
